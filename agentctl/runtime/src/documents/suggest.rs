//! Builds the commands that an answer suggests. Each runs as it stands, from any directory.

use agentctl_guard::internal::collect_args;
use agentctl_journal::ExecutionId;

use crate::documents::{Effect, ExecutionDocument, NextAction};

#[derive(Debug, Clone)]
pub struct Suggest {
    agentctl: Vec<String>,
    /// The same without the flags that the caller's environment makes needless.
    shortest: Vec<String>,
}

impl Suggest {
    pub(crate) fn new(agentctl: Vec<String>, shortest: Vec<String>) -> Self {
        Self { agentctl, shortest }
    }

    /// The program and its global flags.
    pub fn agentctl(&self) -> &[String] {
        &self.agentctl
    }

    /// A whole command line, from the words after the global flags.
    pub fn argv(&self, words: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
        self.agentctl
            .iter()
            .cloned()
            .chain(words.into_iter().map(|word| word.to_string()))
            .collect()
    }

    /// A command that was built here, for the caller's own shell only. `None` for any other.
    pub fn shortened<'a>(&'a self, argv: &'a [String]) -> Option<Vec<&'a str>> {
        let words = argv.strip_prefix(&self.agentctl[..])?;
        Some(self.shortest.iter().chain(words).map(String::as_str).collect())
    }

    pub fn action(
        &self,
        label: &str,
        effect: Effect,
        words: impl IntoIterator<Item = impl ToString>,
    ) -> NextAction {
        NextAction {
            label: label.into(),
            argv: self.argv(words),
            mutates: effect != Effect::ReadOnly,
            side_effect_class: effect,
            preconditions: Vec::new(),
        }
    }

    /// A command that only reads.
    pub fn read(&self, label: &str, words: impl IntoIterator<Item = impl ToString>) -> NextAction {
        self.action(label, Effect::ReadOnly, words)
    }

    /// A command that writes to the journal, and nowhere else.
    pub fn write(&self, label: &str, words: impl IntoIterator<Item = impl ToString>) -> NextAction {
        self.action(label, Effect::LocalOperationalWrite, words)
    }

    pub fn collect(&self, label: &str, id: ExecutionId) -> NextAction {
        self.write(label, collect_args(id))
    }

    /// What to do about open work. A wait for a running service would never return.
    pub fn next_steps(&self, work: &ExecutionDocument) -> Vec<NextAction> {
        if work.is_running_service() {
            vec![self.read("See its output", ["logs", &work.id.to_string()])]
        } else if work.runs_without_owner {
            vec![self.stop_and_collect(work.id)]
        } else {
            vec![self.collect("Collect it", work.id)]
        }
    }

    /// For work that runs on without its owner.
    pub fn stop_and_collect(&self, id: ExecutionId) -> NextAction {
        self.action("Stop it, and collect its output so far", Effect::External, collect_args(id))
    }

    pub fn cancel(&self, id: ExecutionId) -> NextAction {
        self.action("Cancel it", Effect::External, ["cancel", &id.to_string()])
    }

    pub fn list_children(&self, id: ExecutionId) -> NextAction {
        self.read("List its children", ["children", "--execution", &id.to_string()])
    }

    pub fn salvage(&self, journal: &std::path::Path) -> NextAction {
        let to = format!("{}.salvaged", journal.display());
        self.write("Copy what is sound to a new journal", ["data", "salvage", "--to", &to])
    }
}
