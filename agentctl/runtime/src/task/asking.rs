//! Refuses `--ask` where the agent would have no way to wait for an answer.

use std::time::Duration;

use agentctl_harness::{
    self as harness, Invocation, Probed, ProcessExit, TurnRequest, Unsupported,
};
use agentctl_journal::internal::{Failure, FailureCode, Recipe};

use super::program;
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::platform::helper::Setup;

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

/// Has the adapter choose its route now, as it will when the turn starts. Other launches leave that
/// to their owner, since it may take a run of the CLI to learn its version.
pub(super) fn require_two_way_route(call: &Call, recipe: &Recipe) -> Result<()> {
    if !recipe.ask {
        return Ok(());
    }
    let variables = |name: &str| call.environment.get(name);
    let program = program::inspect(recipe);
    let turn = TurnRequest { program, variables: &variables, ..TurnRequest::new(recipe, "", None) };
    let mut probe = |Invocation { args, env, .. }| {
        let mut command = call.environment.command(&recipe.executable);
        command.args(args).envs(env);
        let finished = Setup::within(PROBE_TIMEOUT).run(command).map_err(|error| {
            let message = format!("cannot ask {} for its version: {error}", recipe.executable);
            Failure::new(FailureCode::SpawnFailed, message)
        })?;
        let exit = finished.status.code().map_or(ProcessExit::Dismissed, ProcessExit::Code);
        Ok(Probed { exit, stdout: finished.stdout })
    };
    harness::start(&turn, &mut probe).map(drop).map_err(|Failure { message, .. }| {
        Error::Unsupported(Unsupported { diagnostic_code: "ask_unsupported", message })
    })
}
