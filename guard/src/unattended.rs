//! Will anybody collect this result without being told of it?

use std::collections::HashSet;

use agentctl_journal::internal::{Execution, Liveness, Snapshot, Watch};
use agentctl_journal::{Error, Journal};

use crate::admission::later_turns;
use crate::children::liveness;
use crate::responsibility::launchers;

/// Whether the result of `work` is open, no waiter is there for it, and nothing above it still runs.
/// `has_open_session` says whether the session that launched an execution is still open.
pub fn is_unattended(
    journal: &Journal,
    work: &Execution,
    has_open_session: impl Fn(&Execution) -> bool,
) -> Result<bool, Error> {
    let files = journal.side_files();
    let (watches, ancestors) = journal.read(journal.busy_deadline(), |snapshot| {
        Ok::<_, Error>((watches_on(snapshot, work)?, last_turns_above(snapshot, work)?))
    })?;
    // A service never comes to the end at which its children would be checked.
    let still_runs = |turn: &Execution| !turn.service && liveness(files, turn) == Liveness::Alive;
    if !files.live_waiters(|waiter| watches.contains(&waiter.watch)).is_empty()
        || ancestors.iter().any(still_runs)
        || ancestors.iter().chain([work]).any(has_open_session)
    {
        return Ok(false);
    }
    // A collector acknowledges before it leaves, so this must be read after the probes.
    journal.read(journal.busy_deadline(), |snapshot| {
        Ok(snapshot.find(work.id)?.is_some() && snapshot.acknowledgement(work)?.is_none())
    })
}

/// Every watch whose waiter will collect `work`.
fn watches_on(snapshot: &Snapshot<'_>, work: &Execution) -> Result<HashSet<Watch>, Error> {
    let mut watches: HashSet<_> = launchers(work).map(Watch::Children).collect();
    watches.extend([Watch::Exact(work.id), Watch::Follow(work.id)]);
    let turn_before = |turn: &Execution| turn.resumed_from().or(turn.automatic_predecessor());
    let mut earlier = turn_before(work);
    while let Some(id) = earlier
        && watches.insert(Watch::Follow(id))
    {
        earlier = snapshot.find(id)?.as_ref().and_then(turn_before);
    }
    Ok(watches)
}

/// The latest turn of the parent of `work`, of that turn's parent, and so on.
fn last_turns_above(snapshot: &Snapshot<'_>, work: &Execution) -> Result<Vec<Execution>, Error> {
    let mut turns = Vec::new();
    let mut above = work.parent;
    let mut climbed = HashSet::new();
    while let Some(id) = above
        && climbed.insert(id)
        && let Some(parent) = snapshot.find(id)?
    {
        let last = later_turns(snapshot, &parent)?.pop().unwrap_or(parent);
        above = last.parent;
        turns.push(last);
    }
    Ok(turns)
}
