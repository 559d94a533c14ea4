//! A process that outlives a killed `apply`, so that the checkout is not left half changed until
//! the next command. If both are killed, the next `apply` or `reconcile` does the same.

use std::io::{BufRead, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use agentctl_journal::ExecutionId;

use super::Batch;
use crate::call::error::{NotApplied, Result};
use crate::call::{Call, lookup};
use crate::platform::{Groups, spawn_detaching};
use crate::workspace::disk::remove_tree;

pub const SUBCOMMAND: &str = "__watchdog";
/// The last line that the process is sent, unless the `apply` dies.
const DISMISSAL: &str = "done";

/// Dropping it tells the process that it is not needed.
pub(super) struct Watchdog(UnixStream);

impl Watchdog {
    /// `None` if no process can be started, which costs only the promptness of a recovery.
    pub fn start(call: &Call, turn: ExecutionId, top: &Path, scratch: &Path) -> Option<Self> {
        let mut command = call.own_command();
        command.args([SUBCOMMAND, &turn.to_string()]).args([top, scratch]);
        spawn_detaching(command).ok().map(Self)
    }

    /// Names the process group of the check that is running now, if there is one.
    pub fn note_check(&self, group: Option<u32>) {
        self.send(&group.map(|group| group.to_string()).unwrap_or_default());
    }

    fn send(&self, line: &str) {
        let _ = (&self.0).write_all(format!("{line}\n").as_bytes());
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.send(DISMISSAL);
        }
    }
}

/// The body of the process.
pub fn serve(
    call: &Call,
    input: impl BufRead,
    turn: ExecutionId,
    top: &Path,
    scratch: &Path,
) -> Result<()> {
    let last_line = input.lines().map_while(|line| line.ok()).last().unwrap_or_default();
    if last_line == DISMISSAL {
        return Ok(());
    }
    // A check that ran on could write to the worktree once that has its path back.
    if let Ok(group) = last_line.parse() {
        Groups::under(group).kill();
    }
    remove_tree(scratch);
    let batch = Batch { caller_is_in: top.into(), ..Batch::new(call, false)? };
    // The checkout comes first, because a new turn in the worktree would keep the rest from being done.
    let work = call.read(|snapshot| lookup::by_id(snapshot, turn))?;
    batch.recover_checkout(work.worktree().ok_or(NotApplied::NoWorktree)?)?;
    batch.with_task(turn, |task| task.tidy_up())
}
