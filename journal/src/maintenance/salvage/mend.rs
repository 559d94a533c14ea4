//! Completes the rows of one execution, and indexes it.

use super::gather::Evidence;
use super::{Job, Repair, RepairKind};
use crate::Error;
use crate::record::*;
use crate::value::{Digest, ExecutionId, Scope, Table};

impl Job<'_, '_> {
    pub(super) fn mend(&mut self, id: ExecutionId, evidence: &Evidence) -> Result<(), Error> {
        let recorded = self.target.execution(id)?;
        let mut execution = recorded.clone();
        let collected = self.was_collected(&execution, evidence)?;
        self.mend_outcome(&mut execution)?;
        let renumbered = self.mend_events(&mut execution)?;
        self.mend_subscriptions(&mut execution, renumbered)?;
        if !(collected && execution.state.is_terminal()) {
            let dropped = self.target.remove(Table::Acknowledgements, &id.key())?;
            if dropped || (execution.state.is_terminal() && !evidence.open.contains_key(&id)) {
                self.repaired(id, RepairKind::Reopened);
            }
            self.target.put(&OpenWork::from(&execution))?;
        }
        if let Some(request) = KeyedRequest::of(&execution)
            && !self.claim_key(&request)?
        {
            execution.request_key = None;
            self.repaired(id, RepairKind::RequestKeyLost);
        }
        self.target.put(&ByTime::from(&execution))?;
        self.target.join_scope(execution.scope, id)?;
        if execution == recorded { Ok(()) } else { self.target.put(&execution) }
    }

    /// An acknowledgement counts only if nothing contradicts it. One from a loose page that is
    /// older than the record is of an earlier execution with the same ID.
    fn was_collected(&self, execution: &Execution, evidence: &Evidence) -> Result<bool, Error> {
        let id = execution.id;
        let Some(found) = self.target.get::<Acknowledgement>(&id.key())? else { return Ok(false) };
        let placeholder = Repair { execution_id: id, kind: RepairKind::RecordLost };
        let stale = evidence.clues.contains_key(&id)
            && found.acknowledged_at < execution.created_at
            && !self.report.repairs.contains(&placeholder);
        Ok(!stale && !evidence.open.contains_key(&id))
    }

    fn mend_outcome(&mut self, execution: &mut Execution) -> Result<(), Error> {
        let id = execution.id;
        let found = self.target.get::<Outcome>(&id.key())?;
        let answer = self.target.body(Table::Answers, &id.key())?.unwrap_or_default();
        let mut outcome = match &found {
            Some(outcome) => outcome.clone(),
            None if execution.state.is_terminal() => rebuilt_outcome(execution, &answer),
            None => return self.remove_rows(Table::Answers, id),
        };
        let describes = |c: &Content| (c.bytes, c.sha256) == (answer.len(), Digest::of(&answer));
        // Without an outcome, an empty answer cannot be told from a lost one.
        let answered = outcome.content.as_ref().is_some_and(describes)
            && (found.is_some() || !answer.is_empty());
        if !answered || answer.is_empty() {
            self.remove_rows(Table::Answers, id)?;
        }
        if !answered && outcome.content.is_some() {
            // If it stayed completed, it would look like work that gave an empty answer.
            if outcome.state == State::Completed {
                let message = "it completed, but its answer was lost when the journal was damaged";
                outcome.state = State::Failed;
                outcome.failure = Some(Failure::new(FailureCode::ResultExtractionFailed, message));
            }
            outcome.availability = Availability::UnavailableAtSource;
            outcome.content = None;
            self.repaired(id, RepairKind::OutcomeLost);
        } else if found.is_none() || outcome.state != execution.state {
            self.repaired(id, RepairKind::OutcomeRebuilt);
        }
        if outcome.state != execution.state {
            execution.state = outcome.state;
            execution.attention = None;
            execution.requests.clear();
            execution.terminal_at.get_or_insert(self.now);
        }
        if found.as_ref() == Some(&outcome) { Ok(()) } else { self.target.put(&outcome) }
    }

    /// Closes the gaps, and restores the first and last event from the record. Returns the events
    /// if their numbers may have changed.
    fn mend_events(&mut self, execution: &mut Execution) -> Result<Option<Vec<Event>>, Error> {
        let Execution { id: execution_id, state, created_at, terminal_at, .. } = *execution;
        let found: Vec<Event> = self.target.list(&execution_id.key())?;
        let event = |kind, state, at| Event { execution_id, sequence: 0, kind, state, at };
        let mut events: Vec<_> =
            found.iter().filter(|e| e.kind != EventKind::Terminal).cloned().collect();
        if events.first().is_none_or(|first| first.kind != EventKind::Created) {
            events.insert(0, event(EventKind::Created, State::Starting, created_at));
        }
        let ended = found.iter().rfind(|e| e.kind == EventKind::Terminal).map(|e| e.at);
        events.extend(terminal_at.map(|at| event(EventKind::Terminal, state, ended.unwrap_or(at))));
        events.iter_mut().zip(1..).for_each(|(event, sequence)| event.sequence = sequence);
        let recorded = std::mem::replace(&mut execution.events, events.len() as u32);
        if recorded as usize > found.len() || events.len() > found.len() {
            self.repaired(execution_id, RepairKind::EventsLost);
        }
        if events == found {
            return Ok(None);
        }
        self.remove_rows(Table::Events, execution_id)?;
        events.iter().try_for_each(|event| self.target.put(event))?;
        Ok(Some(events))
    }

