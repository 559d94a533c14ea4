//! Answers an inquiry: fences and cancels what it says to, then reports.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Execution;

use super::{Client, admit, describe};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::monitor::begin_wait;
use crate::remote::protocol::{Finding, Message, Subject};
use crate::{cancel, owner_note, remote};

/// Work that goes on unchanged is reported again this often, to show that it still does.
const REPEAT_INTERVAL: Duration = Duration::from_secs(31);

pub(super) fn answer(
    call: &Call,
    client: &Client,
    subjects: &[Subject],
    until_end: bool,
) -> Result<()> {
    let (mut wait, mut monitor) = begin_wait(call);
    let mut open = Vec::new();
    for subject in subjects {
        let fenced = subject.fence.as_ref().map(|key| admit::fence(call, subject.id, key, None));
        match fenced.transpose()?.flatten() {
            Some(failure) => client.send(&Message::Finding(subject.id, Finding::Over(failure))),
            None => open.push(subject),
        }
    }
    cancel_all(call, &open)?;

    // What was last said of each, and when.
    let mut told: HashMap<ExecutionId, Option<(u64, Instant)>> =
        open.iter().map(|subject| (subject.id, None)).collect();
    loop {
        let mut running = Vec::new();
        for (id, last) in std::mem::take(&mut told) {
            let execution = settled(call, id, until_end)?;
            let revision = execution.as_ref().map_or(0, |execution| execution.revision);
            let mut last =
                last.filter(|(said, at)| *said == revision && at.elapsed() < REPEAT_INTERVAL);
            if last.is_none() {
                client.send(&Message::Finding(id, describe::finding(call, id)?));
                last = Some((revision, Instant::now()));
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

/// All are marked before any is waited for, so that they stop side by side.
fn cancel_all(call: &Call, subjects: &[&Subject]) -> Result<()> {
    let mut marked = Vec::new();
    for (id, cancel) in subjects.iter().filter_map(|subject| Some((subject.id, subject.cancel?))) {
        if call.read(|snapshot| Ok(snapshot.find(id)?))?.is_some() {
            match agentctl_guard::cancel(call.journal(), id, cancel.recursive) {
                Ok(_) => marked.push((id, cancel.recursive)),
                // It has expired since the read.
                Err(agentctl_guard::Error::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    marked.into_iter().try_for_each(|(id, recursive)| match cancel::cancel(call, id, recursive) {
        // Work that is slow to end is reported as still running, and expired work as expired.
        Ok(_) | Err(Error::Stopped(_) | Error::NotFound(_)) => Ok(()),
        Err(error) => Err(error),
    })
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
