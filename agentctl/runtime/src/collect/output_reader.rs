//! Who reads a call's output, and whether that reader is still there.

use std::fs::File;

use agentctl_harness::CLIS;
use agentctl_journal::internal::now;

use crate::call::environment::CAPTURE_VARIABLE;
use crate::call::{Call, caller};
use crate::control::owner_note;
use crate::platform::{Description, ReadEnd, file_identity, read_ends};
use crate::sessions;

/// Who is at the other end of an output. A later variant outranks an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reader {
    /// The program that ran the command. A file, a terminal, a socket and a reader that cannot be
    /// inspected also count as the caller.
    Caller,
    /// The shell that ran the command. It captures the output, as for `$(…)`, or has yet to start
    /// the next command of a pipeline.
    Shell,
    /// The next command of a pipeline.
    NextCommand,
}

impl Reader {
    pub fn of(output: &File) -> Self {
        read_ends(output).into_iter().map(Self::holding).max().unwrap_or(Self::Caller)
    }

    /// A shell makes its pipes to be inherited. A program that captures a command's output keeps
    /// its own end to itself, by having it closed on exec.
    fn holding(end: ReadEnd) -> Self {
        if end.is_stdin || is_built_in_filter(end) {
            Self::NextCommand
        } else if end.flags.closes_on_exec {
            Self::Caller
        } else if end.is_in_ancestor {
            Self::Shell
        } else {
            Self::NextCommand
        }
    }
}

/// A CLI that has `head`, `tail` and `grep` built in holds their pipes as well as its tool's own.
/// The tool reads without blocking, and the filters block.
fn is_built_in_filter(end: ReadEnd) -> bool {
    let mut clis =
        CLIS.iter().filter(|cli| cli.shell_tool.as_ref().is_some_and(|it| it.has_filters));
    end.flags.is_blocking
        && Description::of(end.pid)
            .is_some_and(|process| clis.any(|cli| sessions::runs(&process, cli.name())))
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
