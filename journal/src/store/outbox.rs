//! Looks up subscriptions, and maintains the queue of undelivered notifications.

use std::time::Duration;

use super::{Keys, Snapshot, Transaction};
use crate::Error;
use crate::record::{
    Destination, Event, EventKind, Execution, OpenWork, QueuedNotification, Record, State,
    Subscription, SubscriptionLink, WaitingFor,
};
use crate::value::{ExecutionId, SubscriptionId, Table, Timestamp};

/// Error messages are cut to this length, so that they always fit the row.
const MAX_ERROR_BYTES: usize = 1 << 10;
/// Turns that meet one limit each hear of its reset for themselves, so their times differ a little.
const SAME_RESET: Duration = Duration::from_secs(2 * 60);

/// A queued notification, with the records that are needed to send it.
#[derive(Debug, Clone, PartialEq)]
pub struct Owed {
    pub delivery: QueuedNotification,
    pub subscription: Subscription,
    pub event: Event,
    pub execution: Execution,
}

impl Snapshot<'_> {
    /// A subscription that another row refers to. If it is missing, that is damage.
    pub fn subscription(&self, to: ExecutionId, id: SubscriptionId) -> Result<Subscription, Error> {
        self.require(&[to.key(), id.key()].concat(), id)
    }

    /// A subscription that may not exist. `None` is checked with [`Self::prove_absent`].
    pub fn find_subscription(&self, id: SubscriptionId) -> Result<Option<Subscription>, Error> {
        let link = self.get_or_prove_absent::<SubscriptionLink>(&id.key())?;
        link.map(|link| self.subscription(link.execution_id, id)).transpose()
    }

    /// A subscription's own row, and then its copy on each turn to which it has gone on.
    pub fn subscription_rows(&self, first: &Subscription) -> Result<Vec<Subscription>, Error> {
        let mut rows = Vec::new();
        for turn in self.with_follow_ups(self.execution(first.execution_id)?)? {
            rows.extend(self.get::<Subscription>(&[turn.id.key(), first.id.key()].concat())?);
        }
        Ok(rows)
    }

    /// The queued notifications of one execution, or of all. Each execution's oldest comes first.
    pub fn deliveries(&self, of: Option<ExecutionId>) -> Result<Vec<QueuedNotification>, Error> {
        self.check_count(Table::Deliveries)?;
        self.list(of.map(ExecutionId::key).as_ref().map_or(&[], |key| &key[..]))
    }

    /// `None` if it has been delivered or withdrawn since it was listed.
    pub fn owed(&self, listed: &QueuedNotification) -> Result<Option<Owed>, Error> {
        let Some(delivery) = self.get::<QueuedNotification>(&listed.key())? else {
            return Ok(None);
        };
        let QueuedNotification { execution_id: id, sequence, subscription_id, .. } = delivery;
        Ok(Some(Owed {
            subscription: self.subscription(id, subscription_id)?,
            event: self.require(&[&id.key()[..], &sequence.to_be_bytes()].concat(), id)?,
            execution: self.execution(id)?,
            delivery,
        }))
    }
}

