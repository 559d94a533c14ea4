//! Claude Code.

mod background;
mod errors;
mod exits;
mod messages;
mod requests;
mod route;

use agentctl_journal::internal::{Access, Failure};

use self::background::Background;
use self::errors::Errors;
use self::exits::{Exits, ShellResult};
use self::messages::Messages;
use self::requests::Requests;
use crate::activity::{self, ActivityKind, ToolInput};
use crate::adapter::{Harness, ResumePolicy};
use crate::args::{CommandLine, Reserved};
use crate::driver::{Driver, Input};
use crate::json::{Any, Field, List, Map, Text, shapes};
use crate::line_driver::LineDriver;
use crate::literal::Attaches;
use crate::protocol::{PreparedTurn, Probe, TurnRequest};
use crate::transcript::Transcript;
use crate::usage::Tokens;

/// The tool through which the model answers under `--json-schema`. It is offered only then.
const STRUCTURED_OUTPUT_TOOL: &str = "StructuredOutput";
/// How Claude Code asks the model for the rest of a reply that was cut. Its other messages ask for a
/// new reply, and only their wording tells the two apart.
const REQUESTS_FOR_THE_REST: [&str; 3] = [
    "Output token limit hit. Resume directly",
    "Your response above was cut off mid-stream",
    "Your response was cut off because it exceeded the output token limit",
];

pub const HARNESS: Harness = Harness {
    programs: &["claude"],
    reserved: Reserved {
        protocol: "--output-format --input-format --bg --background --cloud --desktop",
        session: "-r --resume -c --continue --session-id --fork-session --from-pr --teleport \
                      --no-session-persistence -w --worktree",
        model: "--model",
        access: "--permission-mode --permission-prompt-tool --dangerously-skip-permissions \
                     --allowedTools --allowed-tools --tools --mcp-config",
    },
    vet: requests::vet,
    can_ask: true,
    resumes: |_| Ok(ResumePolicy::AfterReportedFailure),
    changes_directory: true,
    attaches: Attaches::AtWordStart,
    opens: Some(|line| line.model("--model").session("--resume")),
    recognises: |args| args.sets(&["--output-format"], "stream-json"),
    driver: Some(driver),
    grant: crate::grant::claude,
    reports_tool_calls: true,
    ..Harness::new("claude", start)
};

fn start(turn: &TurnRequest, probe: &mut Probe) -> Result<PreparedTurn, Failure> {
    let line = CommandLine::new(turn)
        .args(&["-p", "--output-format", "stream-json", "--verbose"])
        .model("--model")
        .session("--resume")
        .args(requests::prompt_flags(turn.recipe))
        .access(if turn.recipe.ask { requests::access_flags } else { access_flags })
        .extras();
    let invocation = route::choose(line, turn, probe)?;
    let events = Events {
        background: Background::new(invocation.converses),
        messages: Messages::of(turn),
        requests: Requests::of(turn.recipe),
        ..Events::default()
    };
    let driver = LineDriver::new(events, Events::on, Transcript::of(turn));
    Ok(PreparedTurn { invocation, driver })
}

fn access_flags(access: Access) -> &'static [&'static str] {
    match access {
        // The tools are limited too, because the mode still honours allow rules in the settings.
        Access::ReadOnly => {
            &["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob", "--strict-mcp-config"]
        }
        Access::Coding => &["--permission-mode", "acceptEdits", "--allowedTools", "Bash"],
        Access::Full => &["--permission-mode", "bypassPermissions"],
    }
}

