//! Waiting for work to end. A wait blocks on the owner's kernel lock, so it wakes at once.

mod changes;
mod lending;
mod owners;

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::{Duration, Instant};

use agentctl_journal::internal::{
    AcknowledgementSource, Execution, Liveness, Scope, Snapshot, State, Timestamp, Until, Waiter,
    WaiterLink, WaiterLock, Watch, now,
};
use agentctl_journal::{Error as JournalError, ExecutionId, Journal};

pub use self::changes::ChangeDetector;
use self::lending::Lending;
pub use self::owners::wake_when_released;
use crate::children::liveness;
use crate::coverage::Child;
use crate::delivery::{Delivery, Finished};
use crate::error::Error;
use crate::interrupt::Interrupt;
use crate::parent::Parent;
use crate::settle::{Settled, settle_if_needed};

/// No lock is released when work asks for attention or is launched, so a wait also polls.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How often a wait looks for a commit if it has more owners to watch than it can block on.
const COMMIT_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How far past its deadline a wait may go in order to settle a lost owner.
const SETTLING_GRACE: Duration = Duration::from_millis(500);

/// Waits for work to end, and returns its result.
///
/// While it waits, it holds a kernel lock by which the guard knows that the work has a collector.
#[derive(Debug)]
#[must_use = "nothing happens until `collect`"]
pub struct Wait {
    journal: Journal,
    deadline: Option<Instant>,
    /// A limit in the time of day, which goes on while the machine sleeps.
    until: Option<Timestamp>,
    follow: bool,
    ignore_attention: bool,
    reader: Scope,
    interrupt: Interrupt,
    wakes_seen: u64,
    watched_owners: HashSet<ExecutionId>,
    registration: Option<io::Result<WaiterLock>>,
    further_watches: HashMap<ExecutionId, WaiterLink>,
    lending: Lending,
    changes: ChangeDetector,
}

/// The part of waiting that takes other processes, which this crate never starts or signals.
pub trait Monitor {
    type Error: From<Error> + From<JournalError>;

    /// Runs before each sleep, to ask other hosts about their work. Returns the longest sleep.
    fn poll(&mut self, running: &[&Execution]) -> Result<Duration, Self::Error>;

    /// Whether a record shows the present, and not something that a host said long ago.
    fn is_current(&self, execution: &Execution) -> bool {
        execution.remote.is_none()
    }

    /// Runs after this wait has ended an execution for its owner.
    fn settled(&mut self, _settled: Settled) {}

    /// Runs after this wait has offered its slot. The queue would also notice within a second.
    fn offered_slot(&mut self) {}
}

/// The monitor of a program that embeds the guard.
pub(crate) struct LocalOnly;

impl Monitor for LocalOnly {
    type Error = Error;

    fn poll(&mut self, running: &[&Execution]) -> Result<Duration, Error> {
        let remote = running.iter().find(|execution| execution.remote.is_some());
        remote.map_or(Ok(Duration::MAX), |execution| Err(Error::Remote(execution.id)))
    }
}

impl Wait {
    /// A wait with no timeout.
    pub fn new(journal: &Journal) -> Self {
        let mut changes = ChangeDetector::default();
        changes.has_changed(journal);
        Self {
            journal: journal.clone(),
            deadline: None,
            until: None,
            follow: true,
            ignore_attention: false,
            reader: Scope::Unattributed,
            interrupt: Interrupt::default(),
            wakes_seen: 0,
            watched_owners: HashSet::new(),
            registration: None,
            further_watches: HashMap::new(),
            lending: Lending::default(),
            changes,
        }
    }

    /// Gives up with [`Error::TimedOut`] this long from now. With zero, it looks once.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { deadline: Instant::now().checked_add(timeout), ..self }
    }

    /// Names the turn or session that will read the result. A turn that holds a slot in a pool
    /// lends it to the work for as long as it waits.
    pub fn on_behalf_of(self, reader: impl Into<Parent>) -> Self {
        match reader.into().as_reader() {
            reader @ Scope::Execution(turn) => Self { reader, ..self.within(turn) },
            reader => Self { reader, ..self },
        }
    }

    /// Keeps waiting when the work asks for attention, instead of [`Error::NeedsAttention`].
    pub fn ignore_attention(self, ignore_attention: bool) -> Self {
        Self { ignore_attention, ..self }
    }

    /// Whether to wait for the work's extra turn too, if it is granted one. The default is true.
    pub fn follow(self, follow: bool) -> Self {
        Self { follow, ..self }
    }

    /// Blocks until `id` has ended. If its owner has died, it is recorded as orphaned.
    pub fn collect(self, id: ExecutionId) -> Result<Delivery, Error> {
        self.collect_with(id, &mut LocalOnly)
    }
}

#[doc(hidden)]
impl Wait {
    pub fn interrupted_by(self, interrupt: &Interrupt) -> Self {
        Self { interrupt: interrupt.clone(), ..self }
    }

