//! What is known about whoever reads a call's output: how much it takes, and whether it is still there.

use std::fs::File;
use std::time::Duration;

use agentctl_harness::{CLIS, ShellTool};
use agentctl_journal::internal::now;

use crate::call::Call;
use crate::environment::{CAPTURE_VARIABLE, Environment};
use crate::platform::file_identity;
use crate::{caller, owner_note};

/// What a shell tool passes on to its model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ToolLimits {
    pub bytes: usize,
    /// The limit if the command's exit status is not 0.
    pub bytes_on_failure: usize,
    pub line_bytes: Option<usize>,
    pub lines: Option<usize>,
    /// How long it listens to a command that it then leaves running.
    pub listens_for: Option<Duration>,
    /// When a wait that has no timeout of its own gives up.
    pub longest_wait: Option<Duration>,
}

impl ToolLimits {
    /// The limits of the shell tool that runs the caller, if it is an agent CLI's. A CLI that was
    /// started from another one's shell passes that one's variables on too, and then both apply.
    pub fn of(environment: &Environment) -> Option<Self> {
        let is_set = |name: &&str| environment.variable(name).is_some();
        let present: Vec<_> = tools().filter(|tool| tool.markers.iter().any(is_set)).collect();
        let is_imitated = |name: &&str| present.iter().any(|tool| tool.imitates.contains(name));
        let is_real =
            |tool: &&&ShellTool| tool.markers.iter().any(|name| is_set(name) && !is_imitated(name));
        present.iter().filter(is_real).map(|tool| Self::new(tool, environment)).reduce(Self::both)
    }

    /// As [`Self::of`], but for an unknown caller, what every known tool passes on.
    pub fn or_tightest(environment: &Environment) -> Self {
        let all = || tools().map(|tool| Self::new(tool, environment)).fold(Self::NONE, Self::both);
        Self::of(environment).unwrap_or_else(all)
    }

    const NONE: Self = Self {
        bytes: usize::MAX,
        bytes_on_failure: usize::MAX,
        line_bytes: None,
        lines: None,
        listens_for: None,
        longest_wait: None,
    };

    fn new(tool: &ShellTool, environment: &Environment) -> Self {
        let configured =
            tool.timeout_variable.and_then(|name| environment.variable(name)?.parse().ok());
        Self {
            bytes: tool.max_bytes,
            bytes_on_failure: tool.max_bytes_on_failure.unwrap_or(tool.max_bytes),
            line_bytes: tool.max_line_bytes,
            lines: tool.max_lines,
            listens_for: configured.map(Duration::from_millis).or(tool.listens_for),
            longest_wait: tool.longest_wait,
        }
    }

    fn both(self, other: Self) -> Self {
        fn least<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
            one.into_iter().chain(other).min()
        }
        Self {
            bytes: self.bytes.min(other.bytes),
            bytes_on_failure: self.bytes_on_failure.min(other.bytes_on_failure),
            line_bytes: least(self.line_bytes, other.line_bytes),
            lines: least(self.lines, other.lines),
            listens_for: least(self.listens_for, other.listens_for),
            longest_wait: least(self.longest_wait, other.longest_wait),
        }
    }

    /// What is left once other output of the same tool call has taken `bytes`.
    pub fn less(self, bytes: usize) -> Self {
        Self {
            bytes: self.bytes.saturating_sub(bytes),
            bytes_on_failure: self.bytes_on_failure.saturating_sub(bytes),
            ..self
        }
    }

    /// Whether the model gets all of `output` from a command that exits with `status`.
    pub fn passes(&self, output: &str, status: u8) -> bool {
        output.len() <= if status == 0 { self.bytes } else { self.bytes_on_failure }
            && self.lines.is_none_or(|most| output.lines().count() <= most)
            && self.line_bytes.is_none_or(|most| output.lines().all(|line| line.len() <= most))
    }
}

fn tools() -> impl Iterator<Item = &'static ShellTool> {
    CLIS.iter().filter_map(|cli| cli.shell_tool.as_ref())
}

/// Whether the execution that started this call has ended, and so left the call behind.
///
/// A call that began after that end may come from a shell that has merely kept the execution's ID.
/// It counts as left behind only if one of its `outputs` is still the pipe that the owner gave the
/// execution, whose bytes are now discarded.
pub fn turn_has_ended(call: &Call, outputs: &[File]) -> bool {
    let turn = call.read(|snapshot| caller::managed(&call.environment, snapshot));
    let Ok(Some(turn)) = turn else { return false };
    let Some(ended_at) = turn.terminal_at else {
        return owner_note::work_has_exited(call, turn.id);
    };
    let captured = call.environment.variable(CAPTURE_VARIABLE).unwrap_or_default();
    let is_captured =
        |output| captured.split(',').any(|pipe| Some(pipe) == file_identity(output).as_deref());
    ended_at >= now().before(call.started.elapsed()) || outputs.iter().any(is_captured)
}
