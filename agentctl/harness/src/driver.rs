//! The one interface through which an owner speaks to the process that it runs.
//!
//! A driver does no I/O. The owner gives it each [`Input`] and carries out the [`Effect`]s that it
//! returns, so a whole conversation can be tested without a process.

use std::fmt::Debug;

use agentctl_journal::internal::{AgentRequest, ControlId, Ending, Name, NativeSessionId, Session};

use crate::activity::{Activity, summary};
use crate::mentions::without_prompt;
use crate::response::Response;

/// Speaks one CLI's protocol for one run of its process, in memory that does not grow with the
/// output. The driver of a one-way CLI ignores the inputs that it has no way to pass on.
pub trait Driver: Debug {
    fn on(&mut self, input: Input<'_>) -> Vec<Effect>;

    /// What the process prints on stdout. This never changes during a run.
    fn stdout_kind(&self) -> StdoutKind;
}

/// Something that has happened to the process, or that the owner wants of it.
///
/// A [`Driver`] gets output as bytes, split anywhere. An adapter whose CLI prints lines gets the
/// same inputs as `Input<str>`, one whole line at a time.
#[derive(Debug)]
pub enum Input<'a, Output: ?Sized = [u8]> {
    Stdout(&'a Output),
    Stderr(&'a Output),
    /// The commands that were running after the last bytes of stdout had been printed. See
    /// [`Effect::WatchCommands`].
    Commands(&'a [RunningCommand]),
    /// The turn waits no longer for its [`Effect::Background`] commands, so the CLI is to exit.
    /// `servers` has the ids of those that were not meant to end. The others are abandoned.
    StopWaiting {
        servers: &'a [String],
    },
    /// Text for the model. It is given only after [`Effect::PromptReceived`]. A driver that can no
    /// longer pass it on ignores it, and the message then gets a further round.
    Message {
        id: ControlId,
        text: &'a str,
    },
    /// The [`Self::Stop`] that follows is for a message, and the session will be resumed at once.
    Interrupting,
    /// Somebody has answered the request with this key. If that still waits, [`Effect::Answered`] is
    /// among the effects.
    Answer(u32, &'a Response),
    /// The turn is to be stopped. A driver whose protocol can ask for that answers with
    /// [`Effect::Send`], and the process then gets time to obey before it is signalled.
    Stop,
    /// The process has exited and its output has been read. This is the last input, and the last
    /// of its effects is the [`Effect::Verdict`].
    Exit(ProcessExit),
}

/// Something that the owner must do or record.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    Session(NativeSessionId),
    /// The session cannot be resumed, so its turn must not be interrupted.
    Unresumable,
    Activity(Activity),
    /// The CLI has begun to repeat a failed request to its model, or the model has answered again.
    /// Nothing that the CLI prints in between is progress.
    Retrying(bool),
    Attention(String),
    /// The work no longer needs attention.
    Progress,
    /// The agent waits for an answer. The key names the request for this run of the process.
    Asked(u32, AgentRequest),
    Answered(u32),
    /// The agent no longer waits for that answer.
    Withdrawn(u32),
    /// Write these bytes to the work's stdin.
    Send(Vec<u8>),
    CloseStdin,
    /// The CLI has confirmed that its session has the prompt, and it takes [`Input::Message`].
    PromptReceived,
    /// The CLI has confirmed that this message is in its session, and goes to the model next.
    MessageReceived(ControlId),
    /// The prompt was confirmed, and has been kept from the model all the same, as by a hook.
    PromptRefused,
    /// The same for a message, or nobody can tell whether the session has it. It is not sent again.
    MessageRefused(ControlId),
    /// The CLI's events leave open which commands it is running, so give [`Input::Commands`] once
    /// a second. A process that is named after `cli` is a server of its own, not a command.
    WatchCommands {
        cli: Name,
    },
    UnwatchCommands,
    /// The model has ended its turn, and the CLI stays because it still runs these commands, oldest
    /// first. Each list replaces the one before, and an empty one ends the wait.
    Background(Vec<BackgroundCommand>),
    /// A listed command that does not wake the model has ended. It comes before the list that
    /// lacks it.
    BackgroundEnded(BackgroundEnd),
    /// The turn is over. Stop the process if it has not exited after a short grace period.
    Finished,
    /// The turn must not go on. Stop the process now.
    Abort,
    Verdict(Box<Verdict>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StdoutKind {
    /// An agent's events. Only the answer in them is worth logging.
    Events,
    /// An agent's answer as plain text, which is logged as it comes.
    Answer,
    /// Whatever a plain command prints. It is logged as it comes, and the latest line of either
    /// stream shows what the command is doing.
    CommandOutput,
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProcessExit {
    Code(i32),
    Signal(i32),
    /// There is no status to judge it by, as when the owner stopped it after [`Effect::Finished`].
    Dismissed,
}

/// A process that a CLI has started in a group of its own, as its shell tool does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunningCommand {
    pub pid: u32,
    pub argv: Vec<String>,
}

/// A command that a CLI goes on running after the model's turn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BackgroundCommand {
    /// The CLI's own id for it.
    pub id: String,
    /// The shell line, as the model wrote it.
    pub line: String,
    /// False for work such as a subagent, which runs inside the CLI. `line` then describes it.
    pub is_process: bool,
    /// Whether the CLI tells the model by itself when the command ends.
    pub wakes_model: bool,
}

impl BackgroundCommand {
    /// What to call it wherever it is shown or stored: one short line that holds no prompt.
    pub fn name(&self) -> String {
        summary(&without_prompt(self.line.clone()))
    }
}

/// How a [`BackgroundCommand`] has ended, as its CLI reports it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BackgroundEnd {
    pub id: String,
    pub exit_code: Option<i32>,
    pub output: Option<Vec<u8>>,
}

/// What the output and the exit status showed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Verdict {
    /// The owner adds the exit status and the tail of stderr. After a cancel or a deadline it
    /// replaces the failure and keeps the partial answer.
    pub ending: Ending,
    /// `None` leaves the record's session as it was.
    pub session: Option<Session>,
}
