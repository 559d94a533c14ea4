//! What each harness's module provides.

use agentctl_journal::internal::{Access, Failure, Recipe};

use crate::args::{Args, CommandLine, Reserved};
use crate::driver::Driver;
use crate::grant::Collector;
use crate::literal::Attaches;
use crate::protocol::{Caveat, Grant, PreparedTurn, Probe, TurnRequest, Unsupported};
use crate::transcript::Transcript;

pub const EVERY_LEVEL: &[Access] = &[Access::ReadOnly, Access::Coding, Access::Full];

#[derive(Debug)]
pub struct Harness {
    /// The value of `--harness`, and the provider of its sessions.
    pub name: &'static str,
    /// The names of its executable, the usual one first.
    pub programs: &'static [&'static str],
    /// The flags that a user's extra arguments may not contain.
    pub reserved: Reserved,
    /// Refuses what this harness cannot honour, above all an access level that it cannot enforce.
    pub vet: fn(&Recipe) -> Result<Vec<Caveat>, Unsupported>,
    pub start: Start,
    /// When this recipe's sessions can be resumed, or why they never can.
    pub resumes: fn(&Recipe) -> Result<ResumePolicy, String>,
    /// What an automatic turn of this recipe needs in order to collect.
    pub grant: fn(&Recipe, &Collector) -> Grant,
    /// Where it takes an `@` in its prompt for the name of a file to attach.
    pub attaches: Attaches,
    /// Whether it has a route on which the agent waits for the answers to its requests.
    pub can_ask: bool,
    /// Whether it exits without writing what its stdout had no room for.
    pub drops_unsent_output: bool,
    /// Whether its output shows every tool call, so that a turn without one has had no effect.
    pub reports_tool_calls: bool,
    /// The flag that gives the agent a schema for its answer, if no event shows that it has one.
    pub schema_flag: &'static str,
    /// Whether a resumed turn works in its own directory, rather than in the session's first.
    pub changes_directory: bool,
    /// Adds the arguments that show a session in the CLI's terminal UI.
    pub opens: Option<fn(CommandLine) -> CommandLine>,
    /// Whether these arguments make its CLI print what `driver` reads.
    pub recognises: fn(Args) -> bool,
    /// The driver for a command line that the user gave to `run`, if the harness supports that.
    pub driver: Option<MakeDriver>,
}

/// Works out how to run a turn of a vetted recipe.
type Start = fn(&TurnRequest, &mut Probe) -> Result<PreparedTurn, Failure>;

pub type MakeDriver = fn(Transcript) -> Box<dyn Driver>;

impl Harness {
    /// A harness that can only start turns.
    pub const fn new(name: &'static str, start: Start) -> Self {
        Self {
            name,
            programs: &[],
            reserved: Reserved { protocol: "", session: "", model: "", access: "" },
            vet: |_| Ok(Vec::new()),
            start,
            resumes: |recipe| Err(format!("{} cannot resume a session", recipe.harness)),
            grant: |_, _| Grant::default(),
            attaches: Attaches::Anywhere,
            can_ask: false,
            drops_unsent_output: false,
            reports_tool_calls: false,
            schema_flag: "",
            changes_directory: false,
            opens: None,
            recognises: |_| false,
            driver: None,
        }
    }
}

/// After which kinds of turn a session can be resumed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResumePolicy {
    /// Only after a completed turn, whether automatically or by `continue`.
    OnlyCompleted,
    /// Automatically after a completed turn, and by `continue` after any turn.
    AfterCompleted,
    /// As `AfterCompleted`, and also automatically after a failure that the CLI itself reported.
    AfterReportedFailure,
}

/// Refuses a recipe that asks for one of `levels`, which its harness cannot enforce.
pub fn refuse(
    recipe: &Recipe,
    levels: &[Access],
    reason: &str,
) -> Result<Vec<Caveat>, Unsupported> {
    let Some(level) = recipe.access.filter(|level| levels.contains(level)) else {
        return Ok(Vec::new());
    };
    Err(Unsupported {
        diagnostic_code: "access_unenforceable",
        message: format!(
            "{} cannot enforce --access {}: {reason}. Choose another harness, or leave out \
             --access to use its own settings",
            recipe.harness,
            level.as_str()
        ),
    })
}
