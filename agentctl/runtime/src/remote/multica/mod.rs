//! Work that a Multica fleet does: an issue, and the runs of the agent that it is assigned to.

mod cli;

use std::path::Path;
use std::time::{Duration, Instant};

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Answer, ContentSource, Ending, Execution, Failure, FailureCode, Fleet, IssueId, now,
};
use serde::Serialize;

use self::cli::{Cli, Issue, Run, RunStatus};
use super::inquiry::never_started;
use super::protocol::Finding;
use super::report::{End, Report};
use super::{KeepGoing, TransportError};
use crate::call::Call;
use crate::config::Settings;
use crate::error::{Error, MulticaFault, Result};

/// Multica cannot be told to refuse a late request. If an issue has not appeared this long after
/// its request was sent, we assume that it never will.
const ARRIVAL: Duration = Duration::from_secs(30);
/// An agent closes its issue before its run ends, and the output comes with that end.
const OUTPUT_GRACE: Duration = Duration::from_secs(5);
const OUTPUT_POLL: Duration = Duration::from_millis(500);
const SIGNED: &str = "agentctl execution: ";

/// What an issue says beside its prompt.
#[derive(Debug, Serialize)]
pub struct Ticket {
    pub title: String,
    pub assignee: String,
}

/// The fleet of the profile in force.
pub fn fleet(call: &Call, settings: &Settings) -> Result<Fleet> {
    let configured = settings.profile.multica.clone();
    let beside_config = call.runtime.config.path().and_then(Path::parent).unwrap_or(Path::new("."));
    let name = configured.executable.as_deref().unwrap_or("multica");
    let executable =
        call.programs().locate_configured(name, beside_config, "multica.executable")?;
    Ok(Fleet {
        executable: call.environment.printable_path(&executable, "multica")?.display().to_string(),
        profile: configured.profile,
        workspace: configured.workspace,
        server: configured.server,
    })
}

/// The last line of an issue's description, by which it is found again.
fn signature(id: ExecutionId) -> String {
    format!("{SIGNED}{id}")
}

/// Creates the issue, unless an earlier attempt did.
pub(super) fn submit(
    call: &Call,
    fleet: &Fleet,
    ticket: &Ticket,
    id: ExecutionId,
    prompt: &[u8],
    is_first: bool,
) -> Result<Finding, TransportError> {
    let mut cli = Cli { call, fleet, keep_going: &mut || call.interrupt.raised().is_none() };
    let issue = match if is_first { None } else { find(&mut cli, id)? } {
        Some(issue) => issue,
        None => cli.create(ticket, [prompt, b"\n\n", signature(id).as_bytes()].concat())?.id,
    };
    Ok(Finding::Found(Box::new(Report { issue: Some(issue), ..Report::new(now()) })))
}

/// Whether a description is that of this execution's issue. `None` if it does not tell.
fn is_own(description: Option<&str>, id: &str) -> Option<bool> {
    let text = description?;
    // A prompt may quote a signature, so the last one counts.
    match text.rsplit_once(SIGNED) {
        Some((_, signer)) => Some(signer.starts_with(id)),
        None => text.contains(id).then_some(false),
    }
}

/// A search also finds issues that merely mention the ID.
fn find(cli: &mut Cli<'_>, id: ExecutionId) -> Result<Option<IssueId>, TransportError> {
    let (id, mut possible) = (id.to_string(), None);
    for hit in cli.search(&id)? {
        let verdict = match is_own(hit.description.as_deref(), &id) {
            Some(true) => Some(true),
            excerpt => is_own(cli.get(&hit.id)?.description.as_deref(), &id).or(excerpt),
        };
        match verdict {
            Some(true) => return Ok(Some(hit.id)),
            Some(false) => {}
            // Following the wrong issue does less harm than creating a second one.
            None => possible = possible.or(Some(hit.id)),
        }
    }
    Ok(possible)
}

/// Looks once at each.
pub(super) fn poll(
    call: &Call,
    fleet: &Fleet,
    executions: &[Execution],
    keep_going: KeepGoing<'_>,
    on_news: &mut dyn FnMut(ExecutionId, Finding),
) {
    let mut cli = Cli { call, fleet, keep_going };
    for execution in executions {
        match look(&mut cli, execution) {
            Ok(Some(finding)) => on_news(execution.id, finding),
            Ok(None) => {}
            Err(failure) => on_news(execution.id, Finding::Trouble(call.explain(&failure.error))),
        }
    }
}

