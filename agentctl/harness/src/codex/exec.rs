//! The one-way route, `codex exec --json`: the prompt goes in, and events come out.

use agentctl_journal::internal::Usage;

use super::item::shell_line;
use super::shell_jobs::leaves_job;
use super::wording::note_rejection;
use super::{SCHEMA_FLAG, SUBAGENT, errors, sandbox_mode};
use crate::activity;
use crate::args::{Args, CommandLine};
use crate::driver::{Driver, Input};
use crate::json::{ErrorObject, List, Map, Text, shapes};
use crate::line_driver::LineDriver;
use crate::mentions::without_prompt;
use crate::native_work::NativeWork;
use crate::protocol::{PreparedTurn, TurnRequest};
use crate::transcript::Transcript;

pub fn prepare(turn: &TurnRequest) -> PreparedTurn {
    let sandbox = turn.recipe.access.map(|access| ["-s", sandbox_mode(access)]);
    let invocation = CommandLine::new(turn)
        .args(&["exec"])
        // These go before our flags, so that a flag that takes a list cannot consume `resume`.
        .extras()
        .args(&["--json", "--skip-git-repo-check"])
        .model("-m")
        .args(sandbox.as_slice().as_flattened())
        .session("resume")
        .args(&["-"])
        .prompt_on_stdin();
    let mut transcript = Transcript::of(turn);
    if Args(&invocation.args).find(SCHEMA_FLAG).is_some() {
        transcript.expect_structured_output();
    }
    PreparedTurn { invocation, driver: driver(transcript) }
}

shapes! {
    struct Event<'a> {
        r#type: &'a str,
        thread_id: Text,
        message: Text,
        usage: Totals<'a>,
        error: ErrorObject<'a>,
        @item: Item<'a>,
    }

    struct Item<'a> {
        id: Text,
        status: &'a str,
        r#type: &'a str,
        text: Text,
        command: Text,
        exit_code: i64,
        changes: List<Change<'a>>,
        tool: Text,
        query: Text,
        agents_states: Map<AgentState<'a>>,
    }

    struct AgentState<'a> {
        status: &'a str,
    }

    struct Change<'a> {
        path: Text,
    }

    struct Totals<'a> {
        input_tokens: u64,
        cached_input_tokens: u64,
        output_tokens: u64,
    }
}

impl Item<'_> {
    /// The tool that the item calls, if any, and what that acts on.
    fn tool_and_subject(&self) -> Option<(String, Option<String>)> {
        Some(match self.r#type.get()? {
            "command_execution" => ("shell".into(), self.command.short().map(without_prompt)),
            "file_change" => ("edit".into(), self.changes.find_map(|change| change.path.short())),
            "web_search" => ("web_search".into(), self.query.short()),
            _ => (self.tool.short()?, None),
        })
    }

    /// The item in a line, if it is a call of a tool.
    fn call(&self) -> Option<String> {
        let (tool, subject) = self.tool_and_subject()?;
        Some(activity::labelled(tool, subject))
    }
}

#[derive(Debug, Default)]
struct Events {
    /// Codex kills whatever of this is left when its turn ends.
    running: NativeWork,
}

pub fn driver(transcript: Transcript) -> Box<dyn Driver> {
    LineDriver::new(Events::default(), Events::on, transcript).with_stderr()
}

impl Events {
    fn on(&mut self, input: Input<'_, str>, transcript: &mut Transcript) {
        match input {
            Input::Stdout(line) => self.on_line(line, transcript),
            Input::Stderr(line) => note_rejection(line, transcript),
            Input::Exit(_) => transcript.abandoned(self.running.names()),
            _ => {}
        }
    }

    fn on_line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(event) = transcript.event::<Event>(line) else { return };
        match event.r#type.or_default() {
            "thread.started" => transcript.session(event.thread_id),
            "turn.started" => transcript.reopen(),
            // Only `turn.failed` is a failure. This type also carries warnings.
            "error" => {
                if let Some(notice) =
                    event.message.short().filter(|it| it.starts_with("Reconnecting"))
                {
                    transcript.retrying(activity::summary(&notice), None);
                }
            }
            "item.started" => {
                let item = &event.item;
                if item.r#type.is("command_execution") {
                    transcript.end_message();
                }
                if let Some(call) = item.call() {
                    self.running.begin(item.id, call.clone());
                    transcript.tool(call);
                }
            }
            "item.completed" => self.complete(&event.item, transcript),
            "turn.completed" => {
                let totals = event.usage.or_default();
                transcript.meter.totals = Usage {
                    input_tokens: totals.input_tokens.get(),
                    cached_input_tokens: totals.cached_input_tokens.get(),
                    output_tokens: totals.output_tokens.get(),
                    ..Usage::default()
                };
                transcript.accept_json_as_structured_output();
                transcript.complete();
            }
            "turn.failed" => {
                let message = event.error.or_default().message.short();
                transcript.fail_request(errors::from_message(message));
            }
            _ => {}
        }
    }

    fn complete(&mut self, item: &Item, transcript: &mut Transcript) {
        if item.r#type.is("agent_message") {
            return transcript.set_message(item.text);
        }
        if item.status.is("in_progress") {
            return;
        }
        let was_announced = self.running.end(item.id).is_some();
        if !was_announced {
            let Some(call) = item.call() else { return };
            transcript.tool(call);
        }
        if let Some((status, call)) = item.exit_code.get().zip(item.call()) {
            transcript.exited(status, call);
        }
        if item.status.is("declined") {
            transcript.refused(item.tool_and_subject().map(|(tool, _)| tool));
        } else if leaves_job(&shell_line(item.command), true) {
            // No event says whether there is a sandbox, so a job that may have escaped is let pass.
            transcript.abandoned(item.call().as_deref());
        }
        // Closing a subagent reports the state that it had before.
        item.agents_states.for_each(|id, state| {
            let runs = state.status.is("pending_init") || state.status.is("running");
            if runs && !item.tool.cast::<&str>().is("close_agent") {
                self.running.begin(id, SUBAGENT.into());
            } else {
                self.running.end(id);
            }
        });
    }
}
