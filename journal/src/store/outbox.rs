//! Looks up subscriptions, and maintains the queue of undelivered notifications.

use super::{Snapshot, Transaction};
use crate::Error;
use crate::record::{Event, Execution, QueuedNotification, Record, Subscription, SubscriptionLink};
use crate::value::{ExecutionId, SubscriptionId, Table, Timestamp};

/// Error messages are cut to this length, so that they always fit the row.
const MAX_ERROR_BYTES: usize = 1 << 10;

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
        for delivery in self.deliveries(Some(subscription.execution_id))? {
            if delivery.subscription_id == subscription.id {
                self.remove(Table::Deliveries, &delivery.key())?;
            }
        }
        Ok(())
    }
}