    /// Gives up at this time of day. Each sleep reads the clock again, so a jump is noticed.
    pub fn until(self, until: Timestamp) -> Self {
        Self { until: Some(until), ..self }
    }

    /// Names the execution in which this wait runs, and whose slot it lends.
    pub fn within(self, execution: ExecutionId) -> Self {
        Self { lending: Lending::of(execution), ..self }
    }

    /// Lends the slot to `work`, in place of whatever an earlier call named, until this wait ends.
    /// A wait that has no time left only looks, so it lends nothing.
    pub fn lend_slot<'a>(
        &mut self,
        work: impl IntoIterator<Item = &'a Execution>,
        until: Until,
        monitor: &mut impl Monitor,
    ) {
        if self.deadline.is_none_or(|deadline| Instant::now() < deadline) {
            self.lending.wait_for(work.into_iter(), until);
            self.offer_slot(monitor);
        }
    }

    fn offer_slot(&mut self, monitor: &mut impl Monitor) {
        if self.lending.offer(self.journal.side_files()) {
            monitor.offered_slot();
        }
    }

    pub fn collect_with<M: Monitor>(
        mut self,
        id: ExecutionId,
        monitor: &mut M,
    ) -> Result<Delivery, M::Error> {
        let follow = self.follow;
        let look = |snapshot: &Snapshot<'_>| {
            let named = snapshot.find(id)?.ok_or(Error::NotFound(id))?;
            let turns = if follow { snapshot.turns_to_deliver(named)? } else { vec![named] };
            if let Some(running) = turns.iter().find(|turn| !turn.state.is_terminal()) {
                return Ok(Err((turns[0].id, running.clone())));
            }
            Ok(Ok(turns
                .into_iter()
                .map(|turn| Finished::read(snapshot, turn))
                .collect::<Result<_, _>>()?))
        };
        let mut watched = None;
        loop {
            // `first` is `id`, or the turn that has resumed it.
            let (first, running) = match self.read(look)? {
                Ok(results) => return Ok(self.deliver(results)),
                Err(running) => running,
            };
            self.check_attention(&running, monitor)?;
            if watched.replace(first).is_some_and(|before| before != first) {
                self.registration = None;
            }
            self.register(if follow { Watch::Follow(first) } else { Watch::Exact(id) });
            self.lend_slot([&running], Until::AllEnd, monitor);
            self.until_commit(&[&running], monitor, || true)?;
        }
    }

    pub fn deliver(mut self, results: Vec<Finished>) -> Delivery {
        // Even if nothing had to be waited for, the session's turn may end while this is printed.
        if let (Scope::Session(_), Some(first)) = (self.reader, results.first()) {
            self.register(Watch::Exact(first.id()));
        }
        Delivery::new(&self.journal, results, AcknowledgementSource::Await)
            .holding(self.registration.and_then(Result::ok))
    }

    /// Fails if the work needs attention. Work whose owner is lost is settled instead, and a
    /// remote request counts only once the host has repeated it, since it may have been answered.
    pub fn check_attention(&self, work: &Execution, monitor: &impl Monitor) -> Result<(), Error> {
        let is_asking = !self.ignore_attention
            && work.state == State::Attention
            && liveness(self.journal.side_files(), work) != Liveness::Exited
            && monitor.is_current(work);
        let request = work.attention.clone().unwrap_or_default();
        if is_asking { Err(Error::NeedsAttention { id: work.id, request }) } else { Ok(()) }
    }

    /// Shows the guard that this process will collect. If that fails, the wait still goes on.
    pub fn register(&mut self, watch: Watch) {
        if !matches!(self.registration, Some(Ok(_))) {
            let waiter = Waiter { watch, started_by: self.reader };
            self.registration = Some(self.journal.side_files().register_waiter(waiter));
        }
    }

    /// As [`Self::register`], for work that no single watch describes.
    pub fn register_each(&mut self, running: &[&Child]) {
        // This one is held to the end, since it tells whether the reader's turn has ended meanwhile.
        running.iter().take(1).for_each(|first| self.register(Watch::Follow(first.id())));
        let Some(Ok(lock)) = &self.registration else { return };
        let ids: HashSet<_> = running.iter().map(|it| it.id()).collect();
        self.further_watches.retain(|id, _| ids.contains(id));
        for id in ids {
            let waiter = Waiter { watch: Watch::Follow(id), started_by: self.reader };
            if !self.further_watches.contains_key(&id)
                && let Ok(link) = lock.link(waiter)
            {
                self.further_watches.insert(id, link);
            }
        }
    }

    /// Reads the journal. If a stopped writer blocks it, this waits as long as a write would.
    pub fn read<T>(
        &mut self,
        query: impl Fn(&Snapshot<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let give_up = self.journal.busy_deadline();
        loop {
            match self.journal.read(give_up.min(Instant::now() + POLL_INTERVAL), &query) {
                Err(Error::Journal(JournalError::Busy)) if Instant::now() < give_up => {
                    self.sleep(Duration::ZERO)?;
                }
                result => return result,
            }
        }
    }

    /// Returns when any of `running` may have changed, settling those whose owner is lost.
    pub fn until_change<M: Monitor>(
        &mut self,
        running: &[&Execution],
        monitor: &mut M,
    ) -> Result<(), M::Error> {
        let mut settled_any = false;
        let mut watches_all = true;
        for execution in running.iter().filter(|execution| execution.remote.is_none()) {
            let give_up = self.journal.busy_deadline();
            let until = self.until.and_then(|until| Instant::now().checked_add(until.since(now())));
            let limit = self.deadline.into_iter().chain(until).min();
            let by = limit.map_or(give_up, |limit| give_up.min(limit + SETTLING_GRACE));
            let lost = match settle_if_needed(&self.journal, execution, by) {
                Err(JournalError::Busy) if by < give_up => return Err(Error::TimedOut.into()),
                result => result?,
            };
            if let Some(lost) = lost {
                monitor.settled(lost);
                settled_any = true;
            } else {
                watches_all &= self.watch_owner(execution.id);
            }
        }
        self.offer_slot(monitor);
        let longest = monitor.poll(running)?.min(POLL_INTERVAL);
        match (settled_any, watches_all) {
            (true, _) => Ok(()),
            (false, true) => Ok(self.sleep(longest)?),
            (false, false) => Ok(self.sleep_until_commit(longest)?),
        }
    }

    /// Returns whether this wait will be woken when the owner of `id` releases its lock.
    fn watch_owner(&mut self, id: ExecutionId) -> bool {
        self.watched_owners.contains(&id)
            || (wake_when_released(self.journal.side_files(), id, self.interrupt.waker())
                && self.watched_owners.insert(id))
    }

    /// As [`Self::sleep`], but also ends soon after any commit.
    fn sleep_until_commit(&mut self, longest: Duration) -> Result<(), Error> {
        let mark = self.journal.commit_mark();
        let wakes_seen = self.wakes_seen;
        let until = self.deadline.into_iter().fold(Instant::now() + longest, Instant::min);
        loop {
            self.sleep(longest.min(COMMIT_POLL_INTERVAL))?;
            let is_over = self.wakes_seen != wakes_seen || self.journal.commit_mark() != mark;
            if is_over || Instant::now() >= until {
                return Ok(());
            }
        }
    }

    /// As [`Self::until_change`], but goes on while nothing is committed and `is_unchanged` holds,
    /// since the caller's next look at the journal would only repeat its last one.
    pub fn until_commit<M: Monitor>(
        &mut self,
        running: &[&Execution],
        monitor: &mut M,
        is_unchanged: impl Fn() -> bool,
    ) -> Result<(), M::Error> {
        loop {
            self.until_change(running, monitor)?;
            // The caller's next look would take a journal that has been moved for a new one.
            if !self.journal.path().exists() {
                self.journal.check_complete(self.journal.busy_deadline())?;
                return Err(JournalError::Missing.into());
            }
            let must_register = matches!(self.registration, Some(Err(_)));
            if self.changes.has_changed(&self.journal) || must_register || !is_unchanged() {
                return Ok(());
            }
        }
    }

    /// As [`Self::until_commit`], for a caller that waits for all of `running`. It also returns if
    /// the owner of any of `open` is no longer as it was seen.
    pub fn until_children_change<M: Monitor>(
        &mut self,
        running: &[&Child],
        open: &[Child],
        monitor: &mut M,
    ) -> Result<(), M::Error> {
        self.lend_slot(running.iter().map(|child| &child.execution), Until::AllEnd, monitor);
        // All must end, so one live owner is enough to wait on. The others are watched too, because
        // their owner may be lost or is on another host.
        let (owned, others): (Vec<&Child>, Vec<&Child>) = (running.iter()).partition(|child| {
            child.execution.remote.is_none() && child.liveness == Liveness::Alive
        });
        // Work tends to end in the order of its launch, so the youngest causes the fewest wakes.
        let already = owned.iter().find(|child| self.watched_owners.contains(&child.id()));
        let one = already.or(owned.last()).copied();
        let watched = one.into_iter().chain(others).map(|child| &child.execution);
        let files = self.journal.side_files().clone();
        let is_as_seen = |child: &Child| liveness(&files, &child.execution) == child.liveness;
        self.until_commit(&Vec::from_iter(watched), monitor, || open.iter().all(is_as_seen))
    }

    /// Sleeps for `longest` at most. It times out only if the deadline had passed before the
    /// sleep, so the caller always gets one last look.
    pub fn sleep(&mut self, longest: Duration) -> Result<(), Error> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let left = left.into_iter().chain(self.until.map(|until| until.since(now()))).min();
        let longest = left.map_or(longest, |left| left.min(longest));
        self.interrupt.sleep(longest, &mut self.wakes_seen).map_err(Error::Interrupted)?;
        if left == Some(Duration::ZERO) { Err(Error::TimedOut) } else { Ok(()) }
    }
}
