//! The ways in which a provider fails to serve a request.

use std::time::{Duration, SystemTime};

/// A failure, which each API sends as its real provider does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// A subscription's allowance is used up. Claude Code believes this only if it is signed in
    /// with [`RealCli::CLAUDE_SUBSCRIPTION`](crate::RealCli::CLAUDE_SUBSCRIPTION).
    UsageLimit {
        /// In seconds since 1970.
        resets_at: u64,
    },
    /// An API key's requests for the day are used up. No time is named.
    DailyQuota,
    /// A 429 that asks for a wait of one second.
    RateLimit,
    /// The provider has no capacity.
    Overloaded,
    /// The account has no credit, which OpenAI and Google report as a 429.
    OutOfCredit,
    /// The key is refused.
    Authentication,
    /// [`Self::RateLimit`], as an event after the status 200.
    RateLimitInStream,
    /// [`Self::Overloaded`], as an event after the status 200.
    OverloadedInStream,
    /// The connection is closed before any response.
    Dropped,
    /// The connection is closed after the first event of a response.
    DroppedInStream,
}

impl Outage {
    /// A usage limit that ends on the first whole second at least `wait` from now.
    pub fn usage_limit_for(wait: Duration) -> Self {
        Self::UsageLimit { resets_at: seconds_since_1970() + wait.as_secs() + 1 }
    }

    /// Reads what follows the word `outage` in a directive.
    pub(crate) fn parse(words: &str) -> Option<Self> {
        Some(match words.split_once(' ').unwrap_or((words, "")) {
            ("usage-limit", time) => Self::UsageLimit { resets_at: time.parse().ok()? },
            ("daily-quota", "") => Self::DailyQuota,
            ("rate-limit", "") => Self::RateLimit,
            ("overloaded", "") => Self::Overloaded,
            ("out-of-credit", "") => Self::OutOfCredit,
            ("authentication", "") => Self::Authentication,
            ("rate-limit-in-stream", "") => Self::RateLimitInStream,
            ("overloaded-in-stream", "") => Self::OverloadedInStream,
            ("dropped", "") => Self::Dropped,
            ("dropped-in-stream", "") => Self::DroppedInStream,
            _ => return None,
        })
    }

    /// Whether it is a usage limit whose reset has come.
    pub fn is_over(self) -> bool {
        matches!(self, Self::UsageLimit { resets_at } if seconds_until(resets_at) == 0)
    }

    pub(crate) fn is_in_stream(self) -> bool {
        matches!(self, Self::RateLimitInStream | Self::OverloadedInStream)
    }
}

pub(crate) fn seconds_until(time: u64) -> u64 {
    time.saturating_sub(seconds_since_1970())
}

fn seconds_since_1970() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
