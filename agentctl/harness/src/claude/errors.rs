//! What Claude Code says of a request to its model that failed.

use agentctl_journal::internal::{FailureCause, Timestamp};

use crate::json::shapes;
use crate::outage::{ModelError, at_epoch_seconds};
use crate::transcript::Transcript;

shapes! {
    struct Event<'a> {
        error: &'a str,
        api_error: &'a str,
        api_error_status: u16,
        terminal_reason: &'a str,
        rate_limit_info: RateLimit<'a>,
    }

    #[serde(rename_all = "camelCase")]
    struct RateLimit<'a> {
        status: &'a str,
        /// In seconds since 1970.
        resets_at: f64,
        is_using_overage: bool,
    }
}

/// The signs that come before the result of a round.
#[derive(Debug, Default)]
pub struct Errors {
    /// When the limit ends that has last refused a request.
    limit_resets_at: Option<Timestamp>,
    /// Whether paid usage goes on past that limit, which is then no reason to fail.
    is_using_overage: bool,
    /// Whether the last message was Claude Code's own, so that the result repeats no agent's words.
    has_own_message: bool,
    /// The kind of error that this message had.
    kind: Option<FailureCause>,
}

impl Errors {
    pub fn note_limit(&mut self, line: &str) {
        let limit = event(line).rate_limit_info.or_default();
        let resets_at = if limit.status.is("rejected") { limit.resets_at.get() } else { None };
        self.limit_resets_at = resets_at.map(at_epoch_seconds);
        self.is_using_overage = limit.is_using_overage.is_set();
    }

    pub fn note_own_message(&mut self, line: &str) {
        self.has_own_message = true;
        self.kind = match event(line).error.or_default() {
            "authentication_failed" => Some(FailureCause::Authentication),
            "billing_error" => Some(FailureCause::OutOfCredit),
            "rate_limit" => Some(FailureCause::RateLimit),
            "overloaded" | "server_error" => Some(FailureCause::Overloaded),
            _ => None,
        };
    }

    pub fn note_agents_message(&mut self) {
        self.has_own_message = false;
        self.kind = None;
    }

    /// Fails the turn for the result in `line`, which has `message` as its reason.
    pub fn fail(&self, line: &str, message: Option<String>, transcript: &mut Transcript) {
        let result = event(line);
        let status = result.api_error_status.get();
        if status.is_none() && !self.has_own_message && !result.terminal_reason.is("api_error") {
            return transcript.fail(message);
        }
        let mut error =
            ModelError { status, likely_cause: self.kind, ..ModelError::worded(message) };
        let is_limit = result.api_error.is("usage_limit_reached");
        // Older versions have only the event that names the reset.
        let is_refused = status == Some(429) || self.kind == Some(FailureCause::RateLimit);
        if self.limit_resets_at.is_some() && (is_limit || is_refused && !self.is_using_overage) {
            error.cause = Some(FailureCause::UsageLimit);
            error.resets_at = self.limit_resets_at;
        } else if is_limit {
            error.likely_cause = Some(FailureCause::UsageLimit);
        } else if result.api_error.is("connection_failed") {
            error.cause = Some(FailureCause::Network);
        } else if self.kind.is_some_and(|kind| !kind.is_retryable()) {
            error.cause = self.kind;
        }
        transcript.fail_request(error);
    }
}

fn event(line: &str) -> Event<'_> {
    crate::json::object(line).unwrap_or_default()
}
