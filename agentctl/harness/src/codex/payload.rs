//! What the app server's notifications and results hold, and what they report apart from the turn.

use agentctl_journal::internal::{Failure, FailureCode, Usage};
use serde_json::Value;

use super::errors::RateLimits;
use super::item::Item;
use super::wording;
use crate::activity;
use crate::json::{Any, Text, shapes};
use crate::transcript::Transcript;

shapes! {
    /// The members of all the notifications and results that are read.
    #[serde(rename_all = "camelCase")]
    pub struct Payload<'a> {
        pub thread_id: Text,
        pub turn_id: Text,
        pub thread: Thread<'a>,
        pub turn: Turn<'a>,
        pub config: Value,
        pub sandbox: Sandbox<'a>,
        pub token_usage: TokenUsage<'a>,
        pub error: TurnError<'a>,
        pub will_retry: bool,
        pub rate_limits: RateLimits<'a>,
        pub summary: Text,
        pub details: Text,
        @pub item: Item<'a>,
    }

    pub struct Thread<'a> {
        pub id: Text,
    }

    pub struct Sandbox<'a> {
        pub r#type: &'a str,
    }

    pub struct Turn<'a> {
        pub id: Text,
        pub status: &'a str,
        pub error: TurnError<'a>,
    }

    #[serde(rename_all = "camelCase")]
    pub struct TurnError<'a> {
        pub message: Text,
        pub additional_details: Text,
        pub codex_error_info: Any,
    }

    #[serde(rename_all = "camelCase")]
    pub struct TokenUsage<'a> {
        total: Tokens<'a>,
        last: Tokens<'a>,
        model_context_window: u64,
    }

    #[serde(rename_all = "camelCase")]
    pub struct Tokens<'a> {
        total_tokens: u64,
        input_tokens: u64,
        cached_input_tokens: u64,
        output_tokens: u64,
    }
}

/// The server would go on without rules that it cannot parse, and so run what they forbid.
pub fn check_warning(warning: &Payload, transcript: &mut Transcript) {
    if warning.summary.short().is_some_and(|summary| wording::drops_rules(&summary)) {
        let details = warning.details.short().unwrap_or_default();
        let message = format!("codex cannot read its rules. Mend or remove the file: {details}");
        transcript.abort(Failure::new(FailureCode::NativeTurnFailed, message));
    }
}

pub fn note_retry(error: &TurnError, transcript: &mut Transcript) {
    let notice = error.message.short().unwrap_or_default();
    let text = activity::labelled(notice, error.additional_details.short());
    transcript.retrying(text, None);
}

pub fn record_usage(usage: &TokenUsage, transcript: &mut Transcript) {
    let total = usage.total.or_default();
    let meter = &mut transcript.meter;
    meter.totals = Usage {
        input_tokens: total.input_tokens.get(),
        cached_input_tokens: total.cached_input_tokens.get(),
        output_tokens: total.output_tokens.get(),
        ..Usage::default()
    };
    meter.turn.context_tokens = usage.last.or_default().total_tokens.get().filter(|&it| it > 0);
    meter.turn.context_window = usage.model_context_window.get();
}
