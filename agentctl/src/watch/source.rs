//! Reads the journal for the view: once a second, and when asked. No transaction outlives a read.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use agentctl_guard::internal::{Limits, Roots};
use agentctl_guard::{Finished, InboxQuery};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Stream};
use agentctl_runtime::call::lookup;
use agentctl_runtime::documents::tree::TreeDocument;
use agentctl_runtime::documents::{
    ExecutionDocument, InboxDocument, NextAction, OutcomeDocument, Problem,
};
use agentctl_runtime::{Call, Error, Result, logs, query};

use super::Event;
use super::pager::Pager;
use crate::text::{Line, Tone};

const REFRESH: Duration = Duration::from_secs(1);
const MAX_ITEMS: usize = 200;
const TAIL_BYTES: u64 = 8 << 10;

pub(super) enum Request {
    Refresh,
    Select(Option<ExecutionId>),
    Outcome(ExecutionId),
}

/// Each half fails by itself, so that damage in one family does not hide the inbox.
pub(super) struct Board {
    pub inbox: Result<InboxDocument, Problem>,
    pub running: Result<TreeDocument, Problem>,
}

pub(super) struct Detail {
    /// Its outcome has no answer.
    pub execution: ExecutionDocument,
    pub collect: Option<NextAction>,
    /// The ends of the logs that are not empty.
    pub tails: Vec<(&'static str, String)>,
}

/// Ends the view if the reader panics, which would otherwise leave it frozen.
struct Answers(Sender<Event>);

impl Drop for Answers {
    fn drop(&mut self) {
        let _ = self.0.send(Event::Crashed);
    }
}

pub(super) fn serve(call: &Call, requests: &Receiver<Request>, answers: Sender<Event>) {
    let answers = Answers(answers);
    let answer = |event: Result<Event>| {
        let report = |error: Error| Line::new(Tone::Bad, &call.explain(&error).message);
        let _ = answers.0.send(event.unwrap_or_else(|error| Event::Report(report(error))));
    };
    let mut selected = None;
    let mut due = Instant::now();
    loop {
        let first = match requests.recv_timeout(due.saturating_duration_since(Instant::now())) {
            Err(RecvTimeoutError::Disconnected) => return,
            request => request.ok(),
        };
        for request in first.into_iter().chain(requests.try_iter()) {
            match request {
                Request::Refresh => due = Instant::now(),
                Request::Select(id) => selected = id,
                Request::Outcome(id) => {
                    answer(outcome(call, id).map(Pager::of_outcome).map(Event::Page))
                }
            }
        }
        if due <= Instant::now() {
            answer(Ok(Event::Board(Box::new(board(call)))));
            due = Instant::now() + REFRESH;
        }
        if let Some(id) = selected {
            let detail = detail(call, id).map(Box::new).map_err(|error| call.explain(&error));
            let _ = answers.0.send(Event::Detail(id, detail));
        }
    }
}

fn board(call: &Call) -> Board {
    let query = InboxQuery::default().limit(MAX_ITEMS);
    Board {
        inbox: query::inbox(call, &query).map_err(|error| call.explain(&error)),
        running: query::tree(call, Roots::WithRunningWork, &Limits::default().start())
            .map_err(|error| call.explain(&error)),
    }
}

fn outcome(call: &Call, id: ExecutionId) -> Result<Box<ExecutionDocument>> {
    call.read(|snapshot| {
        let result = Finished::read(snapshot, lookup::by_id(snapshot, id)?)?;
        query::finished(call, snapshot, &result).map(Box::new)
    })
}

fn detail(call: &Call, id: ExecutionId) -> Result<Detail> {
    let (record, execution) = call.read(|snapshot| {
        let record = lookup::by_id(snapshot, id)?;
        let mut execution = query::execution(call, snapshot, record.clone())?;
        if record.state.is_terminal() {
            execution.outcome = Some(OutcomeDocument::new(snapshot.outcome(&record)?, Vec::new()));
        }
        Ok((record, execution))
    })?;
    let mut tails = Vec::new();
    // An agent's answer is in its output once it has ended. Until then, its activity says more.
    let activity = (!record.state.is_terminal()).then_some(("Activity", Stream::Activity));
    for (title, stream) in
        activity.into_iter().chain([("Output", Stream::Stdout), ("Stderr", Stream::Stderr)])
    {
        let tail = tail(call, &record, stream)?;
        tails.extend((!tail.trim().is_empty()).then_some((title, tail)));
    }
    let label = if execution.state.is_terminal() { "Collect it" } else { "Wait for it" };
    let is_due = execution.acknowledged_at.is_none() && !execution.is_running_service();
    let collect = is_due.then(|| call.suggest().collect(label, id));
    Ok(Detail { execution, collect, tails })
}

fn tail(call: &Call, execution: &Execution, stream: Stream) -> Result<String> {
    let (_, size) = logs::read_page(call, execution, stream, u64::MAX, 0)?;
    let start = size.saturating_sub(TAIL_BYTES);
    let (bytes, _) = logs::read_page(call, execution, stream, start, TAIL_BYTES)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
