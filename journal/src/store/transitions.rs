//! The steps of an execution's life. Each keeps every index in step with the record.

use super::{MAX_RECORD_BYTES, Transaction, encode};
use crate::Error;
use crate::record::{
    Acknowledgement, AcknowledgementSource, Attempt, AttemptFailure, Availability, ByTime, Content,
    ContentSource, Event, EventKind, Execution, Failure, FailureCode, KeyedRequest, LeftRunning,
    MAX_ANSWER_BYTES, MAX_ATTEMPT_BYTES, MAX_DETAIL_BYTES, MAX_LEFT_RUNNING, MAX_SUMMARY_BYTES,
    Member, Notice, OpenWork, Outcome, QueuedNotification, ScopeCount, Shortfalls, State,
    Subscription, SubscriptionLink, Usage, cut_at_character,
};
use crate::record::{AgentRequest, MAX_REQUEST_BYTES, MAX_REQUESTS, attention_for};
use crate::value::{Digest, ExecutionId, Scope, SessionIdentity, Table, Timestamp};

/// Room for what a record may gain after admission, apart from listed children: times, a session, a
/// fully escaped attention message and a diagnostic. Reserving it ensures that the terminal record
/// fits.
const GROWTH_BYTES: usize = 64 << 10;
const _: () = assert!(MAX_ANSWER_BYTES <= MAX_RECORD_BYTES && 6 * MAX_DETAIL_BYTES < GROWTH_BYTES);

/// How some work ended, as its owner saw it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ending {
    /// `None` if the work completed.
    pub failure: Option<Failure>,
    pub answer: Option<Answer>,
    pub native_exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub usage: Option<Usage>,
    pub notices: Vec<Notice>,
    pub shortfalls: Shortfalls,
    pub left_running: Vec<LeftRunning>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    pub bytes: Vec<u8>,
    /// Whether `bytes` has already been cut short.
    pub truncated: bool,
    pub source: ContentSource,
}

impl Answer {
    pub fn new(bytes: impl Into<Vec<u8>>, source: ContentSource) -> Self {
        Self { bytes: bytes.into(), truncated: false, source }
    }
}

impl Ending {
    pub fn failed(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }

    /// What is stored of it: the outcome, and at most `room` bytes of the answer.
    pub(super) fn outcome(&self, execution: &Execution, room: usize) -> (Outcome, &[u8]) {
        let answer = if execution.omit_result { None } else { self.answer.as_ref() };
        let kept = answer.map_or(&[][..], |whole| cut_at_character(&whole.bytes, room));
        let outcome = Outcome {
            execution_id: execution.id,
            state: self.state(),
            availability: match answer {
                Some(_) => Availability::Stored,
                None if execution.omit_result => Availability::OmittedByPolicy,
                None => Availability::UnavailableAtSource,
            },
            native_exit_code: self.native_exit_code,
            signal: self.signal,
            content: answer.map(|whole| Content {
                bytes: kept.len(),
                sha256: Digest::of(kept),
                truncated: whole.truncated || kept.len() < whole.bytes.len(),
                source: whole.source,
            }),
            failure: self.failure.as_ref().map(|failure| Failure {
                message: truncate_detail(&failure.message),
                stderr_tail: failure.stderr_tail.as_deref().map(end_of_detail),
                ..*failure
            }),
            usage: self.usage,
            notices: self.notices.clone(),
            left_running: self.left_running.iter().take(MAX_LEFT_RUNNING).cloned().collect(),
        };
        (outcome, kept)
    }

    /// What is kept of it if it is one of several attempts.
    pub fn attempt(
        &self,
        started_at: Timestamp,
        ended_at: Timestamp,
        stdout_offset: u64,
    ) -> Attempt {
        let failure = self.failure.as_ref().map(|failure| AttemptFailure {
            code: failure.code,
            message: failure.message[..failure.message.floor_char_boundary(MAX_SUMMARY_BYTES)]
                .into(),
            cause: failure.cause,
            resets_at: failure.resets_at,
        });
        let Self { native_exit_code, usage, .. } = *self;
        Attempt { started_at, ended_at, failure, native_exit_code, usage, stdout_offset }
    }

    pub fn state(&self) -> State {
        match self.failure.as_ref().map(|failure| failure.code) {
            None => State::Completed,
            Some(FailureCode::Cancelled) => State::Cancelled,
            Some(FailureCode::OwnerLost) => State::Orphaned,
            Some(_) => State::Failed,
        }
    }
}

impl Execution {
    /// Refuses a request whose record could outgrow the limit later.
    pub fn check_admissible(&self) -> Result<(), Error> {
        let mut growth = GROWTH_BYTES;
        if self.further_attempts() > 0 {
            growth += (self.further_attempts() + 1) * MAX_ATTEMPT_BYTES;
        }
        if self.recipe.is_some() {
            growth += crate::record::MAX_CONTROLS_BYTES;
        }
        if self.settings().ask {
            // A request is escaped already, so JSON at most doubles it.
            growth += MAX_REQUESTS * 2 * MAX_REQUEST_BYTES;
        }
        // The evidence repeats the check's command, of which every byte may be escaped.
        growth += self.check().map_or(0, |check| 6 * check.command.len());
        let bytes = encode(&Self { revision: 1, events: 1, ..self.clone() })?.len() + growth;
        if bytes > MAX_RECORD_BYTES { Err(Error::TooLarge(bytes)) } else { Ok(()) }
    }
}

