//! Pools, and the limit on running agents: at most so many run, and the rest wait in order.
//!
//! There is no scheduler process. An owner that joins or leaves the queue hands out the free slots
//! itself. For owners that are killed, the first waiter watches the holders' locks, and every other
//! waiter watches the lock of the one before it. So a free slot wakes a few processes, however many wait.

mod account;
mod pauses;
mod queue;
mod rules;
pub(crate) mod scheduling;
mod waits;

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::time::Duration;

use agentctl_guard::internal::{ancestors, wake_when_released};
use agentctl_journal::internal::{Execution, Name, QueuePlace, State};
use agentctl_journal::{Error, ExecutionId};

pub(crate) use self::account::Account;
pub(crate) use self::pauses::Pauses;
use self::queue::{Entry, Queue};
use self::rules::{Limit, Need, Ticket};
use crate::call::Call;
use crate::control::owner_note;

/// A signal cannot cross process namespaces, so a waiter also polls the queue, at most this often.
const SHORTEST_SLEEP: Duration = Duration::from_secs(1);
/// It sleeps longer the further back it is, so that a long queue costs little more than a short one.
const SLEEP_PER_PLACE: Duration = Duration::from_millis(25);
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// How often the first waiter polls, if there are more holders than it can block on.
const HOLDER_POLL: Duration = Duration::from_millis(50);
/// How many executions `status` names, of those ahead and of those running.
const MAX_NAMED: usize = 8;

/// A place in the queue, which becomes a slot. Dropping it gives up either.
#[derive(Debug)]
pub(crate) struct Reservation<'a> {
    queue: Queue<'a>,
    entry: Entry,
    id: ExecutionId,
    /// The waiter before this one, and how many were ahead when it was found.
    behind: Option<(Entry, u32)>,
    watched: HashSet<ExecutionId>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum SlotStatus {
    HasSlot,
    /// Look again when the call's interrupt is woken, and after this long at the latest.
    Waits(Duration),
    /// Somebody has removed the waiter's file from the queue.
    Lost,
}

impl<'a> Reservation<'a> {
    /// `None` for work that needs no slot.
    pub(crate) fn join(
        call: &'a Call,
        execution: &Execution,
        account: Option<&Account>,
    ) -> Result<Option<Self>, Error> {
        let schedule = execution.schedule();
        let pool = schedule
            .pool
            .clone()
            .map(|name| Need { limit: Limit::Pool(name), slots: schedule.max_parallel });
        let agents = schedule
            .max_running_agents
            .map(|slots| Need { limit: Limit::Agents, slots: Some(slots) });
        let needs: Vec<_> = pool.into_iter().chain(agents).collect();
        if needs.is_empty() {
            return Ok(None);
        }
        let above =
            call.journal().read(call.journal().busy_deadline(), |now| ancestors(now, execution))?;
        let id = execution.id;
        let ancestors = above.iter().map(Execution::first_turn).collect();
        let is_automatic = execution.automatic_predecessor().is_some();
        let ticket = Ticket { id, session: execution.first_turn(), ancestors, needs, is_automatic };
        let entry = Entry::new(execution, &ticket, account)?;
        let reservation =
            Self { queue: Queue::of(call), entry, id, behind: None, watched: HashSet::new() };
        reservation.queue.join(&reservation.entry, &ticket)?;
        Ok(Some(reservation))
    }

    pub(crate) fn has_slot(&self) -> bool {
        self.queue.has_slot(self.id)
    }

