//! The inbox's list of pending changes, each with its next steps.

use agentctl_guard::InboxQuery;
use agentctl_guard::internal::{Filter, Here, MAX_LISTED_CHANGES, PendingChange};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Liveness, State, Stream, Workspace};

use crate::call::Call;
use crate::call::error::Result;
use crate::documents::suggest::Suggest;
use crate::documents::{
    Action, ChangesRow, Effect, NextAction, Overlap, repository_of, repository_path,
};
use crate::workspace;

#[derive(Debug)]
pub struct Changes {
    pub rows: Vec<ChangesRow>,
    pub total: usize,
    /// Why some worktree could not be checked.
    pub check_error: Option<String>,
}

pub fn changes(call: &Call, query: &InboxQuery) -> Result<Changes> {
    let pending = query.pending_changes(call.journal()).map_err(agentctl_guard::Error::from)?;
    let mut rows = Vec::from_iter(pending.listed.into_iter().map(|it| row(call.suggest(), it)));
    let mut total = pending.total;
    for id in pending.unrecorded {
        if let Some(worktree) = workspace::kept_worktree(call, id)
            && chooses_unrecorded(query, &worktree)
        {
            total += 1;
            rows.push(unrecorded_row(id, worktree));
        }
    }
    rows.truncate(MAX_LISTED_CHANGES);
    Ok(Changes { rows, total, check_error: pending.check_error })
}

fn row(suggest: &Suggest, change: PendingChange) -> ChangesRow {
    let PendingChange { turns, liveness, overlaps, overlaps_complete } = change;
    let latest = &turns.latest;
    let finished = turns.last_finished();
    let worktree = finished.unwrap_or(latest).worktree().cloned().unwrap_or_default();
    // A turn that has not ended may have changed the files since the last check.
    let checked = if latest.state.is_terminal() { finished } else { None };
    ChangesRow {
        id: latest.id,
        name: latest.name.clone(),
        labels: latest.labels.clone(),
        state: Some(latest.state),
        liveness,
        changed_count: worktree.changed_count,
        verified: checked.is_some_and(Execution::is_verified),
        verification: checked.and_then(|turn| turn.verification.clone()),
        overlaps: overlaps.into_iter().map(|(id, name)| Overlap { id, name }).collect(),
        overlaps_complete,
        repository: repository_of(latest),
        path: worktree.path,
        branch: worktree.branch,
        created_at: Some(latest.created_at),
        remote: latest.remote.clone(),
        next_actions: next_steps(suggest, latest, liveness),
    }
}

/// The likeliest step comes first.
fn next_steps(suggest: &Suggest, latest: &Execution, liveness: Liveness) -> Vec<NextAction> {
    let id = latest.id;
    let decide =
        |label, command: &str| suggest.action(label, Effect::External, [command, &id.to_string()]);
    let diff = suggest.offer("See its changes", Action::log(id, Stream::Diff));
    let discard = decide("Discard its changes", "discard");
    match latest.state {
        State::Completed => vec![decide("Apply its changes", "apply"), diff, discard],
        state if !state.is_terminal() => {
            let label = if liveness == Liveness::Exited { "Collect it" } else { "Wait for it" };
            vec![suggest.collect(label, id), diff]
        }
        _ if latest.verification.as_ref().is_some_and(|it| !it.passed) => {
            let output = suggest.offer("See why its check failed", Action::log(id, Stream::Verify));
            vec![output, diff, discard]
        }
        _ => vec![diff, discard],
    }
}

/// Without its record, only the repository of a worktree is known. Any other filter leaves it out.
fn chooses_unrecorded(query: &InboxQuery, worktree: &Workspace) -> bool {
    let repository = worktree.worktree_of.as_ref().map(|it| Here::Repository(it.into()));
    let is_here = query.filter == Filter { here: repository, ..Filter::default() };
    query.scope.is_none() && query.adapter.is_none() && (query.filter.is_empty() || is_here)
}

fn unrecorded_row(id: ExecutionId, worktree: Workspace) -> ChangesRow {
    let git = |label, effect, words: &[&str]| {
        let argv = ["git", "-C", &worktree.path].into_iter().chain(words.iter().copied());
        NextAction::verbatim(label, effect, argv.map(Into::into).collect())
    };
    let next_actions = vec![
        git("See what it holds", Effect::ReadOnly, &["status"]),
        git("Delete it, if all is committed", Effect::External, &["worktree", "remove", "."]),
    ];
    ChangesRow {
        id,
        name: worktree.branch.as_ref().map_or_else(|| id.to_string(), ToString::to_string),
        labels: Vec::new(),
        state: None,
        liveness: Liveness::Unknown,
        changed_count: None,
        verified: false,
        verification: None,
        overlaps: Vec::new(),
        overlaps_complete: false,
        repository: worktree.worktree_of.as_deref().map(repository_path),
        path: worktree.path,
        branch: worktree.branch,
        created_at: None,
        remote: None,
        next_actions,
    }
}
