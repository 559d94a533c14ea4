//! Who gets a slot? Pure functions of who holds one and who waits.
//!
//! Work that holds a slot lends it while it waits, to the work that it waits for. So a slot can have
//! several users, of which all but one were waiting when the last of them got it.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Name;
use serde::{Deserialize, Serialize};

use super::waits::Waits;

/// A set of slots.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Limit {
    Pool(Name),
    Agents,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Need {
    pub limit: Limit,
    /// How many slots there are. `None` is any number.
    pub slots: Option<NonZeroU32>,
}

/// What one execution needs in order to start. It gets all of that at once or nothing, so it never
/// holds one slot while it waits for another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ticket {
    pub id: ExecutionId,
    /// All turns of a session share their children, so each session is named by its first turn.
    pub session: ExecutionId,
    pub ancestors: Vec<ExecutionId>,
    pub needs: Vec<Need>,
    /// Whether it is the turn that the guard starts to see to a session's children.
    #[serde(default)]
    pub is_automatic: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Seat {
    slot: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Holder {
    pub ticket: Ticket,
    /// One for each of its needs.
    pub seats: Vec<Seat>,
}

/// The slots of one limit that are in use.
struct Occupancy<'a> {
    users: BTreeMap<u64, Vec<&'a Ticket>>,
    slots: usize,
}

impl Ticket {
    pub(super) fn shares_a_limit_with(&self, other: &Self) -> bool {
        self.needs.iter().any(|need| other.needs.iter().any(|theirs| theirs.limit == need.limit))
    }

    fn descends_from(&self, other: &Self) -> bool {
        self.ancestors.contains(&other.session)
    }
}

impl<'a> Occupancy<'a> {
    /// If the holders were launched with different numbers of slots, the lowest applies.
    fn of(holders: &'a [Holder], need: &Need) -> Self {
        let mut users = BTreeMap::<_, Vec<_>>::new();
        let mut slots = need.slots;
        for Holder { ticket, seats } in holders {
            for (theirs, seat) in
                ticket.needs.iter().zip(seats).filter(|(it, _)| it.limit == need.limit)
            {
                slots = slots.into_iter().chain(theirs.slots).min();
                users.entry(seat.slot).or_default().push(ticket);
            }
        }
        Self { users, slots: slots.map_or(usize::MAX, |slots| slots.get() as usize) }
    }

    /// Whether fewer executions are active than there are slots. One slot can have two active
    /// users: a lender whose wait has timed out continues beside its borrower.
    fn is_under_limit(&self, waits: &Waits) -> bool {
        let at_work = self.users.values().flatten().filter(|user| !waits.is_waiting(user.id));
        at_work.count() < self.slots
    }

    /// A free slot, or else one that each of its users `lends`.
    fn seat(&self, lends: impl Fn(ExecutionId) -> bool) -> Option<Seat> {
        if self.users.len() < self.slots {
            let slot = self.users.last_key_value().map_or(0, |(last, _)| last.saturating_add(1));
            return Some(Seat { slot });
        }
        self.join(|users| users.iter().all(|user| lends(user.id)))
    }

    /// A seat in the first slot whose users are `wanted`.
    fn join(&self, wanted: impl Fn(&[&Ticket]) -> bool) -> Option<Seat> {
        let (&slot, _) = self.users.iter().find(|(_, users)| wanted(users))?;
        Some(Seat { slot })
    }
}

/// The holder that `ticket` becomes, if it can start now.
pub(super) fn admit(holders: &[Holder], waits: &Waits, ticket: &Ticket) -> Option<Holder> {
    seated(holders, waits, ticket, &waits.transitive_waiters(ticket.id))
}

fn seated(
    holders: &[Holder],
    waits: &Waits,
    ticket: &Ticket,
    lenders: &BTreeSet<ExecutionId>,
) -> Option<Holder> {
    let seat = |need| {
        let slots = Occupancy::of(holders, need);
        match slots.seat(|user| lenders.contains(&user)) {
            Some(seat) if slots.is_under_limit(waits) => Some(seat),
            // An automatic turn starts because its children have not ended, and it may be the only
            // one that will ever stop them. So it must not queue behind those children.
            _ if ticket.is_automatic => {
                slots.join(|users| users.iter().any(|user| user.descends_from(ticket)))
            }
            _ => None,
        }
    };
    let seats = ticket.needs.iter().map(seat).collect::<Option<_>>()?;
    Some(Holder { ticket: ticket.clone(), seats })
}

/// Holders can block each other: each waits for work that needs the other's slot. The oldest such
/// work then borrows from holders that do not wait for it. `blocked` could not be admitted.
pub(super) fn break_deadlock(
    holders: &[Holder],
    waits: &Waits,
    blocked: &[Ticket],
) -> Option<Holder> {
    let holds = |id: &ExecutionId| holders.iter().any(|holder| holder.ticket.id == *id);
    let mut awaited: Vec<_> =
        blocked.iter().map(|it| (it, waits.transitive_waiters(it.id))).collect();
    awaited.retain(|(_, lenders)| lenders.iter().any(holds));

    // Start with every waiting execution, and remove those that can make progress unaided.
    let mut stuck: BTreeSet<_> = waits.iter().map(|(waiter, _)| *waiter).collect();
    stuck.extend(awaited.iter().map(|(ticket, _)| ticket.id));
    loop {
        awaited.retain(|(ticket, lenders)| {
            let will_give_way = |user| lenders.contains(&user) || !stuck.contains(&user);
            let mut limits = ticket.needs.iter().map(|need| Occupancy::of(holders, need));
            limits.any(|slots| slots.seat(will_give_way).is_none())
        });
        let waiters = waits.iter().filter(|(_, work)| !work.is_disjoint(&stuck));
        let mut still_stuck: BTreeSet<_> = waiters.map(|(waiter, _)| *waiter).collect();
        still_stuck.extend(awaited.iter().map(|(ticket, _)| ticket.id));
        if still_stuck == stuck {
            return awaited.iter().find_map(|(ticket, _)| seated(holders, waits, ticket, &stuck));
        }
        stuck = still_stuck;
    }
}

#[cfg(test)]
mod tests;
