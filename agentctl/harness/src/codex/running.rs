//! The calls and subagents that an app server is running, in all the threads of one turn.

use std::collections::BTreeMap;

use super::SUBAGENT;
use super::item::Item;
use crate::answer::MAX_TEXT_BYTES;
use crate::driver::{BackgroundCommand, BackgroundEnd};
use crate::mentions::only_awaits;
use crate::native_work::MAX_RUNNING;
use crate::process::append_limited;

#[derive(Debug, Default)]
pub struct Running {
    /// Oldest first.
    calls: Vec<Call>,
    /// By their threads. The server may have other threads too, for chores of its own.
    subagents: BTreeMap<String, Subagent>,
}

#[derive(Debug)]
pub struct Call {
    /// It includes the thread, because an item's own id is unique only there.
    id: String,
    pub thread: String,
    pub process: Option<String>,
    name: String,
    /// The shell line, if it is a command.
    line: Option<String>,
}

#[derive(Debug, PartialEq)]
enum Subagent {
    Starting,
    Working { turn: String },
    Idle,
}

impl Running {
    /// Returns false if the call is known already.
    pub fn begin(&mut self, thread: &str, item: &Item, name: String) -> bool {
        let id = call_id(thread, item);
        let is_new = self.calls.iter().all(|call| call.id != id);
        if is_new && self.calls.len() < MAX_RUNNING {
            let line = item.is_command().then(|| item.shell_line());
            let process = item.process_id.short();
            self.calls.push(Call { id, thread: thread.into(), process, name, line });
        }
        is_new
    }

    /// Returns the call, if it was running.
    pub fn end(&mut self, thread: &str, item: &Item) -> Option<Call> {
        let id = call_id(thread, item);
        let place = self.calls.iter().position(|call| call.id == id)?;
        Some(self.calls.remove(place))
    }

    pub fn forget(&mut self, ids: &[String]) {
        self.calls.retain(|call| !ids.contains(&call.id));
    }

    /// Removes the commands that do nothing but `agentctl await`.
    pub fn take_waiters(&mut self) -> Vec<Call> {
        self.calls.extract_if(.., |call| call.line.as_deref().is_some_and(only_awaits)).collect()
    }

    pub fn commands(&self) -> Vec<BackgroundCommand> {
        let as_command = |call: &Call| {
            let line = call.line.clone()?;
            Some(BackgroundCommand {
                id: call.id.clone(),
                line,
                is_process: true,
                wakes_model: false,
            })
        };
        self.calls.iter().filter_map(as_command).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        let calls = self.calls.iter().map(|call| call.name.as_str());
        calls.chain(self.has_busy_subagent().then_some(SUBAGENT))
    }

    /// Notes the subagents that a completed item has started or closed.
    pub fn follow_subagents(&mut self, item: &Item) {
        if item.r#type.is("subAgentActivity") && item.kind.is("started") {
            item.agent_thread_id.short().into_iter().for_each(|thread| self.add_subagent(thread));
        } else if item.r#type.is("collabAgentToolCall") && item.status.is("completed") {
            item.receiver_thread_ids.for_each(|thread| match item.tool.or_default() {
                "spawnAgent" | "sendInput" => self.add_subagent(thread),
                "closeAgent" => self.subagent_rests(&thread),
                _ => {}
            });
        }
    }

    fn add_subagent(&mut self, thread: String) {
        if self.subagents.len() >= MAX_RUNNING {
            self.subagents.retain(|_, state| *state != Subagent::Idle);
        }
        if self.subagents.len() < MAX_RUNNING {
            self.subagents.entry(thread).or_insert(Subagent::Starting);
        }
    }

    pub fn subagent_works(&mut self, thread: &str, turn: String) {
        if let Some(state) = self.subagents.get_mut(thread) {
            *state = Subagent::Working { turn };
        }
    }

    pub fn subagent_rests(&mut self, thread: &str) {
        if let Some(state) = self.subagents.get_mut(thread) {
            *state = Subagent::Idle;
        }
    }

    pub fn has_busy_subagent(&self) -> bool {
        self.subagents.values().any(|state| *state != Subagent::Idle)
    }

    /// The thread and the turn of each subagent that is working.
    pub fn subagent_turns(&self) -> Vec<(String, String)> {
        let turns = self.subagents.iter().filter_map(|(thread, state)| match state {
            Subagent::Working { turn } => Some((thread.clone(), turn.clone())),
            _ => None,
        });
        turns.collect()
    }
}

impl Call {
    /// How it has ended, if it is a command.
    pub fn into_end(self, item: &Item) -> Option<BackgroundEnd> {
        self.line?;
        // Codex gives null for a command that has printed nothing.
        let mut output = Vec::new();
        item.aggregated_output
            .pieces(|piece| append_limited(&mut output, piece.as_bytes(), MAX_TEXT_BYTES));
        Some(BackgroundEnd { id: self.id, exit_code: item.exit_code.get(), output: Some(output) })
    }
}

fn call_id(thread: &str, item: &Item) -> String {
    format!("{thread}/{}", item.id.short().unwrap_or_default())
}
