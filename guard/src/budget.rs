//! The bounds on a query. One that passes a bound is incomplete, never partial.

use std::cell::Cell;
use std::time::{Duration, Instant};

use agentctl_journal::Error;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    pub members: u64,
    pub index_bytes: u64,
    pub clock: fn() -> Instant,
}

impl Default for Limits {
    /// Short enough for a hook that runs at the end of every turn.
    fn default() -> Self {
        Self {
            time: Duration::from_millis(1500),
            members: 100_000,
            index_bytes: 64 << 20,
            clock: Instant::now,
        }
    }
}

impl Limits {
    /// For a check that must finish, however long it takes.
    pub fn none() -> Self {
        let time = Duration::from_secs(u32::MAX.into());
        Self { time, members: u64::MAX, index_bytes: u64::MAX, ..Self::default() }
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
    pub fn deadline(&self) -> Instant {
        self.deadline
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
