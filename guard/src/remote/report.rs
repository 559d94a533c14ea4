//! Where an execution stands, as the machine that runs it reports.

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::AgentRequest;
use agentctl_journal::internal::{
    Answer, Attempt, ContentSource, Control, Ending, ExitEvidence, Failure, IssueId, Label,
    LastActivity, LeftRunning, Liveness, Name, Notice, QueuePlace, Resumption, RunSettings,
    Shortfalls, Timestamp, Usage, Verification, Workspace,
};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    /// The reporter's clock, against which all of its other times are to be read.
    pub now: Timestamp,
    pub liveness: Liveness,
    pub started_at: Option<Timestamp>,
    pub deadline_at: Option<Timestamp>,
    /// Present for an automatic turn that is or was held.
    pub held_until: Option<Timestamp>,
    /// Whether its state is `waiting`: it is queued, held, or due for a retry.
    pub is_waiting: bool,
    pub queue: Option<QueuePlace>,
    pub retry_at: Option<Timestamp>,
    /// Whether it waits for a usage limit, until `retry_at`.
    pub is_paused: bool,
    pub attempts: Vec<Attempt>,
    /// Of these, the mirror keeps the messages and the answers.
    #[serde(default)]
    pub controls: Vec<Control>,
    pub workspace: Option<Box<Workspace>>,
    pub verification: Option<Box<Verification>>,
    pub attention: Option<String>,
    #[serde(default)]
    pub requests: Vec<AgentRequest>,
    pub issue: Option<IssueId>,
    pub settings: Option<RunSettings>,
    pub last_activity: Option<LastActivity>,
    pub end: Option<End>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct End {
    pub at: Timestamp,
    pub result: WireEnding,
    pub exit: Option<Box<ExitEvidence>>,
    /// The automatic turn that `exit` names.
    pub successor: Option<Box<Report>>,
    /// The turn that has resumed it there.
    pub resumed_by: Option<Box<ResumedTurn>>,
    /// The children that nobody there will collect, running services among them. None while a
    /// successor has that job.
    pub leftovers: Vec<ForgottenChild>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ResumedTurn {
    pub id: ExecutionId,
    pub resumption: Resumption,
    pub report: Report,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ForgottenChild {
    pub id: ExecutionId,
    pub name: String,
    pub adapter: Name,
    pub labels: Vec<Label>,
    pub omit_result: bool,
    pub service: bool,
    pub adopted: bool,
    pub created_at: Timestamp,
    pub report: Report,
}

/// An [`Ending`] on the wire.
#[derive(Debug, Serialize, Deserialize)]
pub struct WireEnding {
    failure: Option<Failure>,
    answer: Option<(Bytes, ContentSource)>,
    truncated: bool,
    native_exit_code: Option<i32>,
    signal: Option<i32>,
    usage: Option<Usage>,
    notices: Vec<Notice>,
    shortfalls: Shortfalls,
    #[serde(default)]
    left_running: Vec<LeftRunning>,
}

/// Any bytes, as a JSON string if they can be one.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bytes {
    Text(String),
    Raw(Vec<u8>),
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Raw(error.into_bytes()), Self::Text)
    }
}

impl From<Bytes> for Vec<u8> {
    fn from(bytes: Bytes) -> Self {
        match bytes {
            Bytes::Text(text) => text.into(),
            Bytes::Raw(raw) => raw,
        }
    }
}

impl Report {
    /// Of work that has been accepted and no more.
    pub fn new(now: Timestamp) -> Self {
        Self {
            now,
            liveness: Liveness::Alive,
            started_at: None,
            deadline_at: None,
            held_until: None,
            is_waiting: false,
            queue: None,
            retry_at: None,
            is_paused: false,
            attempts: Vec::new(),
            controls: Vec::new(),
            workspace: None,
            verification: None,
            attention: None,
            requests: Vec::new(),
            issue: None,
            settings: None,
            last_activity: None,
            end: None,
        }
    }
}

impl End {
    /// Of work that left no child.
    pub fn new(at: Timestamp, ending: Ending) -> Self {
        Self {
            at,
            result: ending.into(),
            exit: None,
            successor: None,
            resumed_by: None,
            leftovers: Vec::new(),
        }
    }
}

impl From<Ending> for WireEnding {
    fn from(ending: Ending) -> Self {
        let Ending {
            failure,
            answer,
            native_exit_code,
            signal,
            usage,
            notices,
            shortfalls,
            left_running,
        } = ending;
        let truncated = answer.as_ref().is_some_and(|answer| answer.truncated);
        let answer = answer.map(|answer| (answer.bytes.into(), answer.source));
        Self {
            failure,
            answer,
            truncated,
            native_exit_code,
            signal,
            usage,
            notices,
            shortfalls,
            left_running,
        }
    }
}

impl From<WireEnding> for Ending {
    fn from(told: WireEnding) -> Self {
        let WireEnding {
            failure,
            answer,
            truncated,
            native_exit_code,
            signal,
            usage,
            notices,
            shortfalls,
            left_running,
        } = told;
        let answer =
            answer.map(|(bytes, source)| Answer { bytes: bytes.into(), truncated, source });
        Self { failure, answer, native_exit_code, signal, usage, notices, shortfalls, left_running }
    }
}
