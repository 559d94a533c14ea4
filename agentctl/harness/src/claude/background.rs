//! Follows Claude Code's background tasks, and so decides when its process is to exit.
//!
//! A `result` ends only a round. While a task runs, Claude Code stays, and the task's end starts
//! another round. On the two-way route it also stays until its stdin is closed. Closing that too
//! early loses nothing, because it still finishes every round that is due.

use std::collections::VecDeque;
use std::mem;

use super::{Block, Event, route};
use crate::activity::summary;
use crate::driver::{BackgroundCommand, Effect};
use crate::json::{Field, Text};
use crate::mentions::without_prompt;
use crate::native_work::NativeWork;
use crate::transcript::Transcript;

/// A task starts during its call, so only the calls that can run at once need to be remembered.
const MAX_REMEMBERED_CALLS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Background {
    /// The names of the tasks that run in the background.
    tasks: NativeWork,
    /// The same before the latest change, since a task may leave the list before its end is told.
    formerly: NativeWork,
    /// The ids and the shell lines of the latest calls. A task's own events have only a description.
    calls: VecDeque<(String, String)>,
    /// The shell lines of the tasks that are shells.
    shell_lines: NativeWork,
    is_stdin_open: bool,
    /// Whether Claude Code has been seen to report its state, and so will say when it is idle.
    reports_state: bool,
    /// Whether the owner has been told that the turn waits for tasks.
    is_waiting: bool,
}

impl Background {
    pub(super) fn new(is_stdin_open: bool) -> Self {
        Self { is_stdin_open, ..Self::default() }
    }

    pub(super) fn is_stdin_open(&self) -> bool {
        self.is_stdin_open
    }

    pub(super) fn note_call(&mut self, block: &Block) {
        if block.name.short().as_deref() == Some("Bash")
            && let Some(call) = block.id.short().zip(block.input.or_default().command.short())
        {
            self.calls.truncate(MAX_REMEMBERED_CALLS - 1);
            self.calls.push_front(call);
        }
    }

    /// Takes a `system` event. `is_in_call` says whether the agent is in a tool call.
    pub(super) fn take(&mut self, event: &Event, is_in_call: bool, transcript: &mut Transcript) {
        match event.subtype.or_default() {
            "task_started" => self.task_started(event),
            "background_tasks_changed" => {
                self.formerly = mem::take(&mut self.tasks);
                event.tasks.for_each(|task| self.tasks.begin(task.task_id, name(task.description)));
            }
            "task_notification" | "task_updated" => {
                self.task_changed(event, is_in_call, transcript)
            }
            "session_state_changed" if event.state.is("running") => {
                self.reports_state = true;
                self.round_began(transcript);
            }
            "session_state_changed" if event.state.is("idle") && self.is_stdin_open => {
                self.wait_or_end(transcript);
            }
            _ => {}
        }
    }

    fn task_started(&mut self, event: &Event) {
        let call = event.tool_use_id.short();
        if let Some((_, line)) = self.calls.iter().find(|(id, _)| Some(id) == call.as_ref()) {
            self.shell_lines.begin(event.task_id, line.clone());
        }
        if event.is_backgrounded.is_set() {
            self.tasks.begin(event.task_id, name(event.description));
        }
    }

    /// A task that ends by itself stays in the owner's list until its round begins. Otherwise the
    /// owner might find only servers left, and end the turn before the model has been told.
    fn task_changed(&mut self, event: &Event, is_in_call: bool, transcript: &mut Transcript) {
        let status = event.status.get().or(event.patch.or_default().status.get());
        let was_killed = matches!(status, Some("stopped" | "killed"));
        if !was_killed && !matches!(status, Some("completed" | "failed")) {
            return;
        }
        self.shell_lines.end(event.task_id);
        let ended = [&mut self.tasks, &mut self.formerly].map(|tasks| tasks.end(event.task_id));
        // During a tool call, it is the agent itself that stops a task.
        if was_killed && !is_in_call {
            transcript.abandoned(ended.iter().flatten().map(String::as_str));
        }
        if was_killed && self.is_waiting {
            self.wait_or_end(transcript);
        }
    }

    pub(super) fn round_began(&mut self, transcript: &mut Transcript) {
        if mem::take(&mut self.is_waiting) {
            transcript.emit(Effect::Background(Vec::new()));
        }
    }

    /// A task that has ended during this round may be about to start the next, and only `idle` rules
    /// that out. It is worth waiting for while shells run, but does not come while a subagent does.
    pub(super) fn round_ended(&mut self, transcript: &mut Transcript) {
        let has_only_shells = !self.tasks.is_empty() && self.commands().all(|it| it.is_process);
        if !(self.is_stdin_open && self.reports_state && has_only_shells) {
            self.wait_or_end(transcript);
        }
    }

    fn wait_or_end(&mut self, transcript: &mut Transcript) {
        let was_waiting = mem::replace(&mut self.is_waiting, !self.tasks.is_empty());
        if was_waiting || self.is_waiting {
            transcript.emit(Effect::Background(self.commands().collect()));
        }
        if !self.is_waiting && mem::take(&mut self.is_stdin_open) {
            transcript.emit(Effect::CloseStdin);
        }
    }

    fn commands(&self) -> impl Iterator<Item = BackgroundCommand> {
        self.tasks.iter().map(|(id, name)| {
            let shell = self.shell_lines.iter().find(|(task, _)| *task == id);
            BackgroundCommand {
                id: id.into(),
                line: shell.map_or(name, |(_, line)| line).clone(),
                is_process: shell.is_some(),
                wakes_model: true,
            }
        })
    }

    pub(super) fn stop_waiting(&mut self, servers: &[String], transcript: &mut Transcript) {
        self.abandon_all_but(servers, transcript);
        if mem::take(&mut self.is_stdin_open) {
            transcript.emit(Effect::Send(route::end_session()));
            transcript.emit(Effect::CloseStdin);
        }
        transcript.close();
    }

    /// Claude Code may drop its tasks from its list as it is stopped, without saying how they ended.
    pub(super) fn abandon_if_waiting(&mut self, transcript: &mut Transcript) {
        if self.is_waiting {
            self.abandon_all_but(&[], transcript);
        }
    }

    pub(super) fn abandon_all_but(&mut self, servers: &[String], transcript: &mut Transcript) {
        let tasks = mem::take(&mut self.tasks);
        let abandoned = tasks.iter().filter(|(id, _)| servers.iter().all(|server| server != id));
        transcript.abandoned(abandoned.map(|(_, name)| name.as_str()));
    }
}

fn name(description: Field<Text>) -> String {
    summary(&without_prompt(description.short().unwrap_or_default()))
}
