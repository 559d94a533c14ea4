use std::io::{self, IsTerminal};

use agentctl_runtime::documents::{Action, Problem};
use agentctl_runtime::{Call, Result};

use crate::output::Reply;
use crate::watch;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Do not ring the terminal's bell when something new needs you
    #[arg(long)]
    no_bell: bool,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let is_dumb = call.environment.variable("TERM").is_some_and(|term| term == "dumb");
    if is_dumb || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        let message = "`watch` draws on a terminal, and stdin or stdout is not one that it can use";
        return Err(Problem::usage("terminal_required", message)
            .action(call.suggest().offer("See what needs you", Action::Inbox))
            .action(call.suggest().read("See what is running", ["tree"]))
            .into());
    }
    watch::run(call, !args.no_bell).map(|()| Reply::default())
}
