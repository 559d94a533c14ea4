//! Work that a Multica fleet does: an issue, and the runs of the agent that it is assigned to.

mod cli;
mod look;
mod replies;
mod work_state;

use std::time::Duration;

use agentctl_guard::internal::Report;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Fleet, IssueId, now};
use serde::Serialize;

use self::cli::Cli;
use self::look::look;
use super::inquiry::never_started;
use super::protocol::Finding;
use super::{KeepGoing, TransportError};
use crate::call::Call;
use crate::call::config::Settings;
use crate::call::error::Result;

/// Multica cannot be told to refuse a late request. If an issue has not appeared this long after
/// its request was sent, we assume that it never will.
const ARRIVAL: Duration = Duration::from_secs(30);
const SIGNED: &str = "agentctl execution: ";

/// What an issue says beside its prompt.
#[derive(Debug, Serialize)]
pub struct NewIssue {
    pub title: String,
    pub assignee: String,
}

/// The fleet of the profile in force.
pub fn fleet(call: &Call, settings: &Settings) -> Result<Fleet> {
    let configured = settings.profile.multica.clone();
    let name = configured.executable.as_deref().unwrap_or("multica");
    let executable = call.locate_configured(name, "multica.executable")?;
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
    new_issue: &NewIssue,
    id: ExecutionId,
    prompt: &[u8],
    is_first: bool,
) -> Result<Finding, TransportError> {
    let mut cli = Cli { call, fleet, keep_going: &mut || call.interrupt.raised().is_none() };
    let issue = match if is_first { None } else { find(&mut cli, id)? } {
        Some(issue) => issue,
        None => cli.create(new_issue, [prompt, b"\n\n", signature(id).as_bytes()].concat())?.id,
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
    let id = id.to_string();
    let mut possible = None;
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
        match find_and_look(&mut cli, execution) {
            Ok(Some(finding)) => on_news(execution.id, finding),
            Ok(None) => {}
            Err(failure) => on_news(execution.id, Finding::Trouble(call.explain(&failure.error))),
        }
    }
}

/// `None` if the issue is not there, but may still be on its way.
fn find_and_look(
    cli: &mut Cli<'_>,
    execution: &Execution,
) -> Result<Option<Finding>, TransportError> {
    let known = execution.remote.as_ref().and_then(|remote| remote.issue.clone());
    let Some(id) = (match known {
        Some(id) => Some(id),
        None => find(cli, execution.id)?,
    }) else {
        let failure = never_started("Multica has no issue for it. Dispatch it anew");
        return Ok((now().since(execution.updated_at) > ARRIVAL).then_some(Finding::Over(failure)));
    };
    Ok(Some(Finding::Found(Box::new(look(cli, execution, id)?))))
}