impl Transaction<'_> {
    /// Gives a new turn the active subscriptions of the turn that it follows. The caller stores the
    /// record, which counts them.
    pub(super) fn inherit_subscriptions(&mut self, turn: &mut Execution) -> Result<(), Error> {
        let Some(previous) = turn.resumed_from().or(turn.automatic_predecessor()) else {
            return Ok(());
        };
        // A journal that still waits for its migration cannot hold the copies.
        if self.require_current_format().is_err() {
            return Ok(());
        }
        let of_previous = self
            .get::<Execution>(&previous.key())
            .and_then(|found| found.map_or(Ok(Vec::new()), |it| self.subscriptions(&it)));
        let subscriptions = match of_previous {
            // Failing here would lose the turn too.
            Err(Error::Damaged(_)) => Vec::new(),
            other => other?,
        };
        for subscription in subscriptions.iter().filter(|it| it.is_active(turn.created_at)) {
            if subscription.configured && turn.resumes.is_some() {
                // Whoever resumes work knows of its interruption.
                self.drop_queued(subscription)?;
            }
            self.put(&subscription.copy_for(turn.id))?;
            turn.subscriptions = turn.subscriptions.saturating_add(1);
        }
        Ok(())
    }

    /// Subscribes the `notify.command` of the file `config` to work that is being admitted, unless the
    /// work has inherited such a subscription.
    pub fn subscribe_notify_command(
        &mut self,
        work: &mut Execution,
        config: &str,
    ) -> Result<(), Error> {
        if self.subscriptions(work)?.iter().any(|subscription| subscription.configured) {
            return Ok(());
        }
        let subscription = Subscription {
            id: SubscriptionId::generate()?,
            execution_id: work.id,
            destination: Destination::Command,
            target: config.into(),
            args: Vec::new(),
            kinds: vec![EventKind::Terminal, EventKind::Attention],
            created_at: work.created_at,
            expires_at: work.created_at.after(Duration::MAX),
            cancelled_at: None,
            configured: true,
            inherited: false,
        };
        self.subscribe(work, &subscription)
    }

    /// Adds the `paused` event, and queues it for `notify.command` unless that has been told of the
    /// same pause through other work. The caller stores the record.
    pub fn record_pause(&mut self, work: &mut Execution, now: Timestamp) -> Result<(), Error> {
        self.append_event(work, EventKind::Paused, now)?;
        // Damage elsewhere must not keep the pause from being recorded.
        let Some(subscription) = self.notify_subscription(work, now) else { return Ok(()) };
        let was_told = |row: OpenWork| {
            row.state == State::Waiting
                && row.execution_id != work.id
                && self.execution(row.execution_id).is_ok_and(|other| {
                    shares_pause(work, &other) && self.notify_subscription(&other, now).is_some()
                })
        };
        if self.scan(&Keys::ALL).map_while(Result::ok).any(was_told) {
            return Ok(());
        }
        self.queue_notification(&subscription, work.events)
    }

    fn notify_subscription(&self, of: &Execution, now: Timestamp) -> Option<Subscription> {
        self.subscriptions(of).ok()?.into_iter().find(|it| it.configured && it.is_active(now))
    }

    /// Records an attempt to send: success removes the notification, and failure keeps it queued.
    pub fn record_attempt(
        &mut self,
        of: &QueuedNotification,
        error: Option<&str>,
    ) -> Result<(), Error> {
        match (self.get::<QueuedNotification>(&of.key())?, error) {
            (Some(owed), Some(error)) => self.put(&QueuedNotification {
                attempts: owed.attempts.saturating_add(1),
                last_error: Some(error[..error.floor_char_boundary(MAX_ERROR_BYTES)].into()),
                ..owed
            }),
            _ => self.remove(Table::Deliveries, &of.key()).map(drop),
        }
    }

    /// Ends a subscription, and removes its queued notifications.
    pub fn cancel_subscription(
        &mut self,
        subscription: &mut Subscription,
        now: Timestamp,
    ) -> Result<(), Error> {
        if subscription.cancelled_at.is_none() {
            subscription.cancelled_at = Some(now);
            self.put(subscription)?;
        }
        self.drop_queued(subscription)
    }

    fn drop_queued(&mut self, subscription: &Subscription) -> Result<(), Error> {
        for delivery in self.deliveries(Some(subscription.execution_id))? {
            if delivery.subscription_id == subscription.id {
                self.remove(Table::Deliveries, &delivery.key())?;
            }
        }
        Ok(())
    }
}

fn shares_pause(work: &Execution, other: &Execution) -> bool {
    let Some((reset, others_reset)) = work.retry_at.zip(other.retry_at) else { return false };
    other.waiting_for() == Some(WaitingFor::UsageLimit)
        && other.adapter == work.adapter
        && reset.max(others_reset).since(reset.min(others_reset)) <= SAME_RESET
}
