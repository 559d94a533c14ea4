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
            "not enough credits",
            "no credits",
            "used all available credits",
            "no payment method",
            "budget has been exceeded",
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
            "monthly limit",
            "monthly quota",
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
            "missing api key",
            "invalid authentication",
            "invalid bearer token",
            "run /login",
            "authentication error",
            "authentication failed",
            "authentication required",
            "unauthenticated",
            "unauthorized",
            "not logged in",
            "log in again",
            "sign in again",
            "token has expired",
            "token is expired",
            "token has been revoked",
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
            "over capacity",
            "no capacity",
            "capacity unavailable",
            "capacity is unavailable",
            "high demand",
            "high load",
            "server error",
            "service unavailable",
            "bad gateway",
            "gateway timeout",
            "service temporarily unavailable",
        ],
    ),
    (
        Network,
        &[
            "econnreset",
            "econnrefused",
            "econnaborted",
            "etimedout",
            "enetunreach",
            "ehostunreach",
            "getaddrinfo",
            "dns error",
            "could not resolve host",
            "network is unreachable",
            "connection aborted",
            "connection closed",
            "connection dropped",
            "connection error",
            "connection failed",
            "connection lost",
            "connection refused",
            "connection reset",
            "connection timed out",
            "connection was closed",
            "cannot connect",
            "failed to connect",
            "unable to connect",
            "error sending request",
            "error decoding response body",
            "fetch failed",
            "network error",
            "premature close",
            "other side closed",
            "peer closed connection",
            "server disconnected",
            "typeerror: terminated",
            "socket hang up",
            "stream closed",
            "stream disconnected",
            "stream ended",
            "stream stalled",
            "stream timed out",
            "operation timed out",
            "request timed out",
            "connect timeout",
            "headers timeout",
            "body timeout",
            "idle timeout",
        ],
    ),
];

/// With a time these mean a limit, and without one an account that has no credit. OpenAI says the
/// first of such an account, and Google says it of any limit.
const USED_UP: [&str; 2] = ["exceeded your current quota", "out of extra usage"];
/// All that Codex may say of an account without credit.
const NO_QUOTA: &str = "quota exceeded.";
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
    let used_up = if names_reset { RateLimit } else { OutOfCredit };
    listed
        .chain(is_named(&USED_UP).then_some(used_up))
        .chain((words.trim() == NO_QUOTA).then_some(OutOfCredit))
        .chain((words.trim() == BROKEN_OFF).then_some(Network))
        .find(|&cause| can_come_with(cause, status))
}

/// One request that is larger than a whole minute's allowance is refused like a rate limit.
pub fn can_never_pass(words: &str) -> bool {
    words.contains("request too large for ")
}

/// Each plan has limits with names of its own, such as Claude Code's `your opus limit`.
pub fn speaks_of_allowance(words: &str) -> bool {
    words.contains("limit") || words.contains("quota")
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
