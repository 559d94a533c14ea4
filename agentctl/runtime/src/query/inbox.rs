use agentctl_guard::internal::QueryError;
use agentctl_guard::{Error as GuardError, Inbox, InboxItem, InboxQuery, Reason};
use agentctl_journal::Error as JournalError;
use agentctl_journal::internal::{Authority, Execution, Liveness, Stream, Table, Timestamp};

use super::{Changes, changes, child_item, interrupted, trouble};
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::documents::suggest::Suggest;
use crate::documents::{
    Action, Awaited, Domain, GuardDocument, Health, InboxDocument, InboxRow, MessageDocument, Mode,
    NextAction, ReasonDocument, ResumeOffer, WaitFlags, Warning, is_command_adapter, repository_of,
    shortfall_warnings,
};

const MAX_LISTED_INTERRUPTED: usize = 200;

pub fn inbox(call: &Call, query: &InboxQuery) -> Result<InboxDocument> {
    let inbox = agentctl_guard::inbox(call.journal(), query);
    let Inbox { items, total, next, complete, .. } = inbox.map_err(|error| explain(call, error))?;
    let changes = changes(call, query)?;
    let mut interrupted =
        interrupted::interrupted(call, |snapshot, it| Ok(query.matches(snapshot, &it.execution)?))?;
    let interrupted_total = interrupted.rows.len();
    interrupted.rows.truncate(MAX_LISTED_INTERRUPTED);
    Ok(InboxDocument {
        count: items.len(),
        executions: items.into_iter().map(|item| row(call, item, query.now)).collect(),
        total,
        has_more: next.is_some(),
        next_cursor: next.map(|cursor| cursor.to_string()),
        complete: complete && changes.check_error.is_none(),
        warnings: warnings(complete, &changes),
        changes_total: changes.total,
        changes: changes.rows,
        interrupted: interrupted.rows,
        interrupted_total,
        resume: interrupted.offer.actions(call.suggest()),
        as_of: query.now,
        host_local: true,
        stale_after_seconds: query.stale_after.as_secs_f64(),
    })
}

fn warnings(are_children_checked: bool, changes: &Changes) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if !are_children_checked {
        let message =
            "the children of some parent could not be checked, so work may be missing here";
        warnings.push(Warning::new("children_query_incomplete", message));
    }
    if let Some(cause) = &changes.check_error {
        let message = format!(
            "not every worktree could be checked, so changes may be missing here: {cause}. \
             `agentctl data inventory` lists the worktrees"
        );
        warnings.push(Warning::new("changes_query_incomplete", message));
    }
    if changes.total > changes.rows.len() {
        let message = format!(
            "only {} of the {} worktrees with changes are listed. Choose among them with --label \
             or --here, or apply or discard some",
            changes.rows.len(),
            changes.total
        );
        warnings.push(Warning::new("changes_not_all_listed", message));
    }
    warnings
}

/// Damage to an acknowledgement has a diagnostic code of its own in the inbox.
fn explain(call: &Call, error: GuardError) -> Error {
    let in_acknowledgement = matches!(&error,
        GuardError::Incomplete(QueryError::Journal(JournalError::Damaged(damage)))
        if damage.table() == Some(Table::Acknowledgements));
    if !in_acknowledgement {
        return error.into();
    }
    let mut problem = call.explain(&error.into());
    problem.details.diagnostic_code = "inbox_acknowledgement_corrupt".into();
    problem.into()
}

fn row(call: &Call, item: InboxItem, now: Timestamp) -> InboxRow {
    let runs_on = trouble::runs_on(call, &item.entry.execution, item.liveness);
    let described: Vec<_> =
        item.reasons.iter().map(|&it| describe(call, it, &item, runs_on)).collect();
    let mut next_actions: Vec<_> = item
        .reasons
        .iter()
        .flat_map(|&reason| actions(call.suggest(), reason, &item, runs_on))
        .collect();
    next_actions.dedup_by(|later, earlier| later.argv == earlier.argv);
    let interrupted = interrupted::described(call, &item.entry.execution, item.liveness);
    let resume = ResumeOffer::of(interrupted.as_ref().map(|why| (item.id(), why)));
    next_actions.extend(resume.actions(call.suggest()));
    let InboxItem { entry, liveness, children, outstanding, auto_continue, .. } = item;
    let execution = entry.execution;
    let children = children.into_iter().map(|child| child_item(call, child));
    InboxRow {
        id: execution.id,
        authority: execution.authority(),
        settings: execution.settings(),
        repository: repository_of(&execution),
        recovered_by: trouble::recovered_by(call, &execution),
        outage: trouble::outage(call, &execution),
        interrupted,
        last_activity: call.journal().side_files().last_activity(&execution),
        warnings: shortfall_warnings(&execution),
        mode: match execution.authority() {
            Authority::Native => Mode::Direct,
            Authority::Multica => Mode::Multica,
        },
        state: execution.state,
        waiting_for: execution.waiting_for(),
        retry_at: execution.retry_at,
        liveness,
        tool_health: liveness,
        observation_age_seconds: now.since(observed_at(&execution, liveness, now)).as_secs_f64(),
        created_at: execution.created_at,
        updated_at: execution.updated_at,
        unreconciled: execution.state.is_terminal() && entry.acknowledgement.is_none(),
        work_health: described.first().map_or(Health::ResultReady, |(_, health)| *health),
        reasons: described.into_iter().map(|(reason, _)| reason).collect(),
        next_actions,
        uncollected_children: (outstanding > 0).then(|| children.collect()),
        child_exit_guard: GuardDocument::new(&execution, auto_continue),
        messages: MessageDocument::all_of(&execution),
        verification: execution.verification,
        requests: execution.requests,
        name: execution.name,
        labels: execution.labels,
        adapter: execution.adapter,
        remote: execution.remote,
        service: execution.service,
        adopted: execution.adopted,
    }
}

