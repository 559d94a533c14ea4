//! Parsers for the values that several commands take.

use std::time::Duration;

use agentctl_journal::internal::Timestamp;
pub use agentctl_runtime::duration::parse as duration;

/// A moment in the past, given as a time or as an age.
#[derive(Debug, Clone, Copy)]
pub enum Cutoff {
    Time(Timestamp),
    Age(Duration),
}

impl Cutoff {
    pub fn at(self, now: Timestamp) -> Timestamp {
        match self {
            Self::Time(time) => time,
            Self::Age(age) => now.before(age),
        }
    }
}

impl std::str::FromStr for Cutoff {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        (text.trim().parse().map(Self::Time).ok())
            .or_else(|| duration(text).map(Self::Age).ok())
            .ok_or("expected a time such as 2026-01-31T09:00:00Z, or an age such as 7d")
    }
}
