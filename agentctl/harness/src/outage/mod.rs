//! Why a request to the model failed, and when another may succeed.
//!
//! An adapter gathers what its CLI says of such a failure into a [`ModelError`], and this module
//! decides. Nothing that an agent has said or a tool has printed may go into one.

mod calendar;
mod reset;
mod wording;

use std::time::Duration;

use agentctl_journal::internal::{Failure, FailureCause, Timestamp};
use jiff::ZonedDateTime;

pub use self::reset::{after_milliseconds, at_epoch_seconds};

/// Gives the time in the zone of the work, in which its CLI prints times.
pub type Clock = fn() -> ZonedDateTime;

/// A 429 that asks for a longer wait is a usage limit. Gemini and OMP draw the same line.
const LONGEST_RATE_LIMIT: Duration = Duration::from_mins(5);

/// What a CLI has said of a request to its model that failed.
#[derive(Debug, Clone, Default)]
pub struct ModelError {
    /// The words of the CLI or its provider.
    pub message: Option<String>,
    /// The provider's response, which is read like the message but is not shown.
    pub body: Option<String>,
    /// The HTTP status.
    pub status: Option<u16>,
    /// What a typed event has proved. It overrules the words.
    pub cause: Option<FailureCause>,
    /// What a typed event suggests, if the CLI uses that type for several causes. The words
    /// overrule it.
    pub likely_cause: Option<FailureCause>,
    /// The time that a typed event has named. It overrules one in the words.
    pub resets_at: Option<Timestamp>,
}

impl ModelError {
    /// For a CLI that has only words for it.
    pub fn worded(message: Option<String>) -> Self {
        Self { message, ..Self::default() }
    }

    /// The time that its words name.
    pub fn named_reset(&self, now: &ZonedDateTime) -> Option<Timestamp> {
        reset::named_in(&self.words(), now)
    }

    /// Adds the cause and the time of the reset to `failure`.
    pub fn explain(&self, failure: Failure, now: &ZonedDateTime) -> Failure {
        let named_reset = self.named_reset(now);
        let Some(cause) = self.cause.or_else(|| self.infer_cause(named_reset.is_some())) else {
            return failure;
        };
        if !cause.is_retryable() {
            return failure.caused_by(cause);
        }
        let resets_at = self.resets_at.or(named_reset);
        let is_long = resets_at > Some(reset::moment(now).after(LONGEST_RATE_LIMIT));
        let cause = match cause {
            FailureCause::RateLimit if is_long => FailureCause::UsageLimit,
            other => other,
        };
        Failure { resets_at, ..failure.caused_by(cause) }
    }

    fn infer_cause(&self, names_reset: bool) -> Option<FailureCause> {
        let words = self.words();
        if wording::can_never_pass(&words) {
            return None;
        }
        let last_resort = match self.status {
            Some(status) => cause_of_status(status),
            None if names_reset && wording::speaks_of_allowance(&words) => {
                Some(FailureCause::RateLimit)
            }
            None => None,
        };
        wording::cause(&words, self.status, names_reset).or(self.likely_cause).or(last_resort)
    }

    /// The message and the body, in lower case.
    fn words(&self) -> String {
        let parts = [&self.message, &self.body].map(|part| part.as_deref().unwrap_or_default());
        parts.join("\n").to_lowercase()
    }
}

fn cause_of_status(status: u16) -> Option<FailureCause> {
    Some(match status {
        401 => FailureCause::Authentication,
        402 => FailureCause::OutOfCredit,
        408 => FailureCause::Network,
        429 => FailureCause::RateLimit,
        500..=599 => FailureCause::Overloaded,
        _ => return None,
    })
}

/// The HTTP status with which `text` begins.
pub fn leading_status(text: &str) -> Option<u16> {
    text.get(..3)?.parse().ok()
}
