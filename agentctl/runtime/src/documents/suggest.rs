//! Builds the commands that an answer suggests. Each runs as it stands, from any directory.

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Stream;

use crate::documents::action::owned;
use crate::documents::{Action, Effect, ExecutionDocument, NextAction};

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
        [self.agentctl.clone(), owned(words)].concat()
    }

    /// The program and the global flags that the caller's own shell needs.
    pub fn shortest(&self) -> &[String] {
        &self.shortest
    }

    /// The shortest command that does this with brief output, for the caller's own shell only.
    pub fn shortest_in_brief(&self, next: &NextAction) -> Vec<String> {
        match &next.action {
            Action::Verbatim => next.argv.clone(),
            action => [self.shortest.clone(), action.words_in_brief()].concat(),
        }
    }

    pub fn offer(&self, label: &str, action: Action) -> NextAction {
        let spelled = NextAction::verbatim(label, action.effect(), self.argv(action.words()));
        NextAction { action, ..spelled }
    }

    /// As [`Self::offer`], with a command that asks for brief output.
    pub fn offer_in_brief(&self, label: &str, action: Action) -> NextAction {
        NextAction { argv: self.argv(action.words_in_brief()), ..self.offer(label, action) }
    }

    /// A command that no MCP tool stands for. Whatever a tool can do needs [`Self::offer`].
    pub fn action(
        &self,
        label: &str,
        effect: Effect,
        words: impl IntoIterator<Item = impl ToString>,
    ) -> NextAction {
        self.offer(label, Action::ShellOnly(effect, owned(words)))
    }

    /// Such a command that only reads.
    pub fn read(&self, label: &str, words: impl IntoIterator<Item = impl ToString>) -> NextAction {
        self.action(label, Effect::ReadOnly, words)
    }

    /// Such a command that writes to the journal, and nowhere else.
    pub fn write(&self, label: &str, words: impl IntoIterator<Item = impl ToString>) -> NextAction {
        self.action(label, Effect::LocalOperationalWrite, words)
    }

    pub fn collect(&self, label: &str, id: ExecutionId) -> NextAction {
        self.offer(label, Action::Collect(id))
    }

    /// What to do about open work. A wait for a running service would never return.
    pub fn next_steps(&self, work: &ExecutionDocument) -> Vec<NextAction> {
        if work.is_running_service() {
            vec![self.offer("See its output", Action::log(work.id, Stream::Stdout))]
        } else if work.runs_without_owner {
            vec![self.stop_and_collect(work.id)]
        } else {
            vec![self.collect("Collect it", work.id)]
        }
    }

    /// For work that runs on without its owner.
    pub fn stop_and_collect(&self, id: ExecutionId) -> NextAction {
        self.offer("Stop it, and collect its output so far", Action::StopAndCollect(id))
    }

    /// For work that waits for a retry or a usage limit.
    pub fn go_now(&self, id: ExecutionId) -> NextAction {
        self.action("Try it now", Effect::External, ["resume", &id.to_string()])
    }

    pub fn cancel(&self, id: ExecutionId) -> NextAction {
        self.offer("Cancel it", Action::Cancel { id, recursive: false, abandon: false })
    }

    pub fn list_children(&self, id: ExecutionId) -> NextAction {
        self.read("List its children", ["children", "--execution", &id.to_string()])
    }

    pub fn salvage(&self, journal: &std::path::Path) -> NextAction {
        let to = format!("{}.salvaged", journal.display());
        self.write("Copy what is sound to a new journal", ["data", "salvage", "--to", &to])
    }
}