/// `None` if the issue is not there, but may still be on its way.
fn look(cli: &mut Cli<'_>, execution: &Execution) -> Result<Option<Finding>, TransportError> {
    let known = execution.remote.as_ref().and_then(|remote| remote.issue.clone());
    let Some(id) = (match known {
        Some(id) => Some(id),
        None => find(cli, execution.id)?,
    }) else {
        let failure = never_started("Multica has no issue for it. Dispatch it anew");
        return Ok((now().since(execution.updated_at) > ARRIVAL).then_some(Finding::Over(failure)));
    };
    // The issue first: a run that ends in between is then seen with its output.
    let issue = cli.get(&id).map_err(|failure| match failure.error {
        Error::Multica { fault: MulticaFault::NotFound, .. } => {
            Error::MulticaIssueGone(id.clone()).into()
        }
        _ => failure,
    })?;
    let mut runs = cli.runs(&id)?;
    let give_up = Instant::now() + OUTPUT_GRACE;
    let is_closed = matches!(issue.category(), "done" | "cancelled");
    while is_closed && runs.first().is_some_and(Run::is_active) && Instant::now() < give_up {
        std::thread::sleep(OUTPUT_POLL);
        runs = cli.runs(&id)?;
    }
    let mut ending = verdict(&issue, &runs);
    let goes_on = ending.is_none() || runs.first().is_some_and(Run::is_active);
    if let Some(reason) = reason_to_stop(execution, &id).filter(|_| goes_on) {
        let refusal = stop(cli, &id, &mut runs)?;
        ending = verdict(&issue, &runs);
        if !runs.iter().any(Run::is_active) {
            let completed = ending.filter(|ending| ending.failure.is_none());
            ending = completed.or_else(|| Some(with_output(&runs, Some(reason))));
        } else if let Some(refusal) =
            refusal.filter(|failure| !is_closed || is_transient(&failure.error))
        {
            return Err(refusal);
        }
    }

    let now = now();
    let blocked = issue.category() == "blocked";
    let has_begun = blocked || runs.iter().any(|run| run.status != RunStatus::Pending);
    Ok(Some(Finding::Found(Box::new(Report {
        started_at: has_begun.then_some(now),
        attention: blocked.then(|| format!("issue {id} is blocked: see its comments in Multica")),
        issue: Some(id),
        end: ending.map(|ending| End::new(now, ending)),
        ..Report::new(now)
    }))))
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
    let (mut ended, mut refusal) = (Vec::new(), None);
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

/// An ending whose answer is the output of the newest completed run.
fn with_output(runs: &[Run], failure: Option<Failure>) -> Ending {
    let run = runs.iter().find(|run| run.status == RunStatus::Completed);
    let output = run.and_then(|run| run.result.as_ref()?.output.as_deref());
    let answer = output.map(|text| Answer::new(text, ContentSource::Result));
    Ending { failure, answer, ..Ending::default() }
}

/// How the work has ended, if it has. `runs` is newest first.
fn verdict(issue: &Issue, runs: &[Run]) -> Option<Ending> {
    let cancelled =
        |what| Some(with_output(runs, Some(Failure::new(FailureCode::Cancelled, what))));
    let last = runs.first();
    match (issue.category(), last.map(|run| run.status)) {
        ("cancelled", _) => cancelled("its issue was cancelled in Multica"),
        ("blocked", _) => None,
        (_, Some(RunStatus::Failed)) => {
            let reasons = last.into_iter().flat_map(|run| [&run.failure_reason, &run.error]);
            let reasons = reasons.flatten().map(String::as_str).filter(|text| !text.is_empty());
            let words: Vec<_> =
                ["its last run in Multica failed"].into_iter().chain(reasons).collect();
            Some(Ending::failed(Failure::new(FailureCode::RemoteFailure, words.join(": "))))
        }
        ("done", _) | ("in_review", Some(RunStatus::Completed)) => Some(with_output(runs, None)),
        (_, Some(RunStatus::Cancelled)) => cancelled("its run was cancelled in Multica"),
        _ => None,
    }
}
