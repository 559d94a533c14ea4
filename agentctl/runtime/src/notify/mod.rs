//! Sends the notifications that the journal has queued.
//!
//! A notification leaves the queue only after it has arrived, so a kill at any point can repeat
//! one but never lose one. Sending acknowledges nothing.

pub mod configured;
mod notifier;
mod transport;

use std::collections::HashSet;
use std::io;
use std::thread;
use std::time::Duration;

use agentctl_guard::internal::{collect_args, record_send_attempts};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Owed, QueuedNotification, Snapshot, TransientLock, spawn_thread};

pub use self::notifier::{SUBCOMMAND, dispatch, dispatch_and_linger, serve};
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::documents::{Notification, json_line};

/// The waits between the attempts of one round. What is left after it waits for `reconcile`.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// How many are sent side by side, so that a stuck destination does not hold up the others.
const AT_ONCE: usize = 16;

/// Sends what is owed for an execution and the turns that follow it, trying each a bounded number
/// of times.
pub fn deliver(call: &Call, id: ExecutionId) -> Result<()> {
    let journal = call.journal();
    let mut left = journal.read(journal.busy_deadline(), |snapshot| queued_for(snapshot, id))?;
    for pause in [Duration::ZERO].into_iter().chain(RETRY_PAUSES) {
        if !left.is_empty() {
            thread::sleep(pause);
            left = attempt(call, &left)?.failed;
        }
    }
    Ok(())
}

/// Tries everything that is owed, once. Returns how many arrived.
pub fn retry_all(call: &Call) -> Result<usize> {
    call.journal().side_files().sweep_senders();
    Ok(attempt(call, &queued(call)?)?.delivered)
}

pub fn queued(call: &Call) -> Result<Vec<QueuedNotification>> {
    let journal = call.journal();
    Ok(journal.read(journal.busy_deadline(), |snapshot| snapshot.deliveries(None))?)
}

/// What is queued for an execution, and for the turns that follow it.
fn queued_for(snapshot: &Snapshot<'_>, id: ExecutionId) -> Result<Vec<QueuedNotification>> {
    let mut queued = snapshot.deliveries(Some(id))?;
    if let Some(first) = snapshot.find(id)?.filter(|first| first.subscriptions > 0) {
        for turn in snapshot.with_follow_ups(first)?.iter().skip(1) {
            queued.extend(snapshot.deliveries(Some(turn.id))?);
        }
    }
    Ok(queued)
}

#[derive(Debug, Default)]
struct Attempted {
    delivered: usize,
    failed: Vec<QueuedNotification>,
}

fn attempt(call: &Call, deliveries: &[QueuedNotification]) -> Result<Attempted> {
    let mut attempted = Attempted::default();
    for wave in waves(deliveries) {
        let (_locks, claimed) = claim(call, &wave)?;
        let start = |(owed, notification): (Owed, Notification)| {
            let call = call.clone();
            (owed.delivery.clone(), spawn_thread(move || send(&call, &owed, &notification)))
        };
        let sending: Vec<_> = claimed.into_iter().map(start).collect();
        let mut results = Vec::new();
        for (delivery, sender) in sending {
            let sent = sender.and_then(|sender| sender.join().unwrap_or_else(|_| Err(lost())));
            attempted.delivered += usize::from(matches!(sent, Ok(Sent::Arrived)));
            results.push((delivery, sent.err().map(|error| error.to_string())));
        }
        record_send_attempts(call.journal(), &results)?;
        for (delivery, error) in results {
            attempted.failed.extend(error.map(|_| delivery));
        }
    }
    Ok(attempted)
}

/// Why a notification may leave the queue.
enum Sent {
    Arrived,
    Needless,
}

fn send(call: &Call, owed: &Owed, notification: &Notification) -> io::Result<Sent> {
    let line = json_line(notification);
    if !owed.subscription.configured {
        return transport::send(call, &owed.subscription, line).map(|()| Sent::Arrived);
    }
    match configured::command(call, owed, notification)? {
        Some(command) => transport::run(command, &line, transport::TIMEOUT).map(|()| Sent::Arrived),
        None => Ok(Sent::Needless),
    }
}

fn lost() -> io::Error {
    io::Error::other("the thread that was sending it failed")
}

/// Groups to send side by side. One subscription's notifications keep their order.
fn waves(deliveries: &[QueuedNotification]) -> Vec<Vec<&QueuedNotification>> {
    let mut waves = Vec::<Vec<&QueuedNotification>>::new();
    let mut in_wave = HashSet::new();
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

type Claimed = (Vec<TransientLock>, Vec<(Owed, Notification)>);

/// Those that nobody else is sending and that are still owed, read after their locks are taken.
fn claim(call: &Call, wave: &[&QueuedNotification]) -> Result<Claimed> {
    let journal = call.journal();
    let mut locks = Vec::new();
    let mut ours = Vec::new();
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
                let collect = call.suggest().argv(collect_args(owed.execution.id));
                let notification = Notification::new(&owed, snapshot.host()?, collect);
                claimed.push((owed, notification));
            }
        }
        Ok::<_, Error>((locks, claimed))
    })
}