shapes! {
    struct Event<'a> {
        r#type: &'a str,
        subtype: &'a str,
        session_id: Text,
        message: Message<'a>,
        /// Present on a subagent's messages.
        parent_tool_use_id: Any,
        result: Text,
        structured_output: Any,
        tools: List<Field<'a, &'a str>>,
        is_error: bool,
        tool_name: Text,
        attempt: u64,
        max_retries: u64,
        retry_delay_ms: f64,
        error: Text,
        num_turns: u64,
        errors: List<Field<'a, Text>>,
        startup_failure_reason: &'a str,
        usage: Usage<'a>,
        total_cost_usd: f64,
        #[serde(rename = "modelUsage")]
        model_usage: Map<ModelUsage<'a>>,
        terminal_reason: &'a str,
        stop_reason: &'a str,
        permission_denials: List<Denial<'a>>,
        /// Marks a message that Claude Code itself sends in the user's name.
        #[serde(rename = "isSynthetic")]
        is_synthetic: bool,
        refusal_retry: bool,
        tasks: List<Task<'a>>,
        task_id: Text,
        tool_use_id: Text,
        state: &'a str,
        command_uuid: &'a str,
        prompt_submit_outcome: SubmitOutcome<'a>,
        origin: Origin<'a>,
        description: Text,
        is_backgrounded: bool,
        status: &'a str,
        patch: Patch<'a>,
        tool_use_result: ShellResult<'a>,
    }

    struct Denial<'a> {
        tool_name: Text,
    }

    struct Task<'a> {
        task_id: Text,
        description: Text,
    }

    /// What has started a round, if it was not a message of ours.
    struct Origin<'a> {
        kind: &'a str,
    }

    /// What the user's hooks have made of a prompt or a message.
    struct SubmitOutcome<'a> {
        kind: &'a str,
    }

    struct Patch<'a> {
        status: &'a str,
    }

    struct Message<'a> {
        id: Text,
        model: Text,
        content: List<Block<'a>>,
        usage: Usage<'a>,
    }

    struct Block<'a> {
        r#type: &'a str,
        id: Text,
        text: Text,
        name: Text,
        input: ToolInput<'a>,
    }

    struct Usage<'a> {
        input_tokens: u64,
        cache_read_input_tokens: u64,
        cache_creation_input_tokens: u64,
        output_tokens: u64,
    }

    #[serde(rename_all = "camelCase")]
    struct ModelUsage<'a> {
        canonical_model: Text,
        context_window: u64,
        input_tokens: u64,
        cache_read_input_tokens: u64,
        cache_creation_input_tokens: u64,
        output_tokens: u64,
    }
}

impl Event<'_> {
    /// Whether this is the result with which a resumed session begins if its last process left
    /// background work unfinished. It comes before the prompt is read.
    fn is_empty_round(&self) -> bool {
        self.origin.or_default().kind.is("task-notification")
            && self.num_turns.get() == Some(0)
            && !self.is_error.is_set()
    }

    /// Why one of Claude Code's own safeguards ended a round that it reports as a success.
    fn halt(&self) -> Option<String> {
        let reason = self.terminal_reason.get().filter(|&reason| reason != "completed");
        let stop = self.stop_reason.get().filter(|stop| ["max_tokens", "refusal"].contains(stop));
        Some(format!("claude halted the turn: {:.80}", reason.or(stop)?))
    }

    /// Why no model was called, as after a hook's veto. Claude Code then appends the prompt, which
    /// must not be stored.
    fn veto(&self) -> Option<String> {
        let text = (self.num_turns.get() == Some(0)).then(|| self.result.short())?;
        let text = text.unwrap_or_else(|| "claude called no model".into());
        Some(text.split("Original prompt:").next()?.trim_end().into())
    }
}

impl ModelUsage<'_> {
    fn tokens(&self) -> Tokens {
        Tokens {
            uncached_input: self.input_tokens.get(),
            cache_read: self.cache_read_input_tokens.get(),
            cache_write: self.cache_creation_input_tokens.get(),
            output: self.output_tokens.get(),
        }
    }
}

impl Usage<'_> {
    fn tokens(&self) -> Tokens {
        Tokens {
            uncached_input: self.input_tokens.get(),
            cache_read: self.cache_read_input_tokens.get(),
            cache_write: self.cache_creation_input_tokens.get(),
            output: self.output_tokens.get(),
        }
    }
}

