//! What an owner writes into its lock file, and what others do with it.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use agentctl_guard::internal::{self as guard, Settled};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, OwnerLock};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::call::environment::EXECUTION_VARIABLE;
use crate::call::error::Result;
use crate::call::program::OWN_NAME;
use crate::control::housekeeping;
use crate::platform::{Description, Groups, ProcessIdentity};
use crate::remote;
use crate::task::handoff;

/// Tells an owner to look at the journal. Every other process ignores it by default.
pub(crate) const CHECK_RECORD: Signal = Signal::SIGURG;

/// Short, because a collector is waiting and nobody reads this work's output any more.
const LEFTOVER_GRACE: Duration = Duration::from_millis(300);

#[derive(Debug, Default, Serialize, Deserialize)]
struct OwnerNote {
    owner: Option<ProcessIdentity>,
    /// The leader of the work's process group.
    work: Option<ProcessIdentity>,
    /// The topmost processes of adopted work, which need not lead a group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    adopted: Vec<ProcessIdentity>,
    /// The work has exited, and its outcome is about to be committed.
    #[serde(default)]
    exited: bool,
}

/// Best effort: without a note a cancel is noticed a second later, and an orphan is not stopped.
pub(crate) fn write(lock: &OwnerLock, work: Option<u32>) {
    let owner = ProcessIdentity::of(std::process::id());
    let work = work.and_then(ProcessIdentity::of);
    store(lock, &OwnerNote { owner, work, ..OwnerNote::default() });
}

/// As [`write()`], for adopted work.
pub(crate) fn write_adopted(lock: &OwnerLock, roots: &[u32]) {
    let owner = ProcessIdentity::of(std::process::id());
    let adopted = roots.iter().copied().filter_map(ProcessIdentity::of).collect();
    store(lock, &OwnerNote { owner, adopted, ..OwnerNote::default() });
}

/// From now on, a collector that the work left running acknowledges nothing.
pub(crate) fn mark_exited(call: &Call, lock: &OwnerLock) {
    store(lock, &OwnerNote { exited: true, ..read(call, lock.id()) });
}

/// For an execution that a snapshot has just shown as not terminal. Its lock file is removed only
/// after the commit, so a missing one also means that the work has exited.
pub fn work_has_exited(call: &Call, id: ExecutionId) -> bool {
    read(call, id).exited || !call.journal().side_files().owner_lock(id).exists()
}

fn store(lock: &OwnerLock, note: &OwnerNote) {
    let _ = lock.write_note(&serde_json::to_vec(note).unwrap_or_default());
}

fn read(call: &Call, id: ExecutionId) -> OwnerNote {
    let note = call.journal().side_files().owner_note(id).unwrap_or_default();
    serde_json::from_slice(&note).unwrap_or_default()
}

/// Whether this process is a part of `work`, and that work is adopted.
pub(crate) fn runs_inside_adopted(call: &Call, work: &Execution) -> bool {
    let is_ancestor = |root: u32| Description::of_ancestors().any(|process| process.pid == root);
    work.adopted
        && read(call, work.id).adopted.iter().filter_map(ProcessIdentity::pid).any(is_ancestor)
}

/// Makes an owner look at its record now, rather than within the next second.
pub fn wake(call: &Call, id: ExecutionId) {
    if let Some(owner) = read(call, id).owner {
        owner.signal(CHECK_RECORD);
    }
}

/// Commits the kept outcome of nonterminal work, or records that its owner is gone, and cleans up.
pub fn settle(call: &Call, execution: &Execution) -> Result<Option<Settled>> {
    let journal = call.journal();
    let settled = guard::settle_if_needed(journal, execution, journal.busy_deadline())?;
    Ok(settled.inspect(|settled| clean_up_after(call, settled)))
}

/// Stops what a lost owner left running, and does the owner's housekeeping.
pub fn clean_up_after(call: &Call, settled: &Settled) {
    let note = settled.lost_owners_note.as_ref().and_then(|it| serde_json::from_slice(it).ok());
    if let Some(groups) = note.and_then(|note: OwnerNote| note.groups(call, settled.id)) {
        stop(groups);
    }
    pass_on_cancels(call, settled.id);
    housekeeping::after_settling(call, settled.id);
}

