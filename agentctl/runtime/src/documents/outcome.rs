use agentctl_journal::internal::{
    Attempt, Availability, Content, Failure, LeftRunning, Notice, Outcome, State, Usage,
    Verification, Workspace,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::Warning;

/// How an execution ended.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "Outcome")]
pub struct OutcomeDocument {
    pub state: State,
    pub availability: Availability,
    pub native_exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub content: Option<AnswerText>,
    pub failure: Option<Failure>,
    /// Of all its attempts together.
    pub usage: Option<Usage>,
    /// If it had retries or repairs, each attempt, the last included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    /// Where it ran and what it changed, if that was followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Box<Workspace>>,
    /// The servers and daemons that it left behind. Nothing waits for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_running: Vec<LeftRunning>,
    /// What its check found, if that was run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Box<Verification>>,
    /// The answer exactly, for `--content`.
    #[serde(skip)]
    pub answer: Vec<u8>,
    /// What its logs lack. A reply gives these as warnings.
    #[serde(skip)]
    pub notices: Vec<Notice>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct AnswerText {
    /// The answer, with U+FFFD for any bytes that are not UTF-8.
    pub text: String,
    #[serde(flatten)]
    pub content: Content,
}

impl OutcomeDocument {
    pub fn new(outcome: Outcome, answer: Vec<u8>) -> Self {
        let text = || String::from_utf8_lossy(&answer).into_owned();
        Self {
            state: outcome.state,
            availability: outcome.availability,
            native_exit_code: outcome.native_exit_code,
            signal: outcome.signal,
            content: outcome.content.map(|content| AnswerText { text: text(), content }),
            failure: outcome.failure,
            usage: outcome.usage,
            attempts: Vec::new(),
            workspace: None,
            left_running: outcome.left_running,
            verification: None,
            answer,
            notices: outcome.notices,
        }
    }
}

/// Says what output was lost, and why.
pub fn notice_warning(notice: Notice) -> Warning {
    let message = match notice {
        Notice::StdoutLogCut => "the stdout log passed 16 MiB, so its middle was cut",
        Notice::StderrLogCut => "the stderr log passed 16 MiB, so its middle was cut",
        Notice::StdoutLogUnwritten => "the stdout log could not be written: check the disk",
        Notice::StderrLogUnwritten => "the stderr log could not be written: check the disk",
        Notice::ActivityLogCut => "the activity log passed 16 MiB, so its middle was cut",
        Notice::ActivityLogUnwritten => "the activity log could not be written: check the disk",
        Notice::VerifyLogCut => "the check's log passed 16 MiB, so its middle was cut",
        Notice::VerifyLogUnwritten => "the check's log could not be written: check the disk",
        Notice::OutputUnavailable => {
            "its output went where agentctl could not read it. To keep the output of a background \
             command, redirect it to a file in the project"
        }
        Notice::OutputLineSkipped => {
            "a line of the agent's output was skipped, being over 32 MiB or not valid JSON"
        }
    };
    Warning::new(notice.as_str(), message)
}