#[derive(Debug, Default)]
struct Events {
    /// The model of the latest call. Its context window is the one that is reported.
    model: Option<String>,
    /// Each block of a message comes as an event of its own, under the message's id.
    message_id: Option<String>,
    errors: Errors,
    exits: Exits,
    has_completed_a_round: bool,
    /// Whether the last thing that the agent did in this round was to call a tool.
    is_in_call: bool,
    background: Background,
    messages: Messages,
    requests: Requests,
}

fn driver(transcript: Transcript) -> Box<dyn Driver> {
    LineDriver::new(Events::default(), Events::on, transcript)
}

impl Events {
    fn on(&mut self, input: Input<'_, str>, transcript: &mut Transcript) {
        self.requests.follow(&input, transcript);
        match input {
            Input::Stdout(line) => self.on_line(line, transcript),
            Input::Answer(key, response) => self.requests.answer(key, response, transcript),
            Input::StopWaiting { servers } => self.background.stop_waiting(servers, transcript),
            Input::Message { id, text } if self.background.is_stdin_open() => {
                self.messages.send(id, text, transcript);
                self.background.round_began(transcript);
            }
            Input::Interrupting => self.messages.expect_interrupt(),
            Input::Stop if self.messages.is_interrupting() && self.background.is_stdin_open() => {
                self.messages.interrupt(transcript);
            }
            Input::Stop => self.background.abandon_if_waiting(transcript),
            Input::Exit(_) => self.background.abandon_all_but(&[], transcript),
            _ => {}
        }
    }