    /// Does this waiter's share of the queue's work. `call` is woken when there may be more.
    pub(crate) fn look(&mut self, call: &Call) -> SlotStatus {
        // A slot's file is written before the waiter's is removed, so they are checked in this order.
        let is_waiting = self.queue.is_waiting(&self.entry);
        if self.has_slot() {
            return SlotStatus::HasSlot;
        } else if !is_waiting {
            return SlotStatus::Lost;
        }
        if !self.behind.as_ref().is_some_and(|(before, _)| self.still_waits(before)) {
            let mut ahead = self.queue.waiters();
            ahead.retain(|entry| *entry < self.entry);
            let places = ahead.len() as u32;
            self.behind = ahead.into_iter().rfind(|it| self.still_waits(it)).map(|it| (it, places));
        }
        let (to_watch, sleep) = match &self.behind {
            Some((before, places)) => (Vec::from_iter(before.id()), SLEEP_PER_PLACE * *places),
            None => (self.queue.advance().unwrap_or_default(), Duration::ZERO),
        };
        if self.has_slot() {
            return SlotStatus::HasSlot;
        }
        let files = call.journal().side_files();
        self.watched.retain(|id| to_watch.contains(id));
        for &id in &to_watch {
            if !self.watched.contains(&id) && wake_when_released(files, id, call.interrupt.waker())
            {
                self.watched.insert(id);
            }
        }
        let must_poll = self.behind.is_none() && self.watched.len() < to_watch.len();
        SlotStatus::Waits(if must_poll {
            HOLDER_POLL
        } else {
            sleep.clamp(SHORTEST_SLEEP, LONGEST_SLEEP)
        })
    }

    fn still_waits(&self, entry: &Entry) -> bool {
        self.queue.is_waiting(entry) && entry.id().is_some_and(|id| self.queue.is_alive(id))
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.queue.leave(&self.entry, self.id);
    }
}

/// Has the slots handed out again, because one is now on loan or a pause lets work through.
/// The first waiter does that, so that a collector never takes the queue's lock and always keeps to
/// its timeout.
pub(crate) fn wake_first_waiter(call: &Call) {
    let queue = Queue::of(call);
    if let Some(first) = queue.waiters().iter().filter_map(Entry::id).find(|&id| queue.is_alive(id))
    {
        owner_note::wake(call, first);
    }
}

/// The limit with which the live members of a pool were launched, if they have one.
pub(crate) fn limit_in_force(call: &Call, pool: &Name) -> Option<NonZeroU32> {
    let queue = Queue::of(call);
    let limit = Limit::Pool(pool.clone());
    let slots = |ticket: &Ticket| ticket.needs.iter().find(|need| need.limit == limit)?.slots;
    let in_force = |ticket: Ticket| {
        let slots = slots(&ticket)?;
        queue.is_alive(ticket.id).then_some(slots)
    };
    queue.holders().into_iter().find_map(|holder| in_force(holder.ticket)).or_else(|| {
        let mut seen = HashSet::new();
        let waiters = queue.waiters().into_iter().rev();
        waiters
            .filter(|it| seen.insert(it.kind().to_owned()))
            .find_map(|it| in_force(queue.ticket(&it)?))
    })
}

/// Tells what stands between executions and their slots. It reads the queue once, and writes nothing.
#[derive(Debug)]
pub(crate) struct Places<'a> {
    queue: Queue<'a>,
    waiters: Option<Vec<Entry>>,
}

impl<'a> Places<'a> {
    pub(crate) fn new(call: &'a Call) -> Self {
        Self { queue: Queue::of(call), waiters: None }
    }

    /// `None` unless it is in the queue, and no usage limit holds it back.
    pub(crate) fn of(&mut self, execution: &Execution) -> Option<QueuePlace> {
        if execution.state != State::Waiting {
            return None;
        }
        if execution.remote.is_some() {
            return execution.remote_queue.as_deref().cloned();
        }
        let queue = &self.queue;
        let id = execution.id.to_string();
        let waiters = self.waiters.get_or_insert_with(|| queue.unpaused_waiters());
        let at = waiters.iter().position(|entry| entry.has_id(&id))?;
        let own = queue.ticket(&waiters[at])?;
        let mut competes = HashMap::new();
        let ahead: Vec<_> = (waiters[..at].iter())
            .filter(|entry| {
                let ask = || queue.ticket(entry).is_none_or(|it| it.shares_a_limit_with(&own));
                *competes.entry(entry.kind()).or_insert_with(ask)
            })
            .collect();
        let holders = queue.holders().into_iter().map(|holder| holder.ticket);
        let holders: Vec<_> =
            holders.filter(|it| it.shares_a_limit_with(&own)).map(|it| it.id).collect();
        Some(QueuePlace {
            ahead: ahead.len(),
            next: ahead.iter().take(MAX_NAMED).filter_map(|entry| entry.id()).collect(),
            running: holders.len(),
            holders: holders.into_iter().take(MAX_NAMED).collect(),
        })
    }
}
