//! What an owner writes into its lock file, and what others do with it.

use std::thread;
use std::time::{Duration, Instant};

use agentctl_guard::internal::{self as guard, LostOwner};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, OwnerLock};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::error::Result;
use crate::housekeeping;
use crate::platform::{Groups, ProcessIdentity};

/// Tells an owner to look at the journal. Every other process ignores it by default.
pub(crate) const CHECK_RECORD: Signal = Signal::SIGURG;

/// Short, because a collector is waiting and nobody reads this work's output any more.
const LEFTOVER_GRACE: Duration = Duration::from_millis(300);

#[derive(Debug, Default, Serialize, Deserialize)]
struct Note {
    owner: Option<ProcessIdentity>,
    /// The leader of the work's process group.
    work: Option<ProcessIdentity>,
    /// The work has exited, and its outcome is about to be committed.
    #[serde(default)]
    exited: bool,
}

/// Best effort: without a note a cancel is noticed a second later, and an orphan is not stopped.
pub(crate) fn write(lock: &OwnerLock, work: Option<u32>) {
    let owner = ProcessIdentity::of(std::process::id());
    store(lock, &Note { owner, work: work.and_then(ProcessIdentity::of), exited: false });
}

/// From now on, a collector that the work left running acknowledges nothing.
pub(crate) fn mark_exited(call: &Call, lock: &OwnerLock) {
    store(lock, &Note { exited: true, ..read(call, lock.id()) });
}

/// For an execution that a snapshot has just shown as not terminal. Its lock file is removed only
/// after the commit, so a missing one also means that the work has exited.
pub fn work_has_exited(call: &Call, id: ExecutionId) -> bool {
    read(call, id).exited || !call.journal().side_files().owner_lock(id).exists()
}

fn store(lock: &OwnerLock, note: &Note) {
    let _ = lock.write_note(&serde_json::to_vec(note).unwrap_or_default());
}

fn read(call: &Call, id: ExecutionId) -> Note {
    let note = call.journal().side_files().owner_note(id).unwrap_or_default();
    serde_json::from_slice(&note).unwrap_or_default()
}

/// Makes an owner look at its record now, rather than within the next second.
pub fn wake(call: &Call, id: ExecutionId) {
    if let Some(owner) = read(call, id).owner {
        owner.signal(CHECK_RECORD);
    }
}

/// If the owner of nonterminal work is gone, records that and cleans up. Returns whether it did.
pub fn settle_if_lost(call: &Call, execution: &Execution) -> Result<bool> {
    let lost = guard::settle_if_lost(call.journal(), execution, call.journal().busy_deadline())?;
    Ok(lost.inspect(|lost| clean_up_after(call, lost)).is_some())
}

/// Stops what a lost owner left running, and does its housekeeping.
pub fn clean_up_after(call: &Call, lost: &LostOwner) {
    let Note { owner, work, .. } = serde_json::from_slice(&lost.note).unwrap_or_default();
    if let Some(groups) =
        work.zip(owner).and_then(|(leader, owner)| leader.groups_in_session_of(&owner))
    {
        stop(groups);
    }
    housekeeping::after_settling(call, lost.id);
}

fn stop(mut groups: Groups) {
    groups.terminate();
    let deadline = Instant::now() + LEFTOVER_GRACE;
    while !groups.are_gone() && Instant::now() < deadline {
        thread::sleep(LEFTOVER_GRACE / 30);
    }
    groups.kill();
}
