//! One look at an issue, which also carries out a cancel or a deadline.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use agentctl_guard::internal::{End, Report};
use agentctl_harness::summary;
use agentctl_journal::internal::{
    Answer, ContentSource, Ending, Execution, Failure, FailureCode, IssueId, Timestamp, now,
};

use super::cli::Cli;
use super::replies::{Category, Issue, Run, RunStatus};
use super::work_state::{View, WorkState};
use crate::call::error::{Error, MulticaFault};
use crate::remote::TransportError;

/// If an issue looks as if it is about to change, it is polled for this long before its state is
/// accepted.
const SETTLING: Duration = Duration::from_secs(5);
const SETTLING_POLL: Duration = Duration::from_millis(500);

pub(super) fn look(
    cli: &mut Cli<'_>,
    execution: &Execution,
    id: IssueId,
) -> Result<Report, TransportError> {
    let reason: Option<Failure> = reason_to_stop(execution, &id);
    let mut view: View = settled_view(cli, &id, execution.attention.is_some() || reason.is_some())?;
    let mut work_state: WorkState = view.work_state();
    let goes_on: bool = !matches!(work_state, WorkState::Ended(_)) || view.has_active_run();
    if goes_on && let Some(reason) = reason {
        let refusal: Option<TransportError> = stop(cli, &id, &mut view.runs)?;
        work_state = view.work_state();
        if !view.has_active_run() {
            if !matches!(work_state, WorkState::Ended(None)) {
                work_state = WorkState::Ended(Some(reason));
            }
        } else if let Some(refusal) =
            refusal.filter(|failure| !view.issue.is_closed() || is_transient(&failure.error))
        {
            return Err(refusal);
        }
    }

    // Without a run that has begun, no agent can have commented.
    let has_begun: bool = view.runs.iter().any(|run| run.status != RunStatus::Pending);
    let answer: Option<String> = match work_state {
        WorkState::Stalled(_) | WorkState::Ended(_) if has_begun => {
            view.answer(&cli.comments(&id)?)
        }
        _ => None,
    };
    let now: Timestamp = now();
    let mut report = Report { started_at: has_begun.then_some(now), ..Report::new(now) };
    match work_state {
        WorkState::Working => {}
        WorkState::Stalled(why) => {
            let said = answer.map(|text| format!(". Its agent said: {}", summary(&text)));
            report.attention = Some(format!("issue {id} {why}{}", said.unwrap_or_default()));
            // Only work that has started can be in `attention`.
            report.started_at = Some(now);
        }
        WorkState::Ended(failure) => {
            let has_result: bool = failure.is_none()
                || view.runs.first().is_some_and(|run| run.status == RunStatus::Completed);
            let source = if has_result { ContentSource::Result } else { ContentSource::Partial };
            let answer: Option<Answer> = answer.map(|text| Answer::new(text, source));
            report.end = Some(End::new(now, Ending { failure, answer, ..Ending::default() }));
        }
    }
    Ok(Report { issue: Some(id), ..report })
}

/// Reads the issue until its state has settled. With `accept_stall`, a stalled issue is returned at
/// once, because the stall is already known or the work is about to be stopped.
fn settled_view(
    cli: &mut Cli<'_>,
    id: &IssueId,
    accept_stall: bool,
) -> Result<View, TransportError> {
    let mut view: View = read_view(cli, id)?;
    let give_up: Instant = Instant::now() + SETTLING;
    while view.is_unsettled()
        && !(accept_stall && matches!(view.work_state(), WorkState::Stalled(_)))
        && Instant::now() < give_up
    {
        std::thread::sleep(SETTLING_POLL);
        view = read_view(cli, id)?;
    }
    Ok(view)
}

fn read_view(cli: &mut Cli<'_>, id: &IssueId) -> Result<View, TransportError> {
    // The issue first: a run that ends in between is then seen with its output.
    let issue: Issue = cli.get(id).map_err(|failure| match failure.error {
        Error::Multica { fault: MulticaFault::NotFound, .. } => {
            Error::MulticaIssueGone(id.clone()).into()
        }
        _ => failure,
    })?;
    let mut view = View { issue, runs: cli.runs(id)?, is_delegated: false };
    let is_open: bool =
        matches!(view.issue.category(), Category::NotStarted | Category::InProgress);
    if is_open && !view.has_active_run() {
        view.is_delegated = has_active_sub_issue(cli, id)?;
    }
    Ok(view)
}

/// A squad's leader hands work out as sub-issues, and has no run of its own until they end.
fn has_active_sub_issue(cli: &mut Cli<'_>, id: &IssueId) -> Result<bool, TransportError> {
    let mut parents = VecDeque::from([id.clone()]);
    let mut seen = HashSet::from([id.clone()]);
    while let Some(parent) = parents.pop_front() {
        let open = cli.sub_issues(&parent)?.into_issues().filter(|issue| !issue.is_closed());
        for child in open.filter_map(|issue| issue.id).filter(|id| seen.insert(id.clone())) {
            if cli.runs(&child)?.iter().any(Run::is_active) {
                return Ok(true);
            }
            parents.push_back(child);
        }
    }
    Ok(false)
}

fn is_transient(error: &Error) -> bool {
    matches!(error, Error::Multica { fault, .. } if fault.is_transient())
}

/// Cancels the active runs and brings `runs` up to date. Returns the first refusal.
fn stop(
    cli: &mut Cli<'_>,
    issue: &IssueId,
    runs: &mut Vec<Run>,
) -> Result<Option<TransportError>, TransportError> {
    let mut ended = Vec::new();
    let mut refusal = None;
    for run in runs.drain(..).filter(Run::is_active) {
        match cli.cancel(issue, &run) {
            Ok(reply) => {
                ended.extend(reply.filter(|now| !now.is_active()).map(|now| (run.id, now)))
            }
            Err(failure) => refusal = refusal.or(Some(failure)),
        }
    }
    *runs = cli.runs(issue)?;
    // The list may lag behind what the cancel itself has said.
    for (id, now) in ended {
        if let Some(stale) = runs.iter_mut().find(|run| run.id == id && run.is_active()) {
            *stale = now;
        }
    }
    Ok(refusal)
}

/// Multica knows no deadline, so whoever asks enforces it.
fn reason_to_stop(execution: &Execution, issue: &IssueId) -> Option<Failure> {
    let (code, what) = if execution.cancel_requested_at.is_some() {
        (FailureCode::Cancelled, "it was cancelled")
    } else if execution.deadline_at.is_some_and(|deadline| deadline <= now()) {
        (FailureCode::DeadlineExceeded, "it passed its deadline")
    } else {
        return None;
    };
    let message = format!(
        "{what}. Issue {issue} stays assigned, so Multica may yet start a run: close it there"
    );
    Some(Failure::new(code, message))
}
