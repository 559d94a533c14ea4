//! The words in which CLIs and providers name a cause. All text here is in lower case.

use agentctl_journal::internal::FailureCause::{
    self, Authentication, Network, OutOfCredit, Overloaded, RateLimit, UsageLimit,
};

/// Phrases that contain one of those below and mean something else. They are taken out first.
const MISLEADING: [&str; 2] = [
    "not your usage limit",
    // Codex's words for a reply that a filter or the output limit has cut.
    "stream disconnected before completion: incomplete response",
];

/// The first row that matches decides. A narrow cause comes before a wide one, because an error
/// that names no credit often speaks of a limit too, and may come wrapped in a broken stream.
const PHRASES: [(FailureCause, &[&str]); 6] = [
    (
        OutOfCredit,
        &[
            "insufficient quota",
            "insufficient balance",
            "insufficient credit",
            "insufficient funds",
            "credit balance",
            "credits are depleted",
            "out of credits",
            "out of usage credits",
            "requires more credits",
            "payment required",
            "spend cap",
            "spending cap",
            "spend limit",
            "spending limit",
            "billing hard limit",
            "your specified api usage limits",
            "quota exceeded. check your plan",
            "to use codex with your chatgpt plan",
            // Google's words for a model of which the account's plan allows nothing.
            "limit: 0,",
        ],
    ),
    (
        UsageLimit,
        &[
            "usage limit",
            "daily quota",
            "daily limit",
            "weekly limit",
            "hour limit",
            "session limit",
            "hit your limit",
            "per day",
            "perday",
            "quota will reset",
        ],
    ),
    (
        Authentication,
        &[
            "invalid api key",
            "invalid x api key",
            "incorrect api key",
            "api key not valid",
            "api key expired",
            "api key is missing",
            "no api key",
            "authentication error",
            "authentication failed",
            "authentication required",
            "unauthenticated",
            "unauthorized",
            "not logged in",
            "log in again",
            "sign in again",
            "token has expired",
            "token refresh failed",
        ],
    ),
    (
        RateLimit,
        &[
            "rate limit",
            "too many requests",
            "resource exhausted",
            "perminute",
            "limiting requests",
        ],
    ),
    (
        Overloaded,
        &[
            "overloaded",
            "at capacity",
            "no capacity",
            "capacity unavailable",
            "capacity is unavailable",
            "high demand",
            "high load",
            "server error",
            "service unavailable",
            "bad gateway",
        ],
    ),
    (
        Network,
        &[
            "econnreset",
            "econnrefused",
            "etimedout",
            "enetunreach",
            "ehostunreach",
            "getaddrinfo",
            "connection closed",
            "connection dropped",
            "connection error",
            "connection failed",
            "connection lost",
            "connection refused",
            "connection reset",
            "connection was closed",
            "cannot connect",
            "unable to connect",
            "error sending request",
            "fetch failed",
            "network error",
            "premature close",
            "socket hang up",
            "stream closed",
            "stream disconnected",
            "stream ended",
            "stream stalled",
            "stream timed out",
            "operation timed out",
            "request timed out",
        ],
    ),
];

/// OpenAI says this of an account without credit. Google says it of any limit, and names a wait.
const OVER_QUOTA: &str = "exceeded your current quota";
/// All that Node.js says of a response that has broken off.
const BROKEN_OFF: &str = "terminated";

/// The cause that `words` name, among those that can come with `status`.
pub fn cause(words: &str, status: Option<u16>, names_reset: bool) -> Option<FailureCause> {
    // An error's code, such as `rate_limit_exceeded`, then reads like its message.
    let mut words = words.replace(['_', '-'], " ");
    for phrase in MISLEADING {
        words = words.replace(phrase, "");
    }
    let is_named = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let listed = PHRASES.iter().filter(|(_, phrases)| is_named(phrases)).map(|(cause, _)| *cause);
    let over_quota = if names_reset { RateLimit } else { OutOfCredit };
    listed
        .chain(words.contains(OVER_QUOTA).then_some(over_quota))
        .chain((words.trim() == BROKEN_OFF).then_some(Network))
        .find(|&cause| can_come_with(cause, status))
}

fn can_come_with(cause: FailureCause, status: Option<u16>) -> bool {
    match status {
        Some(408 | 429 | 500..=599) => cause != Authentication,
        // Some providers refuse a subscription that is used up with one of these.
        Some(402 | 403) => matches!(cause, OutOfCredit | Authentication | UsageLimit | RateLimit),
        // The request itself was refused, and the error may quote any part of the conversation.
        Some(400..=499) => !cause.is_retryable(),
        _ => true,
    }
}
