//! Any agent that speaks the Agent Client Protocol: JSON-RPC, one message a line.

mod client;
mod denials;
mod model;
mod permissions;
mod subject;
mod usage;

use agentctl_journal::internal::{Access, Failure, Recipe};
use client::Client;

use crate::adapter::{Harness, ResumePolicy, refuse};
use crate::args::CommandLine;
use crate::declared::{MODEL, NEEDS_MODEL, placeholder_mismatch};
use crate::line_driver::LineDriver;
use crate::protocol::{Caveat, Invocation, PreparedTurn, Probe, TurnRequest, Unsupported};
use crate::transcript::Transcript;

pub const HARNESS: Harness = Harness {
    vet,
    can_ask: true,
    resumes: |_| Ok(ResumePolicy::AfterCompleted),
    grant: crate::grant::acp,
    reports_tool_calls: true,
    ..Harness::new("acp", start)
};

fn vet(recipe: &Recipe) -> Result<Vec<Caveat>, Unsupported> {
    if recipe.model.is_none() && recipe.launch_args.iter().any(|arg| arg.contains(MODEL)) {
        return Err(placeholder_mismatch(recipe, "args", NEEDS_MODEL));
    }
    refuse(recipe, &[Access::ReadOnly], "an ACP agent need not ask before it writes")
}

fn start(turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
    let mut invocation = CommandLine::new(turn).extras().without_prompt();
    let model = turn.recipe.model.as_deref().unwrap_or_default();
    for arg in invocation.args.iter_mut().take(turn.recipe.launch_args.len()) {
        *arg = arg.replace(MODEL, model);
    }
    Ok(launch(turn, invocation))
}

/// Prepares a turn in which agentctl is the ACP client of the agent that `invocation` starts.
pub fn launch(turn: &TurnRequest, invocation: Invocation) -> PreparedTurn {
    let (client, initialize) = Client::new(turn, &invocation.args);
    PreparedTurn {
        invocation: Invocation { stdin: initialize, converses: true, ..invocation },
        driver: LineDriver::new(client, Client::on, Transcript::of(turn)),
    }
}
