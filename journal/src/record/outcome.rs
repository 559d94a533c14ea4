use serde::{Deserialize, Serialize};

use super::{Record, State, require};
use crate::value::{Digest, ExecutionId, Table, Timestamp, keywords};

/// A longer answer is cut; the whole stays in the log.
pub const MAX_ANSWER_BYTES: usize = 1 << 20;
/// Bounds a failure's message and its tail of stderr, so that an outcome always fits a record.
pub const MAX_DETAIL_BYTES: usize = 8 << 10;
/// The most servers and daemons that an outcome lists.
pub const MAX_LEFT_RUNNING: usize = 32;

/// How an execution ended. The answer has a row of its own, which no listing reads.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub execution_id: ExecutionId,
    pub state: State,
    pub availability: Availability,
    pub native_exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub content: Option<Content>,
    pub failure: Option<Failure>,
    pub usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_running: Vec<LeftRunning>,
}

/// A server or a daemon that was still there a second after the work had ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LeftRunning {
    /// Its command line, as `run` would name it.
    pub command: String,
    pub pid: u32,
    /// It was a background command of the agent's CLI, which stopped it on exiting.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ended_with_cli: bool,
}

keywords! {
    /// Whether the journal holds an answer.
    Availability {
        Stored = "stored",
        OmittedByPolicy = "omitted_by_policy",
        UnavailableAtSource = "unavailable_at_source",
    }
}

/// Describes the stored bytes of an answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Content {
    pub bytes: usize,
    pub sha256: Digest,
    pub truncated: bool,
    pub source: ContentSource,
}

keywords! {
    /// Where an answer came from.
    ContentSource {
        Stdout = "stdout",
        /// The harness's final answer.
        Result = "result",
        /// What the harness had said when its turn failed or was stopped.
        Partial = "partial",
    }
}

/// Why an execution did not complete.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Failure {
    pub code: FailureCode,
    pub message: String,
    /// Whether the same launch may succeed later.
    pub retryable: bool,
    /// Why the agent's model could not be used, if that is why it failed and its CLI has said so.
    pub cause: Option<FailureCause>,
    /// When another try may succeed, if the CLI or its provider has named a time.
    pub resets_at: Option<Timestamp>,
    pub stderr_tail: Option<String>,
}

impl Failure {
    /// A failure that a retry would only repeat.
    pub fn new(code: FailureCode, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { code, message, retryable: false, cause: None, resets_at: None, stderr_tail: None }
    }

    /// Names the cause, which also decides whether the failure is retryable.
    pub fn caused_by(self, cause: FailureCause) -> Self {
        Self { cause: Some(cause), retryable: cause.is_retryable(), ..self }
    }

    pub fn retryable(self, retryable: bool) -> Self {
        Self { retryable, ..self }
    }
}

keywords! {
    FailureCode {
        NonzeroExit = "nonzero_exit",
        Signal = "signal",
        SpawnFailed = "spawn_failed",
        DeadlineExceeded = "deadline_exceeded",
        Cancelled = "cancelled",
        OwnerLost = "owner_lost",
        NativeTurnFailed = "native_turn_failed",
        ResultExtractionFailed = "result_extraction_failed",
        SessionMismatch = "session_mismatch",
        RemoteFailure = "remote_failure",
        /// Its check did not exit 0.
        VerificationFailed = "verification_failed",
        /// Adopted work has ended, and nothing could tell how.
        ExitStatusUnknown = "exit_status_unknown",
    }
}

keywords! {
    /// Why an agent could not use its model.
    FailureCause {
        /// An allowance for a period, such as five hours or a day, is used up.
        UsageLimit = "usage_limit",
        /// Too many requests or tokens in a short time.
        RateLimit = "rate_limit",
        /// The provider has no capacity, or has failed by itself.
        Overloaded = "overloaded",
        /// The connection could not be made, was dropped or timed out.
        Network = "network",
        /// The account must be paid for.
        OutOfCredit = "out_of_credit",
        /// The key or the sign-in is missing or was refused.
        Authentication = "authentication",
    }
}

impl FailureCause {
    /// Whether it passes without anybody doing anything.
    pub fn is_retryable(self) -> bool {
        !matches!(self, Self::OutOfCredit | Self::Authentication)
    }
}

/// What one turn cost. A figure that the harness did not report is null, never 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cached_input_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    /// The size of the last real model call, not a sum.
    pub context_tokens: Option<u64>,
    pub context_window: Option<u64>,
}

keywords! {
    /// Output that was lost although the run went on.
    Notice {
        StdoutLogCut = "stdout_log_cut",
        StderrLogCut = "stderr_log_cut",
        StdoutLogUnwritten = "stdout_log_unwritten",
        StderrLogUnwritten = "stderr_log_unwritten",
        OutputLineSkipped = "output_line_skipped",
        ActivityLogCut = "activity_log_cut",
        ActivityLogUnwritten = "activity_log_unwritten",
        VerifyLogCut = "verify_log_cut",
        VerifyLogUnwritten = "verify_log_unwritten",
        OutputUnavailable = "output_unavailable",
    }
}

impl Record for Outcome {
    const TABLE: Table = Table::Outcomes;

    fn key(&self) -> Vec<u8> {
        self.execution_id.key().into()
    }

    fn validate(&self) -> Result<(), &'static str> {
        let stored = self.availability == Availability::Stored;
        let completed = self.state == State::Completed;
        require(self.state.is_terminal(), "an outcome that is not terminal")?;
        require(stored == self.content.is_some(), "availability and content disagree")?;
        require(completed == self.failure.is_none(), "state and failure disagree")?;
        let bytes = self.content.as_ref().map_or(0, |content| content.bytes);
        require(bytes <= MAX_ANSWER_BYTES, "an answer over 1 MiB")
    }

    fn fits_format_1(&self) -> bool {
        let known = [
            Notice::StdoutLogCut,
            Notice::StderrLogCut,
            Notice::StdoutLogUnwritten,
            Notice::StderrLogUnwritten,
            Notice::OutputLineSkipped,
        ];
        let is_new = |failure: &Failure| {
            failure.code == FailureCode::VerificationFailed
                || failure.cause.is_some()
                || failure.resets_at.is_some()
        };
        !self.failure.as_ref().is_some_and(is_new)
            && self.notices.iter().all(|notice| known.contains(notice))
    }
}

/// The longest prefix of `bytes` that fits `limit` and does not end inside a UTF-8 character.
pub fn cut_at_character(bytes: &[u8], limit: usize) -> &[u8] {
    if bytes.len() <= limit {
        return bytes;
    }
    let starts_character = |&end: &usize| bytes[end] & 0xC0 != 0x80;
    &bytes[..(limit.saturating_sub(3)..=limit).rev().find(starts_character).unwrap_or(limit)]
}
