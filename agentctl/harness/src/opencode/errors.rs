//! What OpenCode says of a request to its model that failed.

use agentctl_journal::internal::FailureCause;

use crate::json::{Text, shapes};
use crate::outage::{ModelError, after_milliseconds};
use crate::transcript::Transcript;

/// Version 1 retries a request for as long as the provider asks, even hours, and prints no event
/// meanwhile. These flags make it log each failure on stderr.
pub const LOG_FLAGS: [&str; 3] = ["--print-logs", "--log-level", "ERROR"];

shapes! {
    #[serde(rename_all = "camelCase")]
    pub struct Error<'a> {
        /// The kind, in version 2.
        r#type: &'a str,
        /// The kind, in version 1.
        name: &'a str,
        message: Text,
        #[serde(alias = "statusCode")]
        status: u16,
        retry_after_ms: f64,
        response: Response<'a>,
        response_body: Text,
        response_headers: Headers<'a>,
        is_retryable: bool,
        /// Where version 1 puts all but the kind.
        data: Error<'a>,
    }

    struct Response<'a> {
        body: Text,
    }

    #[serde(rename_all = "kebab-case")]
    struct Headers<'a> {
        retry_after: &'a str,
    }
}

impl Error<'_> {
    pub fn to_model_error(&self, transcript: &Transcript) -> ModelError {
        let data = self.data.get();
        let details = data.as_ref().unwrap_or(self);
        let header = details.response_headers.or_default().retry_after.or_default().parse::<f64>();
        let wait_ms = details.retry_after_ms.get().or(header.ok().map(|seconds| seconds * 1000.0));
        let status = details.status.get();
        let likely_cause = match self.r#type.get().or(self.name.get()).unwrap_or_default() {
            "provider.auth" | "ProviderAuthError" => Some(FailureCause::Authentication),
            "provider.quota" if wait_ms.is_some() => Some(FailureCause::UsageLimit),
            "provider.quota" => Some(FailureCause::OutOfCredit),
            "provider.rate-limit" => Some(FailureCause::RateLimit),
            "provider.internal" => Some(FailureCause::Overloaded),
            "provider.transport" => Some(FailureCause::Network),
            "APIError" if status.is_none() && details.is_retryable.is_set() => {
                Some(FailureCause::Network)
            }
            _ => None,
        };
        let now = transcript.now();
        let mut error = ModelError {
            body: details.response.or_default().body.short().or(details.response_body.short()),
            status,
            likely_cause,
            ..ModelError::worded(details.message.short())
        };
        // A header may ask for a short wait although the body names the end of a long limit.
        error.resets_at =
            wait_ms.map(|it| after_milliseconds(&now, it)).max(error.named_reset(&now));
        error
    }
}

/// A line of version 1's log that says that a request of the agent's has failed.
#[derive(Debug)]
pub struct LoggedError<'a> {
    pub session: &'a str,
    pub message: &'a str,
}

impl<'a> LoggedError<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (fields, error) = line.strip_prefix("timestamp=")?.split_once(" error.")?;
        // The small model only gives the session a title.
        if !fields.contains(r#" message="stream error" "#) || fields.contains(" small=true") {
            return None;
        }
        let session = fields.split(' ').find_map(|field| field.strip_prefix("session.id="))?;
        let message = error.split_once('=')?.1.trim_end().trim_matches('"');
        Some(Self { session, message: message.trim_start_matches("AI_APICallError: ") })
    }
}
