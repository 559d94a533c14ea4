//! What Codex says of a request to its model that failed. `exec` has only the message.

use std::time::Duration;

use agentctl_journal::internal::{FailureCause, Timestamp};

use crate::json::{Any, Field, Map, shapes};
use crate::outage::{ModelError, at_epoch_seconds, leading_status};
use crate::transcript::Transcript;

const BEFORE_STATUS: [&str; 2] = ["exceeded retry limit, last status: ", "unexpected status "];
/// The message for a provider whose key is not set.
const MISSING_KEY: &str = "Missing environment variable: ";
/// A message names a reset only to the minute.
const PRECISION_OF_MESSAGE: Duration = Duration::from_mins(1);

shapes! {
    pub struct RateLimits<'a> {
        primary: Window<'a>,
        secondary: Window<'a>,
    }

    #[serde(rename_all = "camelCase")]
    struct Window<'a> {
        used_percent: f64,
        /// In seconds since 1970.
        resets_at: f64,
    }

    #[serde(rename_all = "camelCase")]
    struct HttpFailure<'a> {
        http_status_code: u16,
    }
}

impl RateLimits<'_> {
    /// When every allowance that is used up has started afresh.
    pub fn resets_at(&self) -> Option<Timestamp> {
        let windows = [self.primary, self.secondary].map(Field::or_default);
        let full = windows.iter().filter(|window| window.used_percent.or_default() >= 100.0);
        full.filter_map(|window| window.resets_at.get()).map(at_epoch_seconds).max()
    }
}

pub fn from_message(message: Option<String>) -> ModelError {
    let text = message.as_deref().unwrap_or_default();
    let after_opening = BEFORE_STATUS.iter().find_map(|opening| text.strip_prefix(opening));
    // For a 400, the message is the bare body of the response.
    let status =
        if text.starts_with('{') { Some(400) } else { after_opening.and_then(leading_status) };
    let cause = text.starts_with(MISSING_KEY).then_some(FailureCause::Authentication);
    ModelError { status, cause, ..ModelError::worded(message) }
}

/// `info` is the server's `codexErrorInfo`, and `limits_reset_at` is from its last [`RateLimits`].
pub fn from_server(
    message: Option<String>,
    info: Field<Any>,
    limits_reset_at: Option<Timestamp>,
    transcript: &Transcript,
) -> ModelError {
    let mut error = from_message(message);
    // The kinds that may have a status are objects, and the others are plain words.
    info.cast::<Map<HttpFailure>>().for_each(|kind, failure| {
        error.status = failure.http_status_code.get().or(error.status);
        let is_connection =
            kind.short().is_some_and(|kind| kind.to_lowercase().contains("connect"));
        if is_connection && error.status.is_none() {
            error.likely_cause = Some(FailureCause::Network);
        }
    });
    match info.cast::<&str>().or_default() {
        // An account without credit has this kind too, and only the words tell the two apart.
        "usageLimitExceeded" => {
            error.likely_cause = Some(FailureCause::UsageLimit);
            let named = error.named_reset(&transcript.now());
            // The windows are exact, but the limit that was met may be another one.
            let agrees = |exact: &Timestamp| {
                named
                    .is_none_or(|named| (named.before(PRECISION_OF_MESSAGE)..named).contains(exact))
            };
            error.resets_at = limits_reset_at.filter(agrees);
        }
        "rateLimitExceeded" => error.likely_cause = Some(FailureCause::RateLimit),
        "serverOverloaded" | "internalServerError" | "flexUnavailable" => {
            error.cause = Some(FailureCause::Overloaded);
        }
        "unauthorized" => error.cause = Some(FailureCause::Authentication),
        kind if kind.ends_with("SpendLimitExceeded") => {
            error.cause = Some(FailureCause::OutOfCredit)
        }
        "badRequest" | "contextWindowExceeded" => error.status = Some(400),
        _ => {}
    }
    error
}
