//! The process that clears up if an `apply` is killed.

use std::path::PathBuf;

use agentctl_journal::ExecutionId;
use agentctl_runtime::workspace::watchdog;
use agentctl_runtime::{Call, Error, Result, platform};

use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    turn: ExecutionId,
    checkout: PathBuf,
    scratch: PathBuf,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    platform::detach().map_err(|error| Error::system("detach", error))?;
    watchdog::serve(call, std::io::stdin().lock(), args.turn, &args.checkout, &args.scratch)?;
    Ok(Reply::default())
}
