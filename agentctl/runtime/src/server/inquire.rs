//! Answers an inquiry: fences and cancels what it says to, then reports.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use agentctl_guard::internal::{CancelRequest, cancel_together};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Execution;

use super::{Connection, admit, describe};
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::control::wait_monitor::begin_wait;
use crate::control::{cancel, owner_note};
use crate::remote;
use crate::remote::protocol::{Finding, Message, Subject};

/// Work that goes on unchanged is reported again this often, to show that it still does.
const REPEAT_INTERVAL: Duration = Duration::from_secs(31);
/// The shortest time between two reports that differ only in what the work is doing.
const ACTIVITY_INTERVAL: Duration = Duration::from_secs(2);

/// What was last said of an execution, and when.
struct Told {
    revision: u64,
    activity: Option<String>,
    at: Instant,
}

pub(super) fn answer(
    call: &Call,
    connection: &Connection,
    subjects: &[Subject],
    until_end: bool,
) -> Result<()> {
    let (mut wait, mut monitor) = begin_wait(call);
    let mut open = Vec::new();
    for subject in subjects {
        let fenced = subject.fence.as_ref().map(|key| admit::fence(call, subject.id, key, None));
        match fenced.transpose()?.flatten() {
            Some(failure) => connection.send(&Message::Finding(subject.id, Finding::Over(failure))),
            None => open.push(subject),
        }
    }
    cancel_all(call, &open)?;

    let mut told: HashMap<ExecutionId, Option<Told>> =
        open.iter().map(|subject| (subject.id, None)).collect();
    loop {
        let mut running = Vec::new();
        for (id, last) in std::mem::take(&mut told) {
            let execution = settled(call, id, until_end)?;
            let revision = execution.as_ref().map_or(0, |execution| execution.revision);
            let latest =
                execution.as_ref().and_then(|it| call.journal().side_files().last_activity(it));
            let activity = latest.and_then(|it| it.activity);
            let mut last = last.filter(|told| {
                let patience =
                    if told.activity == activity { REPEAT_INTERVAL } else { ACTIVITY_INTERVAL };
                told.revision == revision && told.at.elapsed() < patience
            });
            if last.is_none() {
                connection.send(&Message::Finding(id, describe::finding(call, id)?));
                last = Some(Told { revision, activity, at: Instant::now() });
            }
            if let Some(execution) = execution.filter(|work| !work.state.is_terminal()) {
                told.insert(id, last);
                running.push(execution);
            }
        }
        if !until_end || running.is_empty() {
            return Ok(());
        }
        wait.until_change(&Vec::from_iter(&running), &mut monitor)?;
    }
}

fn cancel_all(call: &Call, subjects: &[&Subject]) -> Result<()> {
    let request =
        |it: &&Subject| Some(CancelRequest { id: it.id, recursive: it.cancel?.recursive });
    let requests: Vec<_> = subjects.iter().filter_map(request).collect();
    // A write would fail on a host that has no journal.
    if requests.is_empty() || !call.journal().path().exists() {
        return Ok(());
    }
    let cancellation = cancel_together::<Error>(call.journal(), |_| Ok(requests))?;
    match cancel::carry_out(call, &cancellation) {
        // Work that is slow to end is reported as still running.
        Err(Error::Stopped(_)) => Ok(()),
        other => other,
    }
}

/// The record, once a lost owner has been settled or, for a single look, a further host asked.
fn settled(call: &Call, id: ExecutionId, until_end: bool) -> Result<Option<Execution>> {
    let read = || call.read(|snapshot| snapshot.find(id).map_err(Error::from));
    match read()? {
        Some(work) if work.remote.is_some() && !until_end => remote::refresh(call, id)?,
        Some(work) if owner_note::settle(call, &work)?.is_some() => {}
        unchanged => return Ok(unchanged),
    }
    read()
}
