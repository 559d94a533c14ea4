//! A process that outlives a killed `apply`, so that the checkout is not left half changed until
//! the next command. If both are killed, the next `apply` or `reconcile` does the same.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use agentctl_journal::ExecutionId;

use super::{Batch, Task};
use crate::call::Call;
use crate::call::error::Result;
use crate::platform::spawn_detaching;
use crate::workspace::disk::remove_tree;

pub const SUBCOMMAND: &str = "__watchdog";

/// Dropping it tells the process that it is not needed.
pub(super) struct Watchdog(UnixStream);

impl Watchdog {
    /// `None` if no process can be started, which costs only the promptness of a recovery.
    pub fn start(call: &Call, turn: ExecutionId, top: &Path, scratch: &Path) -> Option<Self> {
        let mut command = call.own_command();
        command.args([SUBCOMMAND, &turn.to_string()]).args([top, scratch]);
        spawn_detaching(command).ok().map(Self)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let _ = self.0.write_all(b".");
        }
    }
}

/// The body of the process. `input` ends without a byte if the `apply` has died.
pub fn serve(
    call: &Call,
    mut input: impl Read,
    turn: ExecutionId,
    top: &Path,
    scratch: &Path,
) -> Result<()> {
    if input.read_exact(&mut [0]).is_ok() {
        return Ok(());
    }
    remove_tree(scratch);
    let mut batch = Batch::new(call, false)?;
    batch.caller_is_in = top.into();
    batch.with_task(turn, |task: &Task<'_>| task.tidy_up())
}
