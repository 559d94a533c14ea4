//! The bounds on a query. One that passes a bound is incomplete, never partial.

use std::cell::Cell;
use std::time::{Duration, Instant};

use agentctl_journal::Error;

const BRIEF: Duration = Duration::from_millis(1500);
const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    /// How much of that time one read may spend behind a writer.
    pub lock_wait: Duration,
    pub members: u64,
    pub index_bytes: u64,
    pub clock: fn() -> Instant,
}

impl Default for Limits {
    /// Short enough for a query that a person or a model is waiting on.
    fn default() -> Self {
        Self {
            time: BRIEF,
            lock_wait: FOR_EVER,
            members: 100_000,
            index_bytes: 64 << 20,
            clock: Instant::now,
        }
    }
}

impl Limits {
    /// For a check that must finish, however long it takes.
    pub fn none() -> Self {
        Self { time: FOR_EVER, members: u64::MAX, index_bytes: u64::MAX, ..Self::default() }
    }

    /// For an owner or a waiter, on which no prompt waits. An exit check holds the write lock, so
    /// its time is half of what other writers will wait. A read behind a stopped writer still gives
    /// up soon, so that a waiter can heed its timeout and its signals before it tries again.
    pub fn patient() -> Self {
        Self { time: Duration::from_secs(60), lock_wait: BRIEF, ..Self::none() }
    }

    /// As [`Self::patient`], for a waiter that gives up at `deadline`. However near that is, the
    /// check gets the usual time.
    pub fn patient_until(deadline: Option<Instant>) -> Self {
        let left = deadline.map_or(FOR_EVER, |at| at.saturating_duration_since(Instant::now()));
        Self { time: left.clamp(BRIEF, Self::patient().time), ..Self::patient() }
    }

    pub fn start(self) -> Budget {
        let deadline = (self.clock)() + self.time;
        Budget { limits: self, deadline, members: Cell::new(0), index_bytes: Cell::new(0) }
    }
}

/// What is left of a query's [`Limits`].
#[derive(Debug)]
pub struct Budget {
    limits: Limits,
    deadline: Instant,
    members: Cell<u64>,
    index_bytes: Cell<u64>,
}

impl Budget {
    /// When a read that begins now stops waiting for the journal's lock.
    pub fn deadline(&self) -> Instant {
        self.deadline.min(Instant::now() + self.limits.lock_wait)
    }

    pub fn check_time(&self) -> Result<(), QueryError> {
        if (self.limits.clock)() < self.deadline { Ok(()) } else { Err(Bound::Time.into()) }
    }

    pub(crate) fn spend_member(&self, bytes: usize) -> Result<(), QueryError> {
        self.members.update(|members| members + 1);
        self.index_bytes.update(|spent| spent + bytes as u64);
        if self.members.get() > self.limits.members {
            return Err(Bound::Members(self.limits.members).into());
        }
        if self.index_bytes.get() > self.limits.index_bytes {
            return Err(Bound::IndexBytes(self.limits.index_bytes).into());
        }
        self.check_time()
    }
}

/// The bound that cut a query short.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Bound {
    #[error("it ran out of time")]
    Time,
    #[error("it ran out of time while another process held the journal's lock")]
    Lock,
    #[error("it met more than {0} scope members")]
    Members(u64),
    #[error("it read more than {0} bytes of index")]
    IndexBytes(u64),
    #[error("this session has yet to inherit from the one before it, as `await --children` will")]
    Handover,
}

/// Why a query has no answer.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error(transparent)]
    Incomplete(#[from] Bound),
    #[error(transparent)]
    Journal(Error),
}

impl From<Error> for QueryError {
    fn from(error: Error) -> Self {
        match error {
            Error::Busy => Bound::Lock.into(),
            error => Self::Journal(error),
        }
    }
}