    fn mend_subscriptions(
        &mut self,
        execution: &mut Execution,
        renumbered: Option<Vec<Event>>,
    ) -> Result<(), Error> {
        let execution_id = execution.id;
        let mut kept = Vec::new();
        for subscription in self.target.list::<Subscription>(&execution_id.key())? {
            if subscription.inherited {
                kept.push(subscription);
            } else if self.target.get::<SubscriptionLink>(&subscription.id.key())?.is_some() {
                self.target.remove(Table::Subscriptions, &subscription.key())?;
            } else {
                self.target.put(&SubscriptionLink { id: subscription.id, execution_id })?;
                kept.push(subscription);
            }
        }
        if execution.subscriptions as usize > kept.len() {
            self.repaired(execution_id, RepairKind::SubscriptionsLost);
        }
        execution.subscriptions = kept.len() as u32;
        for delivery in self.target.list::<QueuedNotification>(&execution_id.key())? {
            let to = kept.iter().find(|subscription| subscription.id == delivery.subscription_id);
            // If the events were renumbered, notify of the latest one that the subscription wants.
            let sequence = to.and_then(|to| match &renumbered {
                Some(events) => {
                    events.iter().rfind(|e| to.kinds.contains(&e.kind)).map(|e| e.sequence)
                }
                None => Some(delivery.sequence).filter(|n| (1..=execution.events).contains(n)),
            });
            if sequence != Some(delivery.sequence) {
                self.target.remove(Table::Deliveries, &delivery.key())?;
                sequence
                    .map(|sequence| self.target.put(&QueuedNotification { sequence, ..delivery }))
                    .transpose()?;
            }
        }
        Ok(())
    }

    fn claim_key(&mut self, request: &KeyedRequest) -> Result<bool, Error> {
        let free = self.target.get::<KeyedRequest>(&request.key())?.is_none();
        if free {
            self.target.put(request)?;
        }
        Ok(free)
    }

    /// Indexes the tombstones that a scope or a request key still needs. A request key stays used
    /// even if its tombstone was lost.
    pub(super) fn mend_tombstones(&mut self, evidence: &Evidence) -> Result<(), Error> {
        for request in evidence.clues.values().filter_map(|clues| clues.request.clone()) {
            let KeyedRequest { key, execution_id, scope, input_digest } = request;
            if self.target.body(Table::Executions, &execution_id.key())?.is_none() {
                let found = self.target.get::<Tombstone>(&execution_id.key())?;
                let expired_at = found.map_or(self.now, |tombstone| tombstone.expired_at);
                let scope = Some(scope);
                let key = Some(key);
                self.target.put(&Tombstone {
                    execution_id,
                    input_digest,
                    expired_at,
                    scope,
                    key,
                })?;
            }
        }
        for tombstone in self.target.list::<Tombstone>(&[])? {
            let Tombstone { execution_id, input_digest, .. } = tombstone;
            let scope = tombstone.scope.or(evidence.clues.get(&execution_id).and_then(|c| c.scope));
            let accounts = match (scope, tombstone.key.clone()) {
                (Some(scope), Some(key)) => {
                    self.claim_key(&KeyedRequest { key, execution_id, scope, input_digest })?
                }
                (scope, _) => matches!(scope, Some(Scope::Session(_))),
            };
            let scope = if accounts { scope } else { None };
            let Some(scope) = scope else {
                self.target.remove(Table::Tombstones, &execution_id.key())?;
                continue;
            };
            self.target.put(&Expiry::of(&tombstone, scope))?;
            if let Scope::Session(_) = scope {
                self.target.join_scope(scope, execution_id)?;
            }
        }
        Ok(())
    }
}

/// Rebuilds a lost outcome from the record and the answer.
fn rebuilt_outcome(execution: &Execution, answer: &[u8]) -> Outcome {
    let code = match execution.state {
        State::Completed => None,
        State::Cancelled => Some(FailureCode::Cancelled),
        State::Orphaned => Some(FailureCode::OwnerLost),
        _ => Some(FailureCode::ResultExtractionFailed),
    };
    let message = "its outcome was lost when the journal was damaged";
    let is_process = execution.adapter.as_str() == "process";
    Outcome {
        execution_id: execution.id,
        state: execution.state,
        availability: Availability::Stored,
        native_exit_code: None,
        signal: None,
        content: Some(Content {
            bytes: answer.len(),
            sha256: Digest::of(answer),
            // A cut falls at most one character short of the limit.
            truncated: answer.len() + 4 > MAX_ANSWER_BYTES,
            source: if is_process { ContentSource::Stdout } else { ContentSource::Result },
        }),
        failure: code.map(|code| Failure::new(code, message)),
        usage: None,
        notices: Vec::new(),
        left_running: Vec::new(),
    }
}
