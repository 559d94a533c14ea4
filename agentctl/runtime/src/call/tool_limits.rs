//! How much an agent CLI's tool carries to its model, and for how long it listens.

use std::time::Duration;

use agentctl_harness::{CLIS, ShellTool};

use crate::call::environment::Environment;

/// What a tool passes on to its model.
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
    pub fn of_shell(environment: &Environment) -> Option<Self> {
        let is_set = |name: &&str| environment.variable(name).is_some();
        let present: Vec<_> = tools().filter(|tool| tool.markers.iter().any(is_set)).collect();
        let is_imitated = |name: &&str| present.iter().any(|tool| tool.imitates.contains(name));
        let is_real =
            |tool: &&&ShellTool| tool.markers.iter().any(|name| is_set(name) && !is_imitated(name));
        present.iter().filter(is_real).map(|tool| Self::new(tool, environment)).reduce(Self::both)
    }

    /// What every known shell tool passes on.
    pub fn tightest(environment: &Environment) -> Self {
        tools().map(|tool| Self::new(tool, environment)).fold(Self::NONE, Self::both)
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
