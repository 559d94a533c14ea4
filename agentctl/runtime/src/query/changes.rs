//! The inbox's list of pending changes, each with its next steps.

use agentctl_guard::InboxQuery;
use agentctl_guard::internal::{MAX_LISTED_CHANGES, PendingChange};
use agentctl_journal::internal::{Execution, Liveness, State, Stream, WorktreeTurns};

use crate::call::Call;
use crate::call::error::Result;
use crate::documents::suggest::Suggest;
use crate::documents::{Action, ChangesRow, NextAction, Overlap, repository_of};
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
        // A stand-in belongs to nobody, and has nothing but its repository for a filter to match.
        if query.scope.is_none()
            && query.adapter.is_none()
            && let Some(work) = workspace::stand_in(call, id).filter(|it| query.filter.matches(it))
        {
            total += 1;
            rows.push(unrecorded_row(call.suggest(), work));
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
        changed_count: worktree.known_changed_count(),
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
    let apply = suggest.offer("Apply its changes", Action::Apply { id, force: false });
    let diff = suggest.offer("See its changes", Action::log(id, Stream::Diff));
    let discard = suggest.offer("Discard its changes", Action::Discard(id));
    match latest.state {
        State::Completed => vec![apply, diff, discard],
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

fn unrecorded_row(suggest: &Suggest, stand_in: Execution) -> ChangesRow {
    let change = PendingChange {
        turns: WorktreeTurns { earlier: Vec::new(), latest: stand_in },
        liveness: Liveness::Exited,
        overlaps: Vec::new(),
        overlaps_complete: false,
    };
    let mut row = ChangesRow { state: None, created_at: None, ..row(suggest, change) };
    // Nothing is known of it, so a look comes first.
    row.next_actions.sort_by_key(|next| next.mutates);
    row
}
