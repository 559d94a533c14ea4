//! The types with which the owner asks an adapter how to start a turn.

use std::ffi::OsString;
use std::path::PathBuf;

use agentctl_journal::internal::{ControlId, Failure, Recipe, Session};

use crate::driver::{Driver, ProcessExit};
use crate::outage::Clock;

/// Looks up an environment variable of the process that is asking.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// One turn of an agent, about to start.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations, reason = "it holds a prompt and an environment")]
pub struct TurnRequest<'a> {
    pub recipe: &'a Recipe,
    pub program: Program,
    pub prompt: &'a str,
    /// Whether agentctl has written the prompt. It may then quote any program's output, so the CLI
    /// must not expand an `@path` or a slash command in it.
    pub is_own_prompt: bool,
    /// If the prompt ends with messages that were escaped, the same without the escapes. It is for a
    /// route that can turn expansion off.
    pub unescaped_prompt: Option<&'a str>,
    /// New for each process, so that its CLI can say when it has taken the prompt.
    pub prompt_id: Option<ControlId>,
    /// The session to resume, as its previous turn left it.
    pub resume: Option<&'a Session>,
    /// The environment that the CLI will inherit.
    pub variables: Variables<'a>,
    /// What an automatic turn is allowed beyond its access level.
    pub grant: Option<&'a Grant>,
    pub clock: Clock,
}

impl<'a> TurnRequest<'a> {
    /// A turn whose prompt is the user's.
    pub fn new(recipe: &'a Recipe, prompt: &'a str, resume: Option<&'a Session>) -> Self {
        Self {
            recipe,
            program: Program::Direct,
            prompt,
            is_own_prompt: false,
            unescaped_prompt: None,
            prompt_id: None,
            resume,
            variables: &|_| None,
            grant: None,
            clock: jiff::ZonedDateTime::now,
        }
    }
}

/// How a turn collects, which its prompt has to say.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Means {
    #[default]
    Command,
    /// The tool `await`, because the command cannot collect from inside the turn's sandbox.
    ToolInSandbox,
    /// The tool `await`, because the turn may not run the command.
    Tool,
}

/// What an automatic turn is allowed so that it can collect. The default is for
/// a turn that can run the command as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Grant {
    pub means: Means,
    /// A file that must exist before the turn starts, and its contents.
    pub file: Option<(PathBuf, String)>,
    /// These go after all other arguments.
    pub(crate) args: Vec<String>,
    /// A variable that holds a JSON object, and the members to add to it.
    pub(crate) config: Option<(&'static str, String)>,
    /// The command for which the driver says yes when the agent asks.
    pub(crate) approved_command: Option<String>,
}

impl Grant {
    pub(crate) fn add_to(&self, invocation: &mut Invocation) -> Result<(), Failure> {
        invocation.args.extend_from_slice(&self.args);
        self.config.as_ref().map_or(Ok(()), |(name, more)| invocation.add_config(name, more))
    }
}

/// Major, minor and patch.
pub type Version = [u32; 3];

/// What the owner can tell of a recipe's executable without running it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Program {
    /// The CLI itself, from a package that states its version.
    Packaged(Version),
    /// The CLI itself, or something that only hands its arguments and its stdin on to it.
    Direct,
    /// Somebody's own program. It may read its stdin to the end before it starts the CLI, and it
    /// may do its whole work when it is asked for its version.
    Wrapper,
}

/// One run of the recipe's executable, in the recipe's directory.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Invocation {
    pub args: Vec<String>,
    /// Added to the environment. For a value that is a JSON object, see [`Self::merge_inherited`].
    pub env: Vec<(String, String)>,
    pub stdin: Vec<u8>,
    /// Whether stdin stays open after `stdin` is written, so that the driver can send more.
    pub converses: bool,
}

/// How to run a turn, and the driver that speaks to its process.
#[derive(Debug)]
pub struct PreparedTurn {
    pub invocation: Invocation,
    pub driver: Box<dyn Driver>,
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
