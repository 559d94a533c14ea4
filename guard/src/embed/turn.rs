use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use agentctl_journal::internal::{Execution, OwnerLock, Timestamp, now};
use agentctl_journal::{ExecutionId, Journal};

use super::{Children, Claim, Ended, Outcome, Receipt};
use crate::continuation::Offer;
use crate::error::Error;
use crate::exit::{Committed, Exit};

/// The variables that name a calling session or its shell tool. Work that inherited one would be
/// taken for a command of that session, so they are removed from its environment.
pub const CALLER_VARIABLES: [&str; 13] = [
    "AGENTCTL_CALLER_PROVIDER",
    "AGENTCTL_CALLER_NATIVE_SESSION_ID",
    "AGENTCTL_CALLER_SUBAGENT_ID",
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "OPENCODE_SESSION_ID",
    "OMPCODE",
    "CLAUDECODE",
    "CODEX_TOOL_CALL_ID",
    "GEMINI_CLI",
    "GEMINI_CLI_IN_SHELL",
    "OPENCODE",
];

/// What a turn shares with its successor.
#[derive(Debug)]
pub(super) struct Setting {
    pub(super) journal: Journal,
    /// Absolute, for commands that run elsewhere.
    pub(super) path: String,
    pub(super) continuation: bool,
}

/// A turn that is running in this process.
#[derive(Debug)]
#[must_use = "a turn that is dropped before `end` counts as lost"]
pub struct Turn {
    setting: Arc<Setting>,
    lock: OwnerLock,
    deadline: Option<Timestamp>,
}

impl Turn {
    pub(super) fn new(setting: Arc<Setting>, execution: &Execution, lock: OwnerLock) -> Self {
        Self { setting, lock, deadline: execution.deadline_at }
    }

    /// The ID by which `agentctl` knows it.
    pub fn id(&self) -> ExecutionId {
        self.lock.id()
    }

    /// Sets the environment of a command, so that what it launches through `agentctl` is this
    /// turn's child. Call it for every command that the agent runs.
    pub fn adopt<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for variable in CALLER_VARIABLES {
            command.env_remove(variable);
        }
        command
            .env("AGENTCTL_EXECUTION_ID", self.id().to_string())
            .env("AGENTCTL_JOURNAL", &self.setting.path)
    }

    /// Whether somebody has run `agentctl cancel` on it. No signal is sent, so ask between steps.
    /// It will end as cancelled, whatever outcome it commits.
    pub fn is_cancelled(&self) -> Result<bool, Error> {
        let journal = &self.setting.journal;
        journal.read(journal.busy_deadline(), |snapshot| {
            Ok(snapshot.execution(self.id())?.cancel_requested_at.is_some())
        })
    }

    /// How long it may still run. That is its [`timeout`](super::Launch::timeout), and 30 minutes
    /// at most for the extra turn. At zero, end it with [`Outcome::timed_out`].
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.since(now()))
    }

    /// Commits the outcome, and checks the turn's children in the same transaction.
    ///
    /// A waiter that this turn started does not count as a collector, since the turn is over.
    pub fn end(self, outcome: Outcome) -> Result<Ended, Uncommitted> {
        let Setting { journal, continuation, .. } = &*self.setting;
        let offer = if *continuation { Offer::lock(journal) } else { Offer::Disabled };
        let exit = Exit { offer, ..Exit::new(self.id(), outcome.0) };
        Box::new(Pending { turn: self, exit }).commit()
    }
}

#[derive(Debug)]
struct Pending {
    turn: Turn,
    exit: Exit,
}

impl Pending {
    fn commit(mut self: Box<Self>) -> Result<Ended, Uncommitted> {
        let Committed { execution, claim } = match self.exit.commit(&self.turn.setting.journal, now)
        {
            Ok(committed) => committed,
            Err(error) => return Err(Uncommitted { error: error.into(), pending: self }),
        };
        let Turn { setting, lock, .. } = self.turn;
        lock.release();
        Ok(Ended {
            children: Children::at_exit_of(&execution),
            claim: claim.map(|granted| Claim::new(Arc::clone(&setting), granted)),
            receipt: Receipt::new(setting, execution.id),
        })
    }
}

/// A commit failed, perhaps on a busy journal or a full disk. This value keeps the outcome, and
/// keeps the turn alive, so nothing is lost until it is dropped.
#[derive(Debug, thiserror::Error)]
#[error("the outcome of {} is not committed: {error}", pending.turn.id())]
pub struct Uncommitted {
    error: Error,
    pending: Box<Pending>,
}

impl Uncommitted {
    /// Why the commit failed.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// Tries again, checking the children afresh. If the failed attempt did go through, this
    /// returns what that attempt decided.
    pub fn retry(self) -> Result<Ended, Self> {
        self.pending.commit()
    }
}
