//! Any agent that speaks the Agent Client Protocol: JSON-RPC, one message a line.

mod client;
mod model;
mod permissions;
mod rpc;
mod usage;

use agentctl_journal::internal::{Access, Failure, Recipe};

use crate::adapter::{Harness, Resumes, refuse};
use crate::args::CommandLine;
use crate::declared::{MODEL, NEEDS_MODEL, misfit};
use crate::protocol::{Caveat, Invocation, PreparedTurn, Probe, TurnRequest, Unsupported};
use crate::stream;
use crate::transcript::Transcript;
use client::Client;

pub struct Acp;

impl Harness for Acp {
    fn name(&self) -> &'static str {
        "acp"
    }

    fn programs(&self) -> &'static [&'static str] {
        &[]
    }

    fn vet(&self, recipe: &Recipe) -> Result<Vec<Caveat>, Unsupported> {
        if recipe.model.is_none() && recipe.launch_args.iter().any(|arg| arg.contains(MODEL)) {
            return Err(misfit(recipe, "args", NEEDS_MODEL));
        }
        refuse(recipe, &[Access::ReadOnly], "an ACP agent need not ask before it writes")
    }

    fn start(&self, turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
        let mut invocation = CommandLine::new(turn).extras().without_prompt();
        let model = turn.recipe.model.as_deref().unwrap_or_default();
        for arg in invocation.args.iter_mut().take(turn.recipe.launch_args.len()) {
            *arg = arg.replace(MODEL, model);
        }
        Ok(launch(turn, invocation))
    }

    fn resumes(&self, _: &Recipe) -> Result<Resumes, String> {
        Ok(Resumes::AfterCompleted)
    }
}

/// Holds the conversation with the agent that `invocation` starts.
pub fn launch(turn: &TurnRequest, invocation: Invocation) -> PreparedTurn {
    let (client, greeting) = Client::new(turn, &invocation.args);
    PreparedTurn {
        invocation: Invocation { stdin: greeting, converses: true, ..invocation },
        reader: stream::read(client, Transcript::of(turn)),
    }
}
