//! The transitions of subscriptions and their notifications. Sending one is the runtime's job.

use agentctl_journal::internal::{QueuedNotification, Subscription, SubscriptionId, now};
use agentctl_journal::{Error as JournalError, Journal};

use crate::error::Error;

/// Stores a subscription, also on the turns that already follow its execution. If the event that
/// it asks for has happened already, the same transaction queues its notification.
pub fn subscribe(journal: &Journal, subscription: &Subscription) -> Result<(), Error> {
    let id = subscription.execution_id;
    journal.write(|transaction| {
        let mut execution = transaction.find(id)?.ok_or(Error::NotFound(id))?;
        transaction.subscribe(&mut execution, subscription)?;
        for mut turn in transaction.with_follow_ups(execution)?.into_iter().skip(1) {
            let copy = subscription.copy_for(turn.id);
            transaction.require_current_format()?;
            transaction.subscribe(&mut turn, &copy)?;
        }
        Ok(())
    })
}

/// Ends a subscription and drops its queued notifications. One that is gone needs no ending.
pub fn cancel_subscription(journal: &Journal, id: SubscriptionId) -> Result<(), JournalError> {
    journal.write(|transaction| {
        let Some(subscription) = transaction.find_subscription(id)? else { return Ok(()) };
        let now = now();
        for mut row in transaction.subscription_rows(&subscription)? {
            transaction.cancel_subscription(&mut row, now)?;
        }
        Ok(())
    })
}

/// Records one attempt to send each of these notifications, with its error if it failed. One that
/// has arrived leaves the queue, and the others stay in it.
pub fn record_send_attempts(
    journal: &Journal,
    attempts: &[(QueuedNotification, Option<String>)],
) -> Result<(), JournalError> {
    if attempts.is_empty() {
        return Ok(());
    }
    journal.write(|transaction| {
        for (notification, error) in attempts {
            transaction.record_attempt(notification, error.as_deref())?;
        }
        Ok(())
    })
}
