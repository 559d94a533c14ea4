//! Where an execution stands, as the machine that runs it reports.

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Answer, Attempt, ContentSource, Ending, ExitEvidence, Failure, IssueId, Label, LastActivity,
    Liveness, Name, Notice, QueuePlace, RunSettings, Shortfalls, Timestamp, Usage, Workspace,
};
use serde::{Deserialize, Serialize};

use super::protocol::Bytes;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    /// The reporter's clock, against which all of its other times are to be read.
    pub(crate) now: Timestamp,
    pub(crate) liveness: Liveness,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) deadline_at: Option<Timestamp>,
    /// Present for an automatic turn that is or was held.
    pub(crate) held_until: Option<Timestamp>,
    /// Whether it is at the gate.
    pub(crate) is_waiting: bool,
    pub(crate) queue: Option<QueuePlace>,
    pub(crate) retry_at: Option<Timestamp>,
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) workspace: Option<Box<Workspace>>,
    pub(crate) attention: Option<String>,
    pub(crate) issue: Option<IssueId>,
    pub(crate) settings: Option<RunSettings>,
    pub(crate) last_activity: Option<LastActivity>,
    pub(crate) end: Option<End>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct End {
    pub(crate) at: Timestamp,
    pub(crate) result: WireEnding,
    pub(crate) exit: Option<Box<ExitEvidence>>,
    /// The automatic turn that `exit` names.
    pub(crate) successor: Option<Box<Report>>,
    /// The children that nobody there will collect, running services among them. None while a
    /// successor has that job.
    pub(crate) leftovers: Vec<ForgottenChild>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ForgottenChild {
    pub(crate) id: ExecutionId,
    pub(crate) name: String,
    pub(crate) adapter: Name,
    pub(crate) labels: Vec<Label>,
    pub(crate) omit_result: bool,
    pub(crate) service: bool,
    pub(crate) created_at: Timestamp,
    pub(crate) report: Report,
}

/// An [`Ending`] on the wire.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct WireEnding {
    failure: Option<Failure>,
    answer: Option<(Bytes, ContentSource)>,
    truncated: bool,
    native_exit_code: Option<i32>,
    signal: Option<i32>,
    usage: Option<Usage>,
    notices: Vec<Notice>,
    shortfalls: Shortfalls,
}

impl Report {
    /// Of work that has been accepted and no more.
    pub(crate) fn new(now: Timestamp) -> Self {
        Self {
            now,
            liveness: Liveness::Alive,
            started_at: None,
            deadline_at: None,
            held_until: None,
            is_waiting: false,
            queue: None,
            retry_at: None,
            attempts: Vec::new(),
            workspace: None,
            attention: None,
            issue: None,
            settings: None,
            last_activity: None,
            end: None,
        }
    }
}

impl End {
    /// Of work that left no child.
    pub(crate) fn new(at: Timestamp, ending: Ending) -> Self {
        Self { at, result: ending.into(), exit: None, successor: None, leftovers: Vec::new() }
    }
}

impl From<Ending> for WireEnding {
    fn from(
        Ending { failure, answer, native_exit_code, signal, usage, notices, shortfalls }: Ending,
    ) -> Self {
        let truncated = answer.as_ref().is_some_and(|answer| answer.truncated);
        let answer = answer.map(|answer| (answer.bytes.into(), answer.source));
        Self { failure, answer, truncated, native_exit_code, signal, usage, notices, shortfalls }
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
        } = told;
        let answer =
            answer.map(|(bytes, source)| Answer { bytes: bytes.into(), truncated, source });
        Self { failure, answer, native_exit_code, signal, usage, notices, shortfalls }
    }
}
