use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    EventId, EventKind, HostId, Label, Name, Owed, QueuedNotification, State, SubscriptionId,
    Timestamp,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::SCHEMA_VERSION;

/// What a subscription's destination receives, as one line. It holds nothing that the work was
/// given or said. Only `notify.command` gets the work's name, which may be its command line.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Notification {
    schema_version: u32,
    /// The same whenever this event is sent to this subscription.
    dedupe_key: String,
    /// The same whenever this event is sent, to any subscription.
    event_dedupe_key: EventId,
    subscription_id: SubscriptionId,
    event_id: EventId,
    kind: EventKind,
    /// The execution's state after the event.
    state: State,
    /// Whether the work has ended, and no automatic or resumed turn follows.
    r#final: bool,
    /// Only for `notify.command`.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// Only for `notify.command`.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<NotifyReason>,
    at: Timestamp,
    execution_id: ExecutionId,
    origin_host_id: HostId,
    parent_execution_id: Option<ExecutionId>,
    adapter: Name,
    labels: Vec<Label>,
    /// Collects the result. A notification does not.
    collect_argv: Vec<String>,
}

/// Why `notify.command` is told.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum NotifyReason {
    /// The work needs attention.
    Attention,
    /// A usage limit has paused the work, and perhaps other work with it.
    UsageLimit,
    /// The work has ended, and nobody is going to collect it.
    Ended,
}

impl Notification {
    /// One line for a person. It begins with a fixed word, so no program takes it for an option.
    pub(crate) fn message(&self) -> String {
        let news = match self.reason {
            Some(NotifyReason::Attention) => "needs attention",
            Some(NotifyReason::UsageLimit) => "paused by a usage limit",
            Some(NotifyReason::Ended) | None => self.state.as_str(),
        };
        let name = self.name.as_deref().unwrap_or_default().replace(char::is_control, " ");
        format!("{news}: {name}")
    }

    pub(crate) fn new(owed: &Owed, host: HostId, collect_argv: Vec<String>) -> Self {
        let Owed { subscription, event, execution, .. } = owed;
        let event_id = EventId::of(execution.id, event.sequence);
        let reason = match event.kind {
            EventKind::Attention => NotifyReason::Attention,
            EventKind::Paused => NotifyReason::UsageLimit,
            _ => NotifyReason::Ended,
        };
        Self {
            schema_version: SCHEMA_VERSION,
            dedupe_key: format!("{}/{event_id}", subscription.id),
            event_dedupe_key: event_id,
            subscription_id: subscription.id,
            event_id,
            kind: event.kind,
            state: event.state,
            r#final: event.kind == EventKind::Terminal && execution.follow_up().is_none(),
            name: subscription.configured.then(|| execution.name.clone()),
            reason: subscription.configured.then_some(reason),
            at: event.at,
            execution_id: execution.id,
            origin_host_id: host,
            parent_execution_id: execution.parent,
            adapter: execution.adapter.clone(),
            labels: execution.labels.clone(),
            collect_argv,
        }
    }
}

/// A notification that is queued and has not arrived.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Undelivered {
    pub subscription_id: SubscriptionId,
    pub execution_id: ExecutionId,
    pub event_id: EventId,
    /// How many attempts have failed.
    pub attempts: u32,
    pub last_error: Option<String>,
}

impl From<QueuedNotification> for Undelivered {
    fn from(delivery: QueuedNotification) -> Self {
        let QueuedNotification { execution_id, sequence, subscription_id, attempts, last_error } =
            delivery;
        let event_id = EventId::of(execution_id, sequence);
        Self { subscription_id, execution_id, event_id, attempts, last_error }
    }
}

impl Undelivered {
    pub fn row(&self) -> [String; 3] {
        let error = self.last_error.clone().unwrap_or_else(|| "on its way".into());
        [self.subscription_id.to_string(), format!("{} failed", self.attempts), error]
    }
}
