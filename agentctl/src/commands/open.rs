use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;

use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::documents::Problem;
use agentctl_runtime::task::open::Opening;
use agentctl_runtime::{Call, Error, Result};

use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Any turn of the session
    id: Reference,
}

/// Returns only if it fails.
pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let id = args.id.id(call)?;
    let opening = Opening::new(call, id)?;
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        let message = "`open` needs a terminal: run it in one, or use `continue`";
        let problem = Problem::usage("terminal_required", message);
        return Err(problem.about(id).into());
    }
    let mut command = opening.claim(call)?;
    call.journal().close_reader();
    let error = command.exec();
    Err(Error::system(&format!("start {}", command.get_program().display()), error))
}