impl Transaction<'_> {
    /// Records a new execution. The caller has shown that its ID and request key are free.
    pub fn insert(&mut self, execution: &mut Execution) -> Result<(), Error> {
        let Execution { id, scope, created_at, .. } = *execution;
        self.inherit_subscriptions(execution)?;
        self.update(execution, Some(EventKind::Created), created_at)?;
        self.put(&ByTime::from(&*execution))?;
        if let Some(request) = KeyedRequest::of(execution) {
            self.put(&request)?;
        }
        self.join_scope(scope, id)
    }

    pub(crate) fn join_scope(&mut self, scope: Scope, id: ExecutionId) -> Result<(), Error> {
        if scope != Scope::Unattributed {
            let before = match self.get::<ScopeCount>(&scope.key())? {
                Some(count) => count.members,
                // If the scope's rows were lost, counting from zero would hide that.
                None => self.check_count(Table::Scopes).map(|()| 0)?,
            };
            self.put(&ScopeCount { scope, members: before.saturating_add(1) })?;
            self.put(&Member { scope, execution_id: id })?;
        }
        Ok(())
    }

    pub(crate) fn leave_scope(&mut self, scope: Scope, id: ExecutionId) -> Result<(), Error> {
        self.remove(Table::Members, &scope.key_with(id))?;
        match self.require::<ScopeCount>(&scope.key(), scope)?.members - 1 {
            0 => self.remove(Table::Scopes, &scope.key()).map(drop),
            members => self.put(&ScopeCount { scope, members }),
        }
    }

    /// Makes open work the child of `heir`, which has not been reminded of it yet. Work that has a
    /// parent keeps that too, and stays in its scope.
    pub fn reassign(
        &mut self,
        execution: &mut Execution,
        heir: &SessionIdentity,
    ) -> Result<(), Error> {
        let Execution { id, scope, updated_at, .. } = *execution;
        self.remove(Table::HookClaims, &id.key())?;
        execution.caller = Some(heir.clone());
        if execution.parent.is_some() {
            self.update(execution, None, updated_at)?;
            return self.mark_host_of(execution);
        }
        self.leave_scope(scope, id)?;
        self.remove(Table::Open, &scope.key_with(id))?;
        execution.scope = heir.scope();
        self.update(execution, None, updated_at)?;
        self.put(&OpenWork::from(&*execution))?;
        if let Some(request) = KeyedRequest::of(execution) {
            self.put(&request)?;
        }
        self.join_scope(heir.scope(), id)
    }

    /// Sets [`Execution::hosts_sessions`] above `child`, if that has both a parent and a session.
    pub fn mark_host_of(&mut self, child: &Execution) -> Result<(), Error> {
        let (Scope::Execution(host), Some(_)) = (child.scope, &child.caller) else { return Ok(()) };
        let mut host = self.execution(host)?;
        if std::mem::replace(&mut host.hosts_sessions, true) {
            return Ok(());
        }
        let unchanged = host.updated_at;
        self.update(&mut host, None, unchanged)
    }

    /// Stores a changed record and its event, and queues the event's notifications.
    pub fn update(
        &mut self,
        execution: &mut Execution,
        event: Option<EventKind>,
        now: Timestamp,
    ) -> Result<(), Error> {
        execution.revision = execution.revision.saturating_add(1);
        execution.updated_at = now;
        if let Some(kind) = event {
            self.append_event(execution, kind, now)?;
            // No event follows the acknowledgement, so the work is still open.
            self.replace(&OpenWork::from(&*execution))?;
        }
        self.put(execution)
    }

    /// Stores a changed record in `state`, without adding an event.
    pub fn set_state(
        &mut self,
        execution: &mut Execution,
        state: State,
        now: Timestamp,
    ) -> Result<(), Error> {
        execution.state = state;
        self.replace(&OpenWork::from(&*execution))?;
        self.update(execution, None, now)
    }

    /// Numbers and stores an event. The caller stores the record, which counts it.
    pub fn append_event(
        &mut self,
        execution: &mut Execution,
        kind: EventKind,
        at: Timestamp,
    ) -> Result<(), Error> {
        execution.events = execution.events.saturating_add(1);
        let Execution { id: execution_id, events: sequence, state, .. } = *execution;
        self.put(&Event { execution_id, sequence, kind, state, at })?;
        let subscriptions = match self.subscriptions(execution) {
            // Failing here would lose the outcome too. A damaged subscription covers no child.
            Err(Error::Damaged(_)) => Vec::new(),
            other => other?,
        };
        for subscription in subscriptions.iter().filter(|wanted| wanted.wants(kind, at)) {
            self.queue_notification(subscription, sequence)?;
        }
        Ok(())
    }

    /// Makes an execution terminal and stores its outcome, cutting whatever would not fit.
    pub fn finish(
        &mut self,
        execution: &mut Execution,
        ending: &Ending,
        now: Timestamp,
    ) -> Result<(), Error> {
        let (outcome, answer) = ending.outcome(execution, MAX_ANSWER_BYTES);
        if !answer.is_empty() {
            self.put_body(Table::Answers, &execution.id.key(), answer)?;
        }
        self.put(&outcome)?;
        execution.state = ending.state();
        execution.terminal_at = Some(now);
        execution.phase = None;
        execution.attention = None;
        execution.retry_at = None;
        execution.remote_queue = None;
        execution.close_controls();
        let mut shortfalls = ending.shortfalls.clone();
        let requests = std::mem::take(&mut execution.requests);
        // An owner reports these itself, and knows better than its record which were answered.
        if execution.state == State::Orphaned && shortfalls.unanswered.is_empty() {
            let kept = requests.iter().map(AgentRequest::reminder);
            shortfalls.unanswered = match execution.omit_result {
                true => kept.map(|_| "a request".into()).collect(),
                false => kept.collect(),
            };
        }
        execution.shortfalls = shortfalls.stored();
        // A journal that is still in format 1 has only work for which no order was kept.
        execution.interrupted = match &ending.failure {
            Some(failure) if self.format_version() > 1 => execution.interrupted_at_end(failure),
            _ => None,
        };
        self.update(execution, Some(EventKind::Terminal), now)
    }

    /// Enters `attention` with a message or with requests, or leaves it with neither. Each new
    /// request is an event, and one that is answered while others wait is none.
    pub fn set_attention(
        &mut self,
        execution: &mut Execution,
        message: Option<&str>,
        requests: &[AgentRequest],
        now: Timestamp,
    ) -> Result<(), Error> {
        let message = attention_for(requests).or(message.map(truncate_detail));
        if execution.attention == message && execution.requests == requests {
            return Ok(());
        }
        let is_news =
            requests.is_empty() || requests.iter().any(|it| !execution.requests.contains(it));
        execution.requests = requests.into();
        let (state, event) = match message {
            Some(_) => (State::Attention, EventKind::Attention),
            None => (State::Running, EventKind::Resumed),
        };
        execution.state = state;
        execution.attention = message;
        self.update(execution, is_news.then_some(event), now)
    }

    /// Marks a terminal execution as collected. Returns false if it already was.
    pub fn acknowledge(
        &mut self,
        execution: &Execution,
        source: AcknowledgementSource,
        now: Timestamp,
    ) -> Result<bool, Error> {
        if !execution.state.is_terminal() {
            return Err(Error::Invalid(format!("{} has not ended", execution.id)));
        }
        if self.acknowledgement(execution)?.is_some() {
            return Ok(false);
        }
        self.put(&Acknowledgement { execution_id: execution.id, source, acknowledged_at: now })?;
        self.remove(Table::Open, &execution.scope.key_with(execution.id))?;
        Ok(true)
    }

    /// Adds a subscription. If its event has already happened, a notification is queued at once.
    pub fn subscribe(
        &mut self,
        execution: &mut Execution,
        subscription: &Subscription,
    ) -> Result<(), Error> {
        self.put(subscription)?;
        if !subscription.inherited {
            self.put(&SubscriptionLink { id: subscription.id, execution_id: execution.id })?;
        }
        execution.subscriptions = execution.subscriptions.saturating_add(1);
        self.put(execution)?;
        let kind = match execution.state {
            State::Attention => EventKind::Attention,
            state if state.is_terminal() => EventKind::Terminal,
            _ => return Ok(()),
        };
        let events = self.list::<Event>(&execution.id.key())?;
        match events.iter().rfind(|event| event.kind == kind) {
            Some(event) if subscription.kinds.contains(&kind) => {
                self.queue_notification(subscription, event.sequence)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn queue_notification(
        &mut self,
        to: &Subscription,
        sequence: u32,
    ) -> Result<(), Error> {
        let Subscription { id: subscription_id, execution_id, .. } = *to;
        self.put(&QueuedNotification {
            execution_id,
            sequence,
            subscription_id,
            attempts: 0,
            last_error: None,
        })
    }

    /// As `put`, but overwrites a damaged open-work row, since failing could lose an outcome.
    fn replace(&mut self, row: &OpenWork) -> Result<(), Error> {
        match self.put(row) {
            Err(Error::Damaged(_)) => {
                self.put_body(Table::Open, &row.scope.key_with(row.execution_id), &encode(row)?)
            }
            result => result,
        }
    }
}

fn truncate_detail(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_DETAIL_BYTES)].to_owned()
}

/// Bytes that were not UTF-8 have grown by now, so a tail that was read within the limit can exceed it.
fn end_of_detail(text: &str) -> String {
    text[text.ceil_char_boundary(text.len().saturating_sub(MAX_DETAIL_BYTES))..].to_owned()
}
