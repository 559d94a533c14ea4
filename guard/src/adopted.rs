//! The prompt of an automatic turn for work that the agent started its own way.
//!
//! That agent may never have heard of agentctl, so the prompt says what has happened and why it
//! speaks. Like every prompt, it holds nothing that the work printed.

use std::collections::HashMap;

use agentctl_journal::internal::{ChildSummary, Execution, Outcome, Snapshot, State};
use agentctl_journal::{Error, ExecutionId, Journal};

use crate::exit::Successor;
use crate::inert::inert_name;
use crate::reminder::ChildrenPrompt;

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
    fn of(snapshot: &Snapshot<'_>, child: &Execution) -> Result<Self, Error> {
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

impl Successor {
    /// Notes which of the listed children were adopted, and how they stand. If the journal cannot be
    /// read, the turn gets the usual reminder, whose command collects them just as well.
    pub(crate) fn note_adopted(&mut self, journal: &Journal) {
        let read = |snapshot: &Snapshot<'_>| -> Result<_, Error> {
            let mut fates = HashMap::new();
            for &ChildSummary { id, .. } in &self.children {
                if let Some(child) = snapshot.find(id)?
                    && child.adopted
                {
                    fates.insert(id, Fate::of(snapshot, &child)?);
                }
            }
            Ok(fates)
        };
        self.adopted = journal.read(journal.busy_deadline(), read).unwrap_or_default();
    }

    /// Whether the turn should take only the results that are ready. Adopted work that has outlasted
    /// the hold may never end, and the model must not go on waiting where the hold has given up.
    pub fn takes_only_ready(&self) -> bool {
        let mut running =
            self.children.iter().filter(|child| !child.state.is_terminal()).peekable();
        self.execution.held_until.is_some()
            && running.peek().is_some()
            && running.all(|child| self.adopted.contains_key(&child.id))
    }

    /// The prompt, for a route that carries whatever `fits`. `offer` says how to collect, and goes on
    /// from "To see the output, ".
    pub fn explanation(&self, fits: &dyn Fn(&str) -> bool, offer: &str) -> String {
        let opening = "This message is from agentctl, the program that runs this session. Work \
                       that you started in the background went on after your turn had ended, so \
                       your last answer came before its result:\n\n";
        let closing = format!(
            "\nTo see the output, {offer}\nIf the reply says that more is to come, do exactly the \
             same again. Then give your final answer, and say in it if any of the work failed or \
             is still running. No second reminder will come.\n"
        );
        let items = Vec::from_iter(self.children.iter().map(|child| item(child, &self.adopted)));
        let prompt =
            ChildrenPrompt { opening: opening.into(), agentctl: &[], closing: &closing, fits };
        prompt.longest(&items, self.outstanding).text
    }
}

fn item(child: &ChildSummary, adopted: &HashMap<ExecutionId, Fate>) -> String {
    let name = inert_name(&child.name);
    match adopted.get(&child.id) {
        Some(fate) => format!("- {name} {fate}\n"),
        None => format!("- {name} ({})\n", child.state),
    }
}
