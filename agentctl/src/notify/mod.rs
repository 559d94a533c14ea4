//! Sends the notifications that the journal has queued.
//!
//! A notification leaves the queue only after it has arrived, so a kill at any point can repeat
//! one but never lose one. Sending acknowledges nothing.

mod courier;
mod document;
mod transport;

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Owed, QueuedNotification, SenderLock, spawn_thread};

pub use self::courier::{SUBCOMMAND, dispatch, dispatch_and_linger, serve};
pub use self::document::{Notification, Undelivered};
use crate::context::Context;
use crate::error::{Error, Result};

/// The waits between the attempts of one round. What is left after it waits for `reconcile`.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// How many are sent side by side, so that a stuck destination does not hold up the others.
const AT_ONCE: usize = 16;

/// Sends what is owed for an execution, trying each a bounded number of times.
pub fn deliver(context: &Context, id: ExecutionId) -> Result<()> {
    let mut left = queued(context, Some(id))?;
    for pause in [Duration::ZERO].into_iter().chain(RETRY_PAUSES) {
        if !left.is_empty() {
            thread::sleep(pause);
            left = attempt(context, &left)?.failed;
        }
    }
    Ok(())
}

/// Tries everything that is owed, once. Returns how many arrived.
pub fn retry_all(context: &Context) -> Result<usize> {
    context.journal.side_files().sweep_senders();
    Ok(attempt(context, &queued(context, None)?)?.delivered)
}

pub fn queued(context: &Context, of: Option<ExecutionId>) -> Result<Vec<QueuedNotification>> {
    let journal = &context.journal;
    Ok(journal.read(journal.busy_deadline(), |snapshot| snapshot.deliveries(of))?)
}

#[derive(Debug, Default)]
struct Attempted {
    delivered: usize,
    failed: Vec<QueuedNotification>,
}

fn attempt(context: &Context, deliveries: &[QueuedNotification]) -> Result<Attempted> {
    let mut attempted = Attempted::default();
    for wave in waves(deliveries) {
        let (_locks, claimed) = claim(context, &wave)?;
        let start = |(owed, notification): (Owed, Notification)| {
            let journal = context.journal.path().to_owned();
            let Owed { delivery, subscription, .. } = owed;
            let send = move || transport::send(&subscription, notification.line(), &journal);
            (delivery, spawn_thread(send))
        };
        let sending: Vec<_> = claimed.into_iter().map(start).collect();
        let mut results = Vec::new();
        for (delivery, sender) in sending {
            let sent = sender.and_then(|sender| sender.join().unwrap_or_else(|_| Err(lost())));
            results.push((delivery, sent.err().map(|error| error.to_string())));
        }
        if !results.is_empty() {
            context.journal.write(|change| {
                results
                    .iter()
                    .try_for_each(|(of, error)| change.record_attempt(of, error.as_deref()))
            })?;
        }
        for (delivery, error) in results {
            attempted.delivered += usize::from(error.is_none());
            attempted.failed.extend(error.map(|_| delivery));
        }
    }
    Ok(attempted)
}

fn lost() -> std::io::Error {
    std::io::Error::other("the thread that was sending it failed")
}

/// Groups to send side by side. One subscription's notifications keep their order.
fn waves(deliveries: &[QueuedNotification]) -> Vec<Vec<&QueuedNotification>> {
    let (mut waves, mut in_wave) = (Vec::<Vec<&QueuedNotification>>::new(), HashSet::new());
    for delivery in deliveries {
        match waves.last_mut() {
            Some(wave) if wave.len() < AT_ONCE && in_wave.insert(delivery.subscription_id) => {
                wave.push(delivery);
            }
            _ => {
                in_wave = HashSet::from([delivery.subscription_id]);
                waves.push(vec![delivery]);
            }
        }
    }
    waves
}

type Claimed = (Vec<SenderLock>, Vec<(Owed, Notification)>);

/// Those that nobody else is sending and that are still owed, read after their locks are taken.
fn claim(context: &Context, wave: &[&QueuedNotification]) -> Result<Claimed> {
    let (journal, mut locks, mut ours) = (&context.journal, Vec::new(), Vec::new());
    for delivery in wave {
        match journal.side_files().lock_sender(delivery) {
            Ok(None) => continue,
            // Without a lock, a notification may go twice. That is better than not at all.
            lock => locks.extend(lock.ok().flatten()),
        }
        ours.push(delivery);
    }
    journal.read(journal.busy_deadline(), |snapshot| {
        let mut claimed = Vec::new();
        for delivery in ours {
            if let Some(owed) = snapshot.owed(delivery)? {
                let notification = Notification::new(context, &owed, snapshot.host()?);
                claimed.push((owed, notification));
            }
        }
        Ok::<_, Error>((locks, claimed))
    })
}
