//! Each provider's error for an [`Outage`].

use serde_json::{Value, json};

use crate::Outage;
use crate::http::Response;
use crate::outage::seconds_until;

const WEEK_SECONDS: u64 = 7 * 24 * 3600;

pub(super) fn anthropic(outage: Outage, is_streamed: bool) -> Response {
    let (status, kind, message) = match outage {
        Outage::UsageLimit { .. } | Outage::DailyQuota => {
            (429, "rate_limit_error", "This request would exceed your account's rate limit.")
        }
        Outage::RateLimit | Outage::RateLimitInStream => {
            (429, "rate_limit_error", "Number of requests has exceeded your per-minute rate limit.")
        }
        Outage::Overloaded | Outage::OverloadedInStream => (529, "overloaded_error", "Overloaded"),
        Outage::OutOfCredit => (
            400,
            "invalid_request_error",
            "Your credit balance is too low to access the Anthropic API.",
        ),
        Outage::Authentication => (401, "authentication_error", "invalid x-api-key"),
        Outage::Dropped | Outage::DroppedInStream => return Response::none(),
    };
    let document = json!({"type": "error", "error": {"type": kind, "message": message}});
    // After an error in a stream, Claude Code asks once more without streaming.
    if outage.is_in_stream() && is_streamed {
        return Response::typed_events([document]);
    }
    let response = Response::failure(status, &document);
    let Outage::UsageLimit { resets_at } = outage else { return response };
    response
        .header("anthropic-ratelimit-unified-status", "rejected")
        .header("anthropic-ratelimit-unified-reset", resets_at)
        .header("anthropic-ratelimit-unified-representative-claim", "five_hour")
}

pub(super) fn responses(outage: Outage) -> Response {
    let Some((status, error)) = openai(outage) else { return Response::none() };
    if outage.is_in_stream() {
        let response = json!({"id": "resp_0", "status": "failed", "error": error});
        return Response::typed_events([json!({"type": "response.failed", "response": response})]);
    }
    let response = Response::failure(status, &json!({"error": error}));
    let Outage::UsageLimit { resets_at } = outage else { return response };
    response
        .header("x-codex-primary-used-percent", 100)
        .header("x-codex-primary-window-minutes", 300)
        .header("x-codex-primary-reset-at", resets_at)
        .header("x-codex-secondary-used-percent", 40)
        .header("x-codex-secondary-window-minutes", WEEK_SECONDS / 60)
        .header("x-codex-secondary-reset-at", resets_at.saturating_add(WEEK_SECONDS))
}

pub(super) fn chat(outage: Outage) -> Response {
    let Some((status, error)) = openai(outage) else { return Response::none() };
    let document = json!({"error": error});
    match outage {
        Outage::UsageLimit { resets_at } => {
            Response::failure(status, &document).header("Retry-After", seconds_until(resets_at))
        }
        _ if outage.is_in_stream() => Response::events([document.to_string()]),
        _ => Response::failure(status, &document),
    }
}

/// The status and the error object, which both of OpenAI's APIs share.
fn openai(outage: Outage) -> Option<(u16, Value)> {
    let (status, kind, code, message) = match outage {
        Outage::UsageLimit { resets_at } => {
            let error = json!({
                "type": "usage_limit_reached",
                "message": "The usage limit has been reached",
                "plan_type": "plus",
                "resets_at": resets_at,
            });
            return Some((429, error));
        }
        Outage::DailyQuota => (
            429,
            "requests",
            "rate_limit_exceeded",
            "Rate limit reached for mock-model on requests per day (RPD): Limit 200, Used 200.",
        ),
        Outage::RateLimit | Outage::RateLimitInStream => (
            429,
            "tokens",
            "rate_limit_exceeded",
            "Rate limit reached for mock-model on tokens per min (TPM). Please try again in 1s.",
        ),
        Outage::Overloaded | Outage::OverloadedInStream => (
            503,
            "server_error",
            "server_is_overloaded",
            "Our servers are currently overloaded. Please try again later.",
        ),
        Outage::OutOfCredit => (
            429,
            "insufficient_quota",
            "insufficient_quota",
            "You exceeded your current quota, please check your plan and billing details.",
        ),
        Outage::Authentication => {
            (401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided.")
        }
        Outage::Dropped | Outage::DroppedInStream => return None,
    };
    Some((status, json!({"type": kind, "code": code, "message": message})))
}

pub(super) fn google(outage: Outage) -> Response {
    // Google words a limit for a minute or a day as OpenAI words an account without credit.
    const OVER_QUOTA: &str =
        "You exceeded your current quota, please check your plan and billing details.";
    let detail = |kind: &str, mut members: Value| {
        members["@type"] = format!("type.googleapis.com/google.rpc.{kind}").into();
        members
    };
    let quota = |id: &str| detail("QuotaFailure", json!({"violations": [{"quotaId": id}]}));
    let retry = |seconds: u64| detail("RetryInfo", json!({"retryDelay": format!("{seconds}s")}));
    let exhausted = |message: String, details| (429, "RESOURCE_EXHAUSTED", message, details);

    let (code, status, message, details) = match outage {
        Outage::UsageLimit { resets_at } => {
            let left = seconds_until(resets_at);
            let message = format!(
                "You have exhausted your capacity on this model. Your quota will reset after \
                 {}h{}m{}s.",
                left / 3600,
                left / 60 % 60,
                left % 60
            );
            let reason =
                json!({"reason": "QUOTA_EXHAUSTED", "domain": "cloudcode-pa.googleapis.com"});
            exhausted(message, vec![detail("ErrorInfo", reason), retry(left)])
        }
        Outage::DailyQuota => {
            exhausted(OVER_QUOTA.into(), vec![quota("GenerateRequestsPerDayPerProjectPerModel")])
        }
        Outage::RateLimit | Outage::RateLimitInStream => exhausted(
            format!("{OVER_QUOTA}\nPlease retry in 1s."),
            vec![quota("GenerateRequestsPerMinutePerProjectPerModel"), retry(1)],
        ),
        Outage::Overloaded | Outage::OverloadedInStream => {
            (503, "UNAVAILABLE", "The model is overloaded. Please try again later.".into(), vec![])
        }
        Outage::OutOfCredit => exhausted("Your prepayment credits are depleted.".into(), vec![]),
        Outage::Authentication => {
            let message = "API key not valid. Please pass a valid API key.".into();
            let reason = json!({"reason": "API_KEY_INVALID", "domain": "googleapis.com"});
            (400, "INVALID_ARGUMENT", message, vec![detail("ErrorInfo", reason)])
        }
        Outage::Dropped | Outage::DroppedInStream => return Response::none(),
    };
    let document =
        json!({"error": {"code": code, "message": message, "status": status, "details": details}});
    if outage.is_in_stream() {
        // Google ends a stream with the bare document, which is no event.
        Response::event_stream([document.to_string()].into_iter())
    } else {
        Response::failure(code, &document)
    }
}
