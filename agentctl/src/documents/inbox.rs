use agentctl_guard::internal::{Inbox, InboxQuery, Item, QueryError, Reason};
use agentctl_journal::internal::{
    Authority, Label, Liveness, Name, Remote, Snapshot, State, Table, Timestamp,
};
use agentctl_journal::{Error as JournalError, ExecutionId};
use schemars::JsonSchema;
use serde::Serialize;

use super::{ChildItem, GuardDocument};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::output::{Effect, NextAction};

/// The result of `inbox`.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Inbox")]
pub struct InboxDocument {
    /// By most urgent reason, then oldest first.
    pub executions: Vec<InboxItem>,
    pub count: usize,
    pub total: usize,
    pub has_more: bool,
    pub next_cursor: Option<String>,
    /// False if some parent's children could not be checked.
    pub complete: bool,
    pub as_of: Timestamp,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct InboxItem {
    pub id: ExecutionId,
    pub name: String,
    pub labels: Vec<Label>,
    pub adapter: Name,
    pub authority: Authority,
    pub state: State,
    pub liveness: Liveness,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub remote: Option<Box<Remote>>,
    /// Whether it has ended and is not acknowledged.
    pub unreconciled: bool,
    pub work_health: Health,
    #[schemars(length(min = 1))]
    pub reasons: Vec<ReasonDocument>,
    #[schemars(length(min = 1))]
    pub next_actions: Vec<NextAction>,
    /// The children that are outstanding now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncollected_children: Option<Vec<ChildItem>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child_exit_guard: Option<GuardDocument>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Reason")]
pub struct ReasonDocument {
    pub code: &'static str,
    pub domain: Domain,
    pub summary: String,
}

#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Domain {
    Collection,
    Work,
    Observation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    ChildCollectionRequired,
    AttentionRequired,
    Orphaned,
    Failed,
    ResultReady,
    ObservationStale,
}

impl InboxDocument {
    pub fn read(context: &Context, query: &InboxQuery) -> Result<Self> {
        let proofs = query.limits.start();
        let document = context.journal.read(proofs.deadline(), |snapshot| {
            let Inbox { items, total, next, complete } =
                query.select(&context.journal, snapshot, &proofs)?;
            let executions = items.into_iter().map(|item| InboxItem::new(context, snapshot, item));
            Ok(executions.collect::<Result<Vec<_>>>().map(|executions| Self {
                count: executions.len(),
                executions,
                total,
                has_more: next.is_some(),
                next_cursor: next.map(|cursor| cursor.to_string()),
                complete,
                as_of: query.now,
            }))
        });
        document.map_err(explain)?.map_err(Error::incomplete)
    }
}

fn explain(error: QueryError) -> Error {
    let in_acknowledgement = matches!(&error, QueryError::Journal(JournalError::Damaged(damage))
        if damage.table() == Some(Table::Acknowledgements));
    let mut error = Error::from(error);
    if in_acknowledgement {
        error.details.diagnostic_code = "inbox_acknowledgement_corrupt".into();
    }
    error
}

impl InboxItem {
    fn new(context: &Context, snapshot: &Snapshot<'_>, item: Item) -> Result<Self> {
        let described: Vec<_> =
            item.reasons.iter().map(|&reason| describe(reason, &item)).collect();
        let mut next_actions: Vec<_> =
            item.reasons.iter().flat_map(|&reason| actions(context, reason, &item)).collect();
        next_actions.dedup_by(|later, earlier| later.argv == earlier.argv);
        let Item { entry, liveness, children, outstanding, .. } = item;
        let execution = entry.execution;
        let children = children.into_iter().map(|child| ChildItem::new(context, child));
        Ok(Self {
            id: execution.id,
            authority: execution.authority(),
            state: execution.state,
            liveness,
            created_at: execution.created_at,
            updated_at: execution.updated_at,
            unreconciled: execution.state.is_terminal() && entry.acknowledgement.is_none(),
            work_health: described.first().map_or(Health::ResultReady, |(_, health)| *health),
            reasons: described.into_iter().map(|(reason, _)| reason).collect(),
            next_actions,
            uncollected_children: (outstanding > 0).then(|| children.collect()),
            // The item must show even if its successor's record is the damage.
            child_exit_guard: match GuardDocument::read(snapshot, &execution) {
                Err(_) if item.check_error.is_some() => None,
                guard => guard?,
            },
            name: execution.name,
            labels: execution.labels,
            adapter: execution.adapter,
            remote: execution.remote,
        })
    }
}

fn describe(reason: Reason, item: &Item) -> (ReasonDocument, Health) {
    use Domain::{Collection, Observation, Work};
    let (code, domain, health, summary) = match reason {
        Reason::ChildrenQueryIncomplete => {
            let cause = item.check_error.as_deref().unwrap_or_default();
            let summary = format!("its children could not be checked: {cause}");
            ("children_query_incomplete", Collection, Health::ChildCollectionRequired, summary)
        }
        Reason::UncollectedChildren => {
            let summary =
                format!("it ended without collecting {} of its children", item.outstanding);
            ("uncollected_children", Collection, Health::ChildCollectionRequired, summary)
        }
        Reason::AttentionRequired => {
            let request = item.entry.execution.attention.as_deref().unwrap_or_default();
            let summary = format!("it needs attention: {request}");
            ("attention_required", Work, Health::AttentionRequired, summary)
        }
        Reason::OwnerLost => {
            ("owner_lost", Work, Health::Orphaned, "its owner is gone, with no outcome".into())
        }
        Reason::ExecutionFailed => ("execution_failed", Work, Health::Failed, "it failed".into()),
        Reason::ExecutionOrphaned => {
            ("execution_orphaned", Work, Health::Orphaned, "it lost its owner".into())
        }
        Reason::ResultUnreconciled => {
            let summary = "nobody has collected its result".into();
            ("result_unreconciled", Collection, Health::ResultReady, summary)
        }
        Reason::RunningObservationStale => {
            let summary = "nothing has shown lately that it is alive".into();
            ("running_observation_stale", Observation, Health::ObservationStale, summary)
        }
    };
    (ReasonDocument { code, domain, summary }, health)
}

fn actions(context: &Context, reason: Reason, item: &Item) -> Vec<NextAction> {
    let id = item.entry.execution.id;
    match (reason, &item.children[..]) {
        (Reason::ChildrenQueryIncomplete, _) => vec![context.list_children(id)],
        (Reason::UncollectedChildren, [only]) => {
            vec![context.collect("Collect its child", only.id)]
        }
        (Reason::UncollectedChildren, _) => {
            let all = ["await", "--children", "--execution", &id.to_string()];
            vec![context.suggest("Collect its children", Effect::LocalOperationalWrite, all)]
        }
        (Reason::AttentionRequired, _) => {
            vec![context.look("See what it needs", ["status", &id.to_string()]), context.cancel(id)]
        }
        (Reason::RunningObservationStale, _) => {
            vec![context.collect("Wait for it", id), context.cancel(id)]
        }
        _ => vec![context.collect("Collect it", id)],
    }
}
