//! Which work a `resume` is about, and in which order it is taken.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use agentctl_guard::internal::{Filter, ancestors, liveness, waits_for_a_time};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Execution, Handover, HostName, InterruptedBy, Liveness, Place, Scope, Snapshot, Timestamp,
};

use crate::call::caller::Caller;
use crate::call::error::{Error, Result};
use crate::call::lookup::choice::Choice;
use crate::call::{Call, lookup};

/// What the caller has asked for. The interrupted descendants of that work come with it.
#[derive(Debug, Clone)]
pub enum Chosen {
    Named(Vec<ExecutionId>),
    /// All that matches, and with a host only what was sent there.
    Matching {
        filter: Filter,
        host: Option<HostName>,
    },
}

#[derive(Debug)]
pub(super) struct Candidate {
    pub work: Execution,
    pub liveness: Liveness,
    /// Whether the caller has given its ID, and so is told of it in any case.
    pub is_named: bool,
    /// Whether it only came with other work, though its parent has read of its failure.
    pub was_left_to_parent: bool,
}

impl Candidate {
    /// Whether it waits for nothing but the time of a retry or of a reset.
    pub(super) fn waits_for_its_time(&self) -> bool {
        self.liveness == Liveness::Alive && waits_for_a_time(&self.work)
    }

    /// Whether only the host that runs it can say what is to be done.
    pub(super) fn is_for_its_host(&self) -> bool {
        let work = &self.work;
        let is_accepted = work.remote.as_ref().is_some_and(|it| it.handover == Handover::Accepted);
        is_accepted
            && host_of(work).is_some()
            && !work.has_ended_for_good()
            && !self.was_left_to_parent
    }
}

fn host_of(work: &Execution) -> Option<&HostName> {
    match &work.remote.as_ref()?.place {
        Place::Ssh(ssh) => Some(&ssh.host),
        Place::Multica(_) => None,
    }
}

pub(super) fn candidates(call: &Call, chosen: &Chosen) -> Result<Vec<Candidate>> {
    let files = call.journal().side_files();
    // The owners are probed first. Only a later snapshot tells a lost one from one that has committed.
    let running = call.read(|now| Ok(now.open_executions(|row| !row.state.is_terminal())?))?;
    let probed: HashMap<_, _> = running.iter().map(|it| (it.id, liveness(files, it))).collect();
    let as_candidate = |work: Execution| {
        let liveness = probed.get(&work.id).copied().unwrap_or(Liveness::Alive);
        Candidate { work, liveness, is_named: false, was_left_to_parent: false }
    };
    call.journal().read_complete(call.journal().busy_deadline(), |snapshot| {
        let mut others = snapshot.open_executions(|_| true)?;
        let open: HashSet<_> = others.iter().map(|work| work.id).collect();
        // Nothing can be done about collected work that cannot be resumed, and nobody waits for it.
        let collected = snapshot.collected_interrupted(files)?.into_iter();
        others.extend(collected.filter(|work| !work.adopted && !work.omit_result));
        let mut others: Vec<_> = others.into_iter().map(as_candidate).collect();

        let mut found = Vec::new();
        match chosen {
            Chosen::Named(ids) => {
                for &id in ids {
                    let work = turn_meant_by(snapshot, id, &probed)?;
                    found.push(Candidate { is_named: true, ..as_candidate(work) });
                }
            }
            Chosen::Matching { filter, host } => {
                if !filter.labels.is_empty() {
                    Choice::by_labels(call, snapshot, &filter.labels)?;
                }
                // Asking a host takes time, so one is asked about running work only on request.
                let asks_hosts = host.is_some() || !filter.labels.is_empty();
                let choice = Choice::new(call, snapshot, |work| {
                    filter.matches(work) && (host.is_none() || host_of(work) == host.as_ref())
                })?;
                let stopped = others.iter().filter(|it| may_go_on(it, asks_hosts));
                let stopped = stopped.map(|it| it.work.clone()).collect();
                found.extend(choice.among(snapshot, stopped)?.into_iter().map(as_candidate));
            }
        }
        let is_picked = match chosen {
            Chosen::Named(_) => true,
            Chosen::Matching { filter, .. } => !filter.labels.is_empty(),
        };
        let picked = if is_picked { found.len() } else { 0 };

        let parents: HashSet<_> = found.iter().map(|it| it.work.children_scope()).collect();
        others.retain(|it| it.work.parent.is_some() && may_go_on(it, true));
        for other in others {
            if scopes_above(snapshot, &other.work)?.any(|scope| parents.contains(&scope)) {
                found.push(other);
            }
        }
        let caller = Caller::identify(call, snapshot)?.collector();
        for Candidate { work, was_left_to_parent, .. } in &mut found[picked..] {
            *was_left_to_parent = work.interrupted == Some(InterruptedBy::PassingCause)
                && work.parent.is_some()
                && !open.contains(&work.id)
                && !caller.is_launcher_of(work);
        }
        let mut seen = HashSet::new();
        found.retain(|it| seen.insert(it.work.id));
        put_in_order(snapshot, &mut found)?;
        Ok::<_, Error>(found)
    })
}

fn may_go_on(candidate: &Candidate, asks_hosts: bool) -> bool {
    candidate.work.interruption(candidate.liveness).is_some()
        || candidate.waits_for_its_time()
        || (asks_hosts && candidate.is_for_its_host())
}

/// An ID stands for the last turn of its launch. If that needs nothing, and only because the named
/// turn has been resumed, it stands for the named turn, which can say so.
fn turn_meant_by(
    snapshot: &Snapshot<'_>,
    id: ExecutionId,
    probed: &HashMap<ExecutionId, Liveness>,
) -> Result<Execution> {
    let named = lookup::by_id(snapshot, id)?;
    let mut turns = snapshot.with_follow_ups(named.clone())?;
    let last = turns.pop().unwrap_or(named);
    let liveness = probed.get(&last.id).copied().unwrap_or(Liveness::Alive);
    let last = Candidate { work: last, liveness, is_named: true, was_left_to_parent: false };
    if may_go_on(&last, true) {
        return Ok(last.work);
    }
    Ok(turns.into_iter().rfind(|turn| turn.resumed_by.is_some()).unwrap_or(last.work))
}

/// The scope of the children of each of its ancestors.
fn scopes_above(
    snapshot: &Snapshot<'_>,
    work: &Execution,
) -> Result<impl Iterator<Item = Scope> + use<>> {
    Ok(ancestors(snapshot, work)?.into_iter().map(|ancestor| ancestor.children_scope()))
}

/// The order of the first launches, which was that of the queue. A parent comes after all of its
/// descendants, so that it finds them resumed when it looks for them.
fn put_in_order(snapshot: &Snapshot<'_>, found: &mut [Candidate]) -> Result<()> {
    let mut latest_below = HashMap::<Scope, Timestamp>::new();
    for Candidate { work, .. } in &*found {
        for scope in scopes_above(snapshot, work)? {
            let latest = latest_below.entry(scope).or_insert(work.launched_at());
            *latest = work.launched_at().max(*latest);
        }
    }
    found.sort_by_key(|Candidate { work, .. }| {
        let below = latest_below.get(&work.children_scope()).copied();
        (below.max(Some(work.launched_at())), Reverse(work.depth), work.id)
    });
    Ok(())
}
