//! The types that pass between an adapter and the owner.

use std::ffi::OsString;
use std::fmt::Debug;
use std::time::Duration;

use agentctl_journal::internal::{Ending, Failure, NativeSessionId, Recipe, Session};

use crate::activity::Activity;

/// Looks up an environment variable of the process that is asking.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// One turn of an agent, about to start.
#[derive(Debug, Clone, Copy)]
pub struct TurnRequest<'a> {
    pub recipe: &'a Recipe,
    pub prompt: &'a str,
    /// The session to resume, as its previous turn left it.
    pub resume: Option<&'a Session>,
}

/// One run of the recipe's executable, in the recipe's directory.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Invocation {
    pub args: Vec<String>,
    /// Added to the environment. Each value is a JSON object: see [`Self::merge_inherited`].
    pub env: Vec<(String, String)>,
    pub stdin: Vec<u8>,
    /// Whether stdin stays open after `stdin` is written, so that [`Observation::Send`] can follow.
    pub converses: bool,
}

/// How to run a turn, and the reader for its output.
#[derive(Debug)]
pub struct PreparedTurn {
    pub invocation: Invocation,
    pub reader: Box<dyn Reader>,
}

/// Runs a short command for an adapter that must ask its CLI something before a turn.
///
/// The owner runs it, so it can be cancelled, obeys the deadline, and does not delay the launch's
/// receipt.
pub type Probe<'a> = dyn FnMut(Invocation) -> Result<Probed, Failure> + 'a;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Probed {
    pub exit: ProcessExit,
    /// The first mebibyte of its output.
    pub stdout: Vec<u8>,
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProcessExit {
    Code(i32),
    Signal(i32),
    /// The owner stopped it after [`Observation::Finished`], so its exit status is ignored.
    Dismissed,
}

/// Something that the owner must act on while the work runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Observation {
    Session(NativeSessionId),
    Activity(Activity),
    Attention(String),
    /// The work no longer needs attention.
    Progress,
    /// Write these bytes to the work's stdin.
    Send(Vec<u8>),
    CloseStdin,
    /// The turn is over. Stop the process if it has not exited after a short grace period.
    Finished,
    /// The turn must not go on. Stop the process now.
    Abort,
}

/// Turns a process's output into a verdict, in memory that does not grow with the output.
pub trait Reader: Debug {
    /// Takes the next bytes of stdout, split anywhere.
    fn stdout(&mut self, chunk: &[u8], observations: &mut Vec<Observation>);

    /// Takes the next bytes of stderr, which the owner logs in any case.
    fn stderr(&mut self, _chunk: &[u8], _observations: &mut Vec<Observation>) {}

    /// Whether the CLI's events leave open which commands it is running. While they do, the owner
    /// looks at its processes once a second.
    fn needs_commands(&self) -> bool {
        false
    }

    /// Takes the commands that were running after the last bytes of stdout had been printed.
    fn commands(&mut self, _running: &[RunningCommand], _observations: &mut Vec<Observation>) {}

    /// Whether stdout is the answer itself, and so worth logging as it comes.
    fn stdout_is_answer(&self) -> bool {
        false
    }

    /// The turn is to be stopped. Returns what to write to stdin first, if its protocol has a way
    /// to ask for that.
    fn stop_request(&mut self) -> Option<Vec<u8>> {
        None
    }

    fn finish(self: Box<Self>, exit: ProcessExit) -> Verdict;
}

/// A process that a CLI has started in a group of its own, as its shell tool does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunningCommand {
    pub pid: u32,
    pub argv: Vec<String>,
}

/// What the output and the exit status showed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Verdict {
    /// The owner adds the exit status and the tail of stderr. After a cancel or a deadline it
    /// replaces the failure and keeps the partial answer.
    pub ending: Ending,
    /// `None` leaves the record's session as it was.
    pub session: Option<Session>,
    /// How long the CLI or its provider has asked to wait before another try.
    pub retry_delay: Option<Duration>,
    /// What came to light only at the end of the output.
    pub observations: Vec<Observation>,
}

/// A request that the harness cannot honour, which is refused before anything is recorded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unsupported {
    pub diagnostic_code: &'static str,
    /// Names the cause and the next step.
    pub message: String,
}

/// Something that the user should know about a request that goes ahead.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caveat {
    pub code: &'static str,
    pub message: String,
}
