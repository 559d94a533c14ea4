//! What two agentctl processes say over ssh: one request in, then messages out until `Done`.
//!
//! Each is one line, `agentctl-remote VERSION JSON`. The mark tells it from whatever a login
//! prints. The mark and the version are all that must stay the same in every later protocol.

use agentctl_guard::internal::{Bytes, Report};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    AcknowledgementSource, Control, Digest, Execution, Failure, Name, RequestKey,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::call::error::{Error, Result};
use crate::documents::{DecidedTask, Decision, Problem, ResumeDocument, Warning};
use crate::logs::{LogEnd, LogQuery};
use crate::task::{LaunchOptions, Task};

/// The hidden command that ssh starts on the other host.
pub const SUBCOMMAND: &str = "__remote";
/// Both ends must have the same version. Raise it whenever a request or a message changes.
pub(crate) const VERSION: u32 = 2;
const MARK: &str = "agentctl-remote ";
/// Room for the answers in one report, with every byte escaped.
pub(crate) const MAX_LINE_BYTES: usize = 128 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// Starts the work, unless it has been started or fenced. The prompt follows the line.
    Launch(Box<RemoteLaunch>),
    /// Fails as that launch would, and changes nothing.
    Vet(Box<RemoteLaunch>),
    /// Reports on each, and with `until_end` again at every change.
    Inquire {
        subjects: Vec<Subject>,
        until_end: bool,
    },
    Acknowledge {
        source: AcknowledgementSource,
        ids: Vec<ExecutionId>,
    },
    /// The client has checked that its caller may give this answer.
    Answer {
        id: ExecutionId,
        request: String,
        response: agentctl_harness::Response,
    },
    Logs(LogQuery),
    /// Resumes these executions and their descendants, and then reports on each of these.
    Resume {
        ids: Vec<ExecutionId>,
        rerun: bool,
        plan: bool,
    },
    /// Gives running work a message, unless it already has one with that ID.
    Steer {
        id: ExecutionId,
        message: Control,
        text: String,
    },
    /// Applies, discards or restores the worktrees of these executions, and reports on each.
    Decide {
        ids: Vec<ExecutionId>,
        decision: Decision,
        plan: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RemoteLaunch {
    pub(crate) id: ExecutionId,
    pub(crate) key: RequestKey,
    pub(crate) input_digest: Digest,
    pub(crate) name: String,
    pub(crate) adapter: Name,
    /// The nesting depth so far, so that launches which hop between hosts still reach the depth
    /// limit.
    pub(crate) depth: u32,
    /// Its ID, request key and name are as the user gave them. The host uses those above.
    pub(crate) options: LaunchOptions,
    pub(crate) task: Task,
    pub(crate) prompt_bytes: usize,
}

/// An execution that is asked about.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub(crate) id: ExecutionId,
    /// The key of its launch, if that was never confirmed. If it has not started by now, the server
    /// makes sure that it never does.
    pub(crate) fence: Option<RequestKey>,
    pub(crate) cancel: Option<Cancel>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Cancel {
    pub(crate) recursive: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Message {
    /// The first message, and then the heartbeat.
    Alive,
    Finding(ExecutionId, Finding),
    Warning(Warning),
    Log(Bytes),
    LogEnd(LogEnd),
    Decided(Box<DecidedTask>),
    Resumed(Box<ResumeDocument>),
    Done,
    Failed(Problem),
}

/// What the machine that runs an execution says about it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Finding {
    Found(Box<Report>),
    /// It never started and never will, or its record is gone for good.
    Over(Failure),
    /// Its state could not be found out.
    Trouble(Problem),
}

/// The request key that the far journal knows a launch by. The time tells it from other work
/// that was given the same ID.
pub(crate) fn launch_key(execution: &Execution) -> Result<RequestKey> {
    let key = format!("forwarded {} {}", execution.id, execution.created_at);
    key.parse().map_err(|error| Error::system("name the launch", error))
}

impl Cancel {
    pub(crate) fn of(execution: &Execution) -> Option<Self> {
        let recursive = execution.remote.as_ref()?.cancel_recursive;
        execution.cancel_requested_at.map(|_| Self { recursive })
    }
}

#[derive(Debug)]
pub(crate) enum Line<T> {
    Ours(T),
    /// Not of this protocol, such as a login banner.
    Noise,
    OtherVersion(u32),
    Garbled(serde_json::Error),
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = format!("{MARK}{VERSION} ").into_bytes();
    serde_json::to_writer(&mut line, value).map_err(|e| Error::system("encode a message", e))?;
    line.push(b'\n');
    Ok(line)
}

pub(crate) fn decode<T: DeserializeOwned>(line: &[u8]) -> Line<T> {
    let versioned = || {
        let (version, json) = str::from_utf8(line).ok()?.strip_prefix(MARK)?.split_once(' ')?;
        Some((version.parse().ok()?, json))
    };
    match versioned() {
        None => Line::Noise,
        Some((VERSION, json)) => serde_json::from_str(json).map_or_else(Line::Garbled, Line::Ours),
        Some((other, _)) => Line::OtherVersion(other),
    }
}
