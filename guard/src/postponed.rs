//! The prompt of an automatic turn with a child that will do nothing for a long time, because it
//! waits for a usage limit or a retry. A model that is told to wait for it might do so for days.

use std::collections::HashMap;
use std::time::Duration;

use agentctl_journal::internal::{ChildSummary, Snapshot, Timestamp, WaitingFor, now};
use agentctl_journal::{Error, ExecutionId, Journal};

use crate::exit::Successor;
use crate::inert::inert_name;
use crate::reminder::ChildrenPrompt;

/// A wait that ends sooner than this is still worth the turn's time.
const WORTH_WAITING: Duration = Duration::from_mins(10);

/// The children whose wait is not worth the turn's time: what each waits for, and until when.
#[derive(Debug, Default)]
pub struct Postponed(HashMap<ExecutionId, (WaitingFor, Timestamp)>);

impl Postponed {
    /// If the journal cannot be read there are none, and the turn gets the usual reminder.
    pub fn among(journal: &Journal, children: &[ChildSummary]) -> Self {
        let soon = now().after(WORTH_WAITING);
        let read = |snapshot: &Snapshot<'_>| -> Result<_, Error> {
            let mut waits = HashMap::new();
            for &ChildSummary { id, .. } in children.iter().filter(|it| !it.state.is_terminal()) {
                if let Some(child) = snapshot.find(id)?
                    && let Some(wait) = child.waiting_for().zip(child.retry_at)
                    && wait.1 > soon
                {
                    waits.insert(id, wait);
                }
            }
            Ok(Self(waits))
        };
        journal.read(journal.busy_deadline(), read).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The prompt, for a route that carries whatever `fits`. `offer` says how to collect what is
    /// ready, and goes on from "To collect what has ended, ".
    pub fn prompt(&self, turn: &Successor, fits: &dyn Fn(&str) -> bool, offer: &str) -> String {
        let opening = "You ended your turn without collecting work that you started. Some of it \
                       cannot go on for a long time, so do not wait for it:\n\n";
        let closing = format!(
            "\nTo collect what has ended, {offer}\nIf the reply says that more is to come, do \
             exactly the same again. Then give your final answer. Say in it which work has failed, \
             and which has not ended: that goes on by itself, and `agentctl inbox` lists it. No \
             second reminder will come.\n"
        );
        let items = Vec::from_iter(turn.children.iter().map(|child| self.item(child)));
        let prompt =
            ChildrenPrompt { opening: opening.into(), agentctl: &[], closing: &closing, fits };
        prompt.longest(&items, turn.outstanding).text
    }

    fn item(&self, ChildSummary { id, name, state, .. }: &ChildSummary) -> String {
        let standing = match self.0.get(id) {
            Some((WaitingFor::UsageLimit, at)) => format!("waits for a usage limit until {at:.0}"),
            Some((_, at)) => format!("has failed, and is tried again at {at:.0}"),
            None => state.to_string(),
        };
        format!("- {} ({standing})\n", inert_name(name))
    }
}
