use std::fs::File;
use std::io;

use agentctl_runtime::sessions::caller_shell::holder::Holder;
use agentctl_runtime::{Call, Error, Result};
use nix::unistd::{dup2_stderr, dup2_stdout};

use crate::output::{self, Reply};

/// Prints a ticket for this process's variables, and stays in the background until it is used.
pub fn run(call: &Call, cli: &str) -> Result<Reply> {
    let failed = |error| Error::system("hold the variables", error);
    let holder = Holder::detach(call, cli).map_err(failed)?;
    output::write_stdout(format!("{}\n", holder.ticket).as_bytes())?;
    release_output_and_directory().map_err(failed)?;
    holder.hold();
    Ok(Reply::default())
}

/// The caller reads until our output ends, and a worktree is not removed while a process is in it.
fn release_output_and_directory() -> io::Result<()> {
    std::env::set_current_dir("/")?;
    let null = File::options().write(true).open("/dev/null")?;
    dup2_stdout(&null)?;
    Ok(dup2_stderr(&null)?)
}
