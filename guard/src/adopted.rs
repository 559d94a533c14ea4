//! The prompt of an automatic turn for work that the agent started its own way.
//!
//! That agent may never have heard of agentctl, so the prompt says what has happened and why it
//! speaks. Like every prompt, it holds nothing that the work printed.

use std::collections::HashMap;

use agentctl_journal::internal::{ChildSummary, Snapshot};
use agentctl_journal::{Error, ExecutionId, Journal};

use crate::exit::Successor;
use crate::fate::Fate;
use crate::inert::inert_name;
use crate::reminder::ChildrenPrompt;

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