    fn on_line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(event) = transcript.event::<Event>(line) else { return };
        let is_subagent = event.parent_tool_use_id.is_present();
        if event.r#type.is("user") {
            self.exits.note_results(&event, transcript);
        }
        match event.r#type.or_default() {
            "system" => self.system(&event, transcript),
            "assistant" if is_subagent => event.message.or_default().content.for_each(|block| {
                self.background.note_call(&block);
                if let Some(call) = block.call() {
                    self.exits.note_call(&block, &call);
                    transcript.activity(ActivityKind::Tool, call);
                }
            }),
            "assistant" => {
                if let Some(message) = event.message.get() {
                    self.assistant(line, &message, transcript);
                }
            }
            "user" if event.is_synthetic.is_set() && !is_subagent => resume(&event, transcript),
            // This event carries the missing session's id, which must not count as confirming it.
            "result" if event.startup_failure_reason.is("resume_target_not_found") => {
                transcript.session_not_found();
            }
            "command_lifecycle" => self.messages.follow(&event, transcript),
            "control_request" => self.requests.receive(line, transcript),
            "control_cancel_request" => self.requests.withdraw(line, transcript),
            "rate_limit_event" => self.errors.note_limit(line),
            "result" if event.is_empty_round() && !self.has_completed_a_round => {}
            "result" => self.result(line, &event, transcript),
            _ => {}
        }
    }

    fn system(&mut self, event: &Event, transcript: &mut Transcript) {
        match event.subtype.or_default() {
            // When a background task ends, the same process starts another round.
            "init" => {
                self.background.round_began(transcript);
                transcript.end_round();
                transcript.reopen();
                transcript.session(event.session_id);
                if event.tools.any(|tool| tool.is(STRUCTURED_OUTPUT_TOOL)) {
                    transcript.expect_structured_output();
                }
            }
            "api_retry" => {
                let (attempt, limit) = (event.attempt.get(), event.max_retries.get());
                let retry = activity::retry(attempt, limit, event.error.short());
                transcript.retrying(retry, event.retry_delay_ms.get());
            }
            "permission_denied" => transcript.refused(event.tool_name.short()),
            "informational"
                if event.prompt_submit_outcome.or_default().kind.is("blocked_by_hook") =>
            {
                self.messages.note_refusal(transcript);
            }
            "session_state_changed" if event.state.is("idle") => {
                self.messages.note_idle();
                if !self.messages.are_waiting() {
                    self.background.take(event, self.is_in_call, transcript);
                }
            }
            _ => self.background.take(event, self.is_in_call, transcript),
        }
    }

    fn assistant(&mut self, line: &str, message: &Message, transcript: &mut Transcript) {
        let model = message.model.short();
        // Claude Code prints its own errors as messages from this model.
        if model.as_deref() == Some("<synthetic>") {
            return self.errors.note_own_message(line);
        }
        self.errors.note_agents_message();
        transcript.model_replied();
        self.messages.note_reply();
        let earlier_id = std::mem::replace(&mut self.message_id, message.id.short());
        if earlier_id.is_none() || earlier_id != self.message_id {
            transcript.end_message();
            self.is_in_call = false;
        }
        message.content.for_each(|block| {
            if block.r#type.is("text") {
                transcript.append_paragraph(block.text);
            } else if let Some(call) = block.call() {
                transcript.end_message();
                self.exits.note_call(&block, &call);
                transcript.tool(call);
                self.background.note_call(&block);
                self.is_in_call = true;
            }
        });
        transcript.announce();
        if let Some(total) = message.usage.or_default().tokens().total() {
            transcript.meter.turn.context_tokens = Some(total);
            self.model = model;
        }
    }

    fn result(&mut self, line: &str, event: &Event, transcript: &mut Transcript) {
        transcript.session(event.session_id);
        self.is_in_call = false;
        self.measure(event, transcript);
        event.permission_denials.for_each(|denial| {
            let tool = denial.tool_name.short();
            if !tool.as_ref().is_some_and(|tool| transcript.has_refused(tool)) {
                transcript.refused(tool);
            }
        });

        // Both members must be checked, because an API failure has the subtype `success`.
        let subtype = event.subtype.get().filter(|&subtype| subtype != "success");
        let veto = if self.has_completed_a_round { None } else { event.veto() };
        if event.is_error.is_set() || subtype.is_some() {
            let mut cause = event.result.short().or_else(|| event.errors.find_map(|it| it.short()));
            if cause.is_none() && subtype.is_some() {
                cause = event.subtype.cast().short();
            }
            self.errors.fail(line, cause, transcript);
        } else if let Some(reason) = veto.or_else(|| event.halt()) {
            transcript.fail(Some(reason));
        } else {
            match event.structured_output.json() {
                Some(json) => transcript.structured_output(json),
                // A round that has called no model quotes the message that a hook has refused.
                None if event.veto().is_some() => {}
                None => transcript.restate(event.result),
            }
            transcript.complete();
            self.has_completed_a_round = true;
        }
        if !self.messages.are_waiting() {
            self.background.round_ended(transcript);
        }
    }

    /// `usage` leaves out the subagents, which the cost and the totals by model include.
    fn measure(&self, event: &Event, transcript: &mut Transcript) {
        let (meter, mut totals) = (&mut transcript.meter, Tokens::default());
        meter.totals.cost_usd = event.total_cost_usd.get().or(meter.totals.cost_usd);
        event.model_usage.for_each(|name, model| {
            totals = totals.plus(model.tokens());
            let names = [name.short(), model.canonical_model.short()];
            if self.model.is_some() && names.contains(&self.model) {
                meter.turn.context_window = model.context_window.get();
            }
        });
        if !meter.set_totals(totals) {
            meter.add(event.usage.or_default().tokens(), None);
        }
    }
}

/// Claude Code has told a model that had stopped to go on.
fn resume(event: &Event, transcript: &mut Transcript) {
    let blocks = event.message.or_default().content;
    let asks_for_the_rest =
        |text: String| REQUESTS_FOR_THE_REST.iter().any(|it| text.starts_with(it));
    if event.refusal_retry.is_set() {
        transcript.reply_filtered();
    } else if blocks.any(|block| block.text.short().is_some_and(asks_for_the_rest)) {
        transcript.carry_over();
    }
}

impl Block<'_> {
    fn call(&self) -> Option<String> {
        self.r#type.is("tool_use").then(|| activity::tool_call(self.name, self.input))
    }
}