/// As [`clean_up_after`] stops it, but before the work is settled.
pub(crate) fn stop_all_that_is_left(call: &Call, id: ExecutionId) {
    if let Some(groups) = read(call, id).groups(call, id) {
        stop(groups);
    }
}

/// Whether the owner of `id` has noted any process of its work.
pub(crate) fn has_spawned(call: &Call, id: ExecutionId) -> bool {
    let note = read(call, id);
    note.work.is_some() || !note.adopted.is_empty()
}

/// Stops the work of an owner that has died, without recording anything.
pub(crate) fn stop_leftovers(call: &Call, id: ExecutionId) {
    if let Some(groups) =
        Some(read(call, id)).filter(|note| !note.exited).and_then(|note| note.groups(call, id))
    {
        stop(groups);
    }
}

/// Tells owners and other hosts of the cancels that the end of `id` has caused. A host that cannot
/// be reached hears of it at the next contact.
pub(crate) fn pass_on_cancels(call: &Call, id: ExecutionId) {
    let family = call.read(|snapshot| {
        let has_closed = snapshot
            .find(id)?
            .is_some_and(|it| it.exit.is_some() && it.automatic_successor().is_none());
        Ok(if has_closed { guard::cancel_targets(snapshot, id, true)? } else { Vec::new() })
    });
    let is_cancelled =
        |work: &Execution| work.cancel_requested_at.is_some() && !work.state.is_terminal();
    let (here, elsewhere): (Vec<_>, Vec<_>) =
        family.into_iter().flatten().filter(is_cancelled).partition(|work| work.remote.is_none());
    here.iter().for_each(|work| wake(call, work.id));
    elsewhere.iter().for_each(|work| _ = remote::refresh(call, work.id));
}

/// Whether the work of an owner that has died is certainly still running.
pub(crate) fn is_work_still_running(call: &Call, id: ExecutionId) -> bool {
    let note = read(call, id);
    !note.exited && note.groups(call, id).is_some_and(|mut groups| !groups.are_gone())
}

impl OwnerNote {
    fn groups(self, call: &Call, id: ExecutionId) -> Option<Groups> {
        let owner = self.owner?;
        if !self.adopted.is_empty() {
            let mut groups = Groups::default();
            groups.add_trees(self.adopted.iter().filter_map(ProcessIdentity::pid));
            return Some(groups);
        }
        match self.work {
            Some(work) if self.exited => work.groups_in_session_of(&owner),
            Some(work) => {
                let mut groups = work.groups_in_session_of(&owner).unwrap_or_default();
                groups.add_trees(processes_of(call, id));
                Some(groups)
            }
            // The owner may have died between starting the work and noting it.
            None => owner.groups_of_session_with(EXECUTION_VARIABLE, &id.to_string()),
        }
    }
}

/// The processes that were started for an execution, whatever their parent and group are by now.
fn processes_of(call: &Call, id: ExecutionId) -> impl Iterator<Item = u32> {
    // The caller may have been given the variable by hand, to act for that execution.
    let callers: Vec<u32> = Description::of_ancestors().map(|process| process.pid).collect();
    let found = Description::of_all_with(EXECUTION_VARIABLE, &id.to_string()).into_iter();
    found.filter(move |it| !callers.contains(&it.pid) && !is_agentctl(call, it)).map(|it| it.pid)
}

/// The owner of a nested launch, a collector and a notifier all have their caller's variables. None
/// of them is work that the journal does not know of.
pub(crate) fn is_agentctl(call: &Call, process: &Description) -> bool {
    process.argv.first().is_some_and(|program| Path::new(program).ends_with(OWN_NAME))
        || process.argv.last().is_some_and(|word| word == handoff::SUBCOMMAND)
        || process.executable().is_some_and(|program| call.programs().is_own(&program))
}

fn stop(mut groups: Groups) {
    groups.terminate();
    let deadline = Instant::now() + LEFTOVER_GRACE;
    while !groups.are_gone() && Instant::now() < deadline {
        thread::sleep(LEFTOVER_GRACE / 30);
    }
    groups.kill();
}
