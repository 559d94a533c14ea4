//! How adopted work has ended, in the words of a prompt.

use agentctl_journal::Error;
use agentctl_journal::internal::{Execution, Outcome, Snapshot, State};

/// Its number on Linux and on macOS.
const SIGPIPE: i32 = 13;

/// How an adopted child stands, as the end of a sentence about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, derive_more::Display)]
pub enum Fate {
    #[display("is still running")]
    Running,
    #[display("succeeded")]
    Succeeded,
    #[display("failed with exit status {_0}")]
    Exited(i32),
    #[display("was killed by signal {_0}")]
    Killed(i32),
    /// Some CLIs close a command's output when the command ends, though its job still writes there.
    #[display("was killed by SIGPIPE, probably because its output was not redirected to a file")]
    LostReader,
    #[display("was cancelled")]
    Cancelled,
    #[display("may have failed: its exit status is not known")]
    Unknown,
}

impl Fate {
    pub(crate) fn of(snapshot: &Snapshot<'_>, child: &Execution) -> Result<Self, Error> {
        Ok(match child.state {
            state if !state.is_terminal() => Self::Running,
            State::Completed => Self::Succeeded,
            State::Cancelled => Self::Cancelled,
            _ => match snapshot.outcome(child)? {
                Outcome { signal: Some(SIGPIPE), .. } => Self::LostReader,
                Outcome { signal: Some(signal), .. } => Self::Killed(signal),
                Outcome { native_exit_code: Some(status), .. } => Self::Exited(status),
                _ => Self::Unknown,
            },
        })
    }
}