/// When its state was last seen at first hand.
fn observed_at(execution: &Execution, liveness: Liveness, now: Timestamp) -> Timestamp {
    match &execution.remote {
        Some(remote) => remote.observed_at.unwrap_or(execution.created_at),
        None if execution.state.is_terminal() || liveness == Liveness::Unknown => {
            execution.updated_at
        }
        None => now,
    }
}

fn describe(
    call: &Call,
    reason: Reason,
    item: &InboxItem,
    runs_on: bool,
) -> (ReasonDocument, Health) {
    use Domain::{Collection, Observation, Work};
    let (domain, health, summary) = match reason {
        Reason::ChildrenQueryIncomplete => {
            let cause = item.check_error.as_deref().unwrap_or_default();
            let summary = format!("its children could not be checked: {cause}");
            (Collection, Health::ChildCollectionRequired, summary)
        }
        Reason::UncollectedChildren => {
            let summary =
                format!("it ended without collecting {} of its children", item.outstanding);
            (Collection, Health::ChildCollectionRequired, summary)
        }
        Reason::AttentionRequired => {
            let request = item.entry.execution.attention.as_deref().unwrap_or_default();
            let summary = format!("it needs attention: {request}");
            (Work, Health::AttentionRequired, summary)
        }
        Reason::OutcomeUncommitted => {
            let summary = item.uncommitted.iter().map(ToString::to_string).collect();
            (Work, Health::AttentionRequired, summary)
        }
        Reason::OwnerLost if runs_on => (Work, Health::Orphaned, trouble::RUNS_ON.into()),
        Reason::OwnerLost => (Work, Health::Orphaned, "its owner is gone, with no outcome".into()),
        Reason::ExecutionFailed => (Work, Health::Failed, "it failed".into()),
        Reason::ExecutionOrphaned => (Work, Health::Orphaned, "it lost its owner".into()),
        Reason::RunningObservationStale => {
            let summary = "nothing has shown lately that it is alive".into();
            (Observation, Health::ObservationStale, summary)
        }
        Reason::RunningWithoutProgress => {
            let last = call.journal().side_files().last_activity(&item.entry.execution);
            let summary = if last.is_some_and(|last| last.retrying) {
                "it makes no progress: its CLI is retrying a request to its model"
            } else {
                "it is alive, but has printed nothing for longer than --stale-after"
            };
            (Observation, Health::ObservationStale, summary.into())
        }
        Reason::PausedByUsageLimit => {
            let until = item.entry.execution.retry_at.map(|at| format!(" until {at:.0}"));
            let summary = format!("waits for a usage limit{}", until.unwrap_or_default());
            (Work, Health::Paused, summary)
        }
        _ => (Collection, Health::ResultReady, "nobody has collected its result".into()),
    };
    (ReasonDocument { code: reason, domain, summary }, health)
}

fn actions(suggest: &Suggest, reason: Reason, item: &InboxItem, runs_on: bool) -> Vec<NextAction> {
    let id = item.entry.execution.id;
    match (reason, &item.children[..]) {
        (Reason::ChildrenQueryIncomplete, _) => vec![suggest.list_children(id)],
        (Reason::UncollectedChildren, [only]) => {
            vec![suggest.collect("Collect its child", only.id)]
        }
        (Reason::UncollectedChildren, _) => {
            let all = Awaited::Children { caller: vec!["--execution".into(), id.to_string()] };
            vec![suggest.offer("Collect its children", Action::Await(all, WaitFlags::default()))]
        }
        (Reason::AttentionRequired, _) => {
            let status = suggest.read("See what it needs", ["status", &id.to_string()]);
            let answers = suggest.answers(id, &item.entry.execution.requests);
            [vec![status], answers, vec![suggest.cancel(id)]].concat()
        }
        (Reason::OwnerLost, _) if runs_on => vec![suggest.stop_and_collect(id)],
        (Reason::RunningObservationStale, _) => {
            vec![suggest.collect("Wait for it", id), suggest.cancel(id)]
        }
        (Reason::PausedByUsageLimit, _) => {
            vec![suggest.collect("Wait for it", id), suggest.go_now(id)]
        }
        (Reason::RunningWithoutProgress, _) => {
            let is_agent = !is_command_adapter(&item.entry.execution.adapter);
            let log = Action::log(id, if is_agent { Stream::Activity } else { Stream::Stdout });
            vec![suggest.offer("See what it last did", log), suggest.cancel(id)]
        }
        _ => vec![suggest.collect("Collect it", id)],
    }
}
