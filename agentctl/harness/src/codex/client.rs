//! The two-way route: a client of `codex app-server` for one turn. It opens the thread, sends the
//! prompt, and keeps the server alive for as long as the turn's commands run.

use std::mem::take;

use agentctl_journal::internal::{ControlId, Timestamp};
use serde_json::{Value, json};

use super::item::Item;
use super::messages::Messages;
use super::options::Options;
use super::payload::{Payload, Turn, TurnError, check_warning, note_retry, record_usage};
use super::requests::Requests;
use super::running::Running;
use super::shell_jobs::leaves_job;
use super::{SUBAGENT, errors, wording};
use crate::args::CommandLine;
use crate::driver::{Effect, Input};
use crate::json::{Any, Field, Text};
use crate::json_rpc::{self, Incoming, Message, Peer};
use crate::line_driver::LineDriver;
use crate::protocol::{Invocation, PreparedTurn, TurnRequest};
use crate::response::Response;
use crate::transcript::{SESSION_NOT_FOUND, Transcript};

/// These come often, and the completed item repeats what they say.
const UNWANTED_NOTIFICATIONS: [&str; 5] = [
    "item/agentMessage/delta",
    "item/commandExecution/outputDelta",
    "item/reasoning/summaryTextDelta",
    "item/reasoning/textDelta",
    "turn/diff/updated",
];

/// What a request is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Initialize,
    ReadConfig,
    OpenThread,
    StartTurn,
    Steer(ControlId),
    /// Starts another turn with a message, when the last one has ended.
    StartTurnForMessage,
    Interrupt,
    /// Stops a subagent or a waiter. Its failure means only that it has ended by itself.
    TidyUp,
}

#[derive(Debug, PartialEq, Eq)]
enum Phase {
    /// The model's turn has not begun.
    Opening,
    Working {
        turn: String,
    },
    /// The model has ended its turn, and commands still run.
    Waiting,
    /// The server's input has been closed, and nothing that it says changes the result.
    Ending,
}

#[derive(Debug)]
struct Client {
    peer: Peer<Purpose>,
    options: Options,
    prompt: String,
    /// The reasoning effort of the user's settings, which a resumed thread would not look up.
    effort: Value,
    /// The main thread. Subagents have others, whose messages come in the same stream.
    thread: Option<String>,
    phase: Phase,
    has_sandbox: bool,
    /// When the allowances that the account has used up start afresh.
    limits_reset_at: Option<Timestamp>,
    is_cancelled: bool,
    running: Running,
    messages: Messages,
    /// Whether the owner has been told of background commands, and so may have adopted some.
    has_waited: bool,
    requests: Requests,
}

pub fn prepare(turn: &TurnRequest, options: Options) -> PreparedTurn {
    let mut peer = Peer::default();
    let params = json!({
        "clientInfo": {"name": "agentctl", "version": env!("CARGO_PKG_VERSION")},
        // Choosing a thread's directories and ending one of its commands count as experimental.
        "capabilities": {"experimentalApi": true, "optOutNotificationMethods": UNWANTED_NOTIFICATIONS},
    });
    let mut invocation = Invocation {
        stdin: peer.request(Purpose::Initialize, "initialize", params),
        converses: true,
        ..CommandLine::new(turn).args(&["app-server"]).without_prompt()
    };
    invocation.args.extend_from_slice(&options.server_args);

    let mut transcript = Transcript::of(turn);
    if options.output_schema.is_some() {
        transcript.expect_structured_output();
    }
    let client = Client {
        peer,
        options,
        // `exec` drops a byte order mark too.
        prompt: turn.prompt.trim_start_matches('\u{feff}').into(),
        effort: Value::Null,
        thread: turn.resume.map(|session| session.id.as_str().into()),
        phase: Phase::Opening,
        has_sandbox: true,
        limits_reset_at: None,
        is_cancelled: false,
        running: Running::default(),
        messages: Messages::default(),
        has_waited: false,
        requests: Requests::of(turn.recipe),
    };
    let driver = LineDriver::new(client, Client::on, transcript).with_stderr();
    PreparedTurn { invocation, driver }
}

impl Client {
    fn on(&mut self, input: Input<'_, str>, transcript: &mut Transcript) {
        if matches!(input, Input::Exit(_)) {
            self.messages.server_exited(transcript);
        }
        self.requests.follow(&input, transcript);
        match input {
            Input::Stdout(line) if self.phase == Phase::Ending => {
                self.on_late_line(line, transcript)
            }
            Input::Stdout(line) => self.on_line(line, transcript),
            Input::Stderr(line) => wording::note_rejection(line, transcript),
            Input::Message { id, text } => {
                self.messages.add(id, text);
                self.send_message(id, transcript);
            }
            Input::Answer(key, response) => self.answer(key, response, transcript),
            Input::Stop => self.cancel(transcript),
            Input::StopWaiting { servers } if self.phase == Phase::Waiting => {
                self.running.forget(servers);
                self.end_server(transcript);
            }
            Input::Exit(_) => transcript.abandoned(self.running.names()),
            Input::StopWaiting { .. } | Input::Commands(_) | Input::Interrupting => {}
        }
    }

    fn on_line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(message) = transcript.event::<Message>(line) else { return };
        match self.peer.receive(&message) {
            Some(Incoming::Notification { method, params }) => {
                let payload: Payload = params.cast().or_default();
                let is_main = payload.thread_id.short() == self.thread;
                let item_type = payload.item.r#type.or_default();
                self.requests.notice(&method, item_type, is_main, params, transcript);
                self.on_notification(&method, &payload, transcript);
            }
            Some(Incoming::Request { id, method, params }) => {
                self.requests.receive(id, &method, params, transcript);
            }
            Some(Incoming::Result(purpose, result)) => self.on_result(purpose, result, transcript),
            Some(Incoming::Error(purpose, error)) => {
                self.on_error(purpose, error.cause(), transcript);
            }
            None => {}
        }
    }

    /// A receipt still counts while the server ends, or its message would be delivered again.
    fn on_late_line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(message) = crate::json::object::<Message>(line) else { return };
        match self.peer.receive(&message) {
            Some(Incoming::Notification { method, params }) if method == "item/completed" => {
                let payload: Payload = params.cast().or_default();
                self.messages.follow(&payload.item, transcript);
            }
            Some(Incoming::Error(Purpose::Steer(id), _)) => self.messages.rejected(id),
            _ => {}
        }
    }

    fn send_message(&mut self, id: ControlId, transcript: &mut Transcript) {
        let Phase::Working { turn } = &self.phase else {
            return self.start_turn_for_message(id, transcript);
        };
        if let Some(mut params) = self.messages.params(id, self.thread.as_deref()) {
            params["expectedTurnId"] = turn.as_str().into();
            self.ask(Purpose::Steer(id), "turn/steer", params, transcript);
        }
    }

    /// If a turn has begun meanwhile, the message joins that one.
    fn start_turn_for_message(&mut self, id: ControlId, transcript: &mut Transcript) {
        if self.phase == Phase::Ending || self.is_cancelled {
            return;
        }
        let Some(mut params) = self.messages.params(id, self.thread.as_deref()) else { return };
        params["outputSchema"] = json!(self.options.output_schema);
        if self.phase == Phase::Waiting {
            self.begin_round(transcript);
            self.phase = Phase::Opening;
        }
        self.ask(Purpose::StartTurnForMessage, "turn/start", params, transcript);
    }

    fn ask(&mut self, purpose: Purpose, method: &str, params: Value, transcript: &mut Transcript) {
        transcript.emit(Effect::Send(self.peer.request(purpose, method, params)));
    }

    /// A denial has no member for a reason. One that is steered in first reaches the model with it.
    fn answer(&mut self, key: u32, response: &Response, transcript: &mut Transcript) {
        if let Some(text) = response.reason_as_message()
            && self.requests.is_for_permission(key)
            && let Phase::Working { turn } = &self.phase
        {
            let input = json!([{"type": "text", "text": text}]);
            let params = json!({"threadId": self.thread, "expectedTurnId": turn, "input": input});
            self.ask(Purpose::TidyUp, "turn/steer", params, transcript);
        }
        self.requests.answer(key, response, transcript);
    }

    fn on_result(&mut self, purpose: Purpose, result: Field<Any>, transcript: &mut Transcript) {
        let result: Payload = result.cast().or_default();
        match purpose {
            Purpose::Initialize => {
                transcript.emit(Effect::Send(json_rpc::notification("initialized", json!({}))));
                if transcript.is_resumed() || self.options.asks {
                    let params = json!({"cwd": self.options.cwd});
                    self.ask(Purpose::ReadConfig, "config/read", params, transcript);
                } else {
                    let params = self.options.for_new_thread(&Value::Null);
                    self.ask(Purpose::OpenThread, "thread/start", params, transcript);
                }
            }
            Purpose::ReadConfig if !transcript.is_resumed() => {
                let params = self.options.for_new_thread(&result.config.or_default());
                self.ask(Purpose::OpenThread, "thread/start", params, transcript);
            }
            Purpose::ReadConfig => {
                let config = result.config.or_default();
                self.effort = config["model_reasoning_effort"].clone();
                let thread = self.thread.as_deref().unwrap_or_default();
                let params = self.options.for_resumed_thread(thread, &config);
                self.ask(Purpose::OpenThread, "thread/resume", params, transcript);
            }
            Purpose::OpenThread => {
                self.has_sandbox = !result.sandbox.or_default().r#type.is("dangerFullAccess");
                self.start_turn(result.thread.or_default().id, transcript);
            }
            Purpose::StartTurn | Purpose::StartTurnForMessage if self.phase == Phase::Opening => {
                self.begin_work(&result.turn.or_default(), transcript);
            }
            Purpose::StartTurn | Purpose::StartTurnForMessage | Purpose::Steer(_) => {}
            Purpose::Interrupt | Purpose::TidyUp => {}
        }
    }

    fn start_turn(&mut self, thread: Field<Text>, transcript: &mut Transcript) {
        transcript.session(thread);
        self.thread = thread.short();
        let params = json!({
            "threadId": self.thread,
            "input": [{"type": "text", "text": take(&mut self.prompt)}],
            "effort": self.effort,
            "outputSchema": self.options.output_schema,
        });
        self.ask(Purpose::StartTurn, "turn/start", params, transcript);
    }

    fn on_notification(&mut self, method: &str, payload: &Payload, transcript: &mut Transcript) {
        if method == "configWarning" {
            return check_warning(payload, transcript);
        }
        if method == "account/rateLimits/updated" {
            self.limits_reset_at = payload.rate_limits.or_default().resets_at();
        }
        let Some(thread) = payload.thread_id.short() else { return };
        let is_main = self.thread.as_ref() == Some(&thread);
        match method {
            "item/started" => self.begin_item(&thread, is_main, &payload.item, transcript),
            "item/completed" => self.end_item(&thread, is_main, &payload.item, transcript),
            "turn/started" if is_main => self.begin_work(&payload.turn.or_default(), transcript),
            "turn/completed" if is_main => self.end_work(&payload.turn.or_default(), transcript),
            "turn/started" => {
                let turn = payload.turn.or_default().id.short().unwrap_or_default();
                self.running.subagent_works(&thread, turn);
                if self.phase == Phase::Waiting {
                    self.stop_subagents(transcript);
                }
            }
            "turn/completed" => self.running.subagent_rests(&thread),
            // A resumed thread first repeats the usage of its previous turn.
            "thread/tokenUsage/updated" if self.is_present_turn(payload.turn_id) => {
                record_usage(&payload.token_usage.or_default(), transcript);
            }
            "error" if is_main && payload.will_retry.is_set() => {
                note_retry(&payload.error.or_default(), transcript);
            }
            _ => {}
        }
    }

    fn is_present_turn(&self, id: Field<Text>) -> bool {
        matches!(&self.phase, Phase::Working { turn } if id.short().as_ref() == Some(turn))
    }

    /// Of a subagent's items, only its commands and its own subagents matter.
    fn begin_item(
        &mut self,
        thread: &str,
        is_main: bool,
        item: &Item,
        transcript: &mut Transcript,
    ) {
        if is_main {
            transcript.model_replied();
        }
        let Some(call) = item.call() else { return };
        if !is_main && !item.is_command() || !self.running.begin(thread, item, call.clone()) {
            return;
        }
        if is_main {
            if item.is_command() {
                transcript.end_message();
            }
            transcript.tool(call);
        }
        if self.phase == Phase::Waiting && item.is_command() {
            self.wait_for_commands(transcript);
        }
    }

    fn end_item(&mut self, thread: &str, is_main: bool, item: &Item, transcript: &mut Transcript) {
        if is_main {
            self.messages.follow(item, transcript);
        }
        self.running.follow_subagents(item);
        let call = self.running.end(thread, item);
        if is_main && let Some((status, call)) = item.exit_code.get().zip(item.call()) {
            transcript.exited(status.into(), call);
        }
        let has_run = item.exit_code.get().is_some();
        if has_run && leaves_job(&item.shell_line(), !self.has_sandbox) {
            transcript.abandoned(item.call().as_deref());
        }
        // A command that was adopted during a wait may end in a later round.
        let end = if self.has_waited { call.and_then(|call| call.into_end(item)) } else { None };
        let has_command_ended = end.is_some();
        if let Some(end) = end {
            transcript.emit(Effect::BackgroundEnded(end));
        }
        if self.phase == Phase::Waiting {
            if has_command_ended {
                self.wait_for_commands(transcript);
            }
        } else if is_main && item.r#type.is("agentMessage") {
            transcript.set_message(item.text);
        } else if item.status.is("declined")
            && let Some((tool, _)) = item.tool_and_subject()
            // Codex's own reviewer declines without asking us.
            && !transcript.has_refused(&tool)
        {
            transcript.refused(Some(tool));
        }
    }

    fn begin_work(&mut self, turn: &Turn, transcript: &mut Transcript) {
        // Codex may start another turn by itself, as it does for a goal that the model has set.
        if self.phase == Phase::Waiting {
            self.begin_round(transcript);
        }
        self.phase = Phase::Working { turn: turn.id.short().unwrap_or_default() };
    }

    /// Ends the wait for commands, because the model works again.
    fn begin_round(&self, transcript: &mut Transcript) {
        transcript.emit(Effect::Background(Vec::new()));
        // Two answers in a row would not fit a schema.
        if self.options.output_schema.is_none() {
            transcript.end_round();
        }
        transcript.reopen();
    }

    fn end_work(&mut self, turn: &Turn, transcript: &mut Transcript) {
        match turn.status.or_default() {
            "completed" => {
                self.messages.turn_completed(transcript);
                transcript.accept_json_as_structured_output();
                transcript.complete();
            }
            "interrupted" => {
                self.messages.turn_interrupted();
                transcript.stopped_early("its turn was interrupted");
            }
            _ => {
                let TurnError { message, codex_error_info: info, .. } = turn.error.or_default();
                let error =
                    errors::from_server(message.short(), info, self.limits_reset_at, transcript);
                transcript.fail_request(error);
            }
        }
        // No model would read what these two bring. A waiter would even mark a result as collected.
        let waiters = self.running.take_waiters();
        if self.running.has_busy_subagent() {
            transcript.abandoned([SUBAGENT]);
        }
        // A failure must not wait for commands, or a deadline could hide its cause.
        let has_failed = !turn.status.is("completed");
        if self.is_cancelled || has_failed || self.running.commands().is_empty() {
            return self.end_server(transcript);
        }
        for waiter in waiters {
            let params = json!({"threadId": waiter.thread, "processId": waiter.process});
            self.ask(Purpose::TidyUp, "thread/backgroundTerminals/terminate", params, transcript);
        }
        self.stop_subagents(transcript);
        self.phase = Phase::Waiting;
        self.has_waited = true;
        self.wait_for_commands(transcript);
    }

    fn stop_subagents(&mut self, transcript: &mut Transcript) {
        for (thread, turn) in self.running.subagent_turns() {
            transcript.abandoned([SUBAGENT]);
            self.running.subagent_rests(&thread);
            let params = json!({"threadId": thread, "turnId": turn});
            self.ask(Purpose::TidyUp, "turn/interrupt", params, transcript);
        }
    }

    /// Tells the owner which commands still run, and ends the server if none does.
    fn wait_for_commands(&mut self, transcript: &mut Transcript) {
        let commands = self.running.commands();
        let is_over = commands.is_empty();
        transcript.emit(Effect::Background(commands));
        if is_over {
            self.end_server(transcript);
        }
    }

    /// An interrupt lets Codex record in the thread that the turn was cut short.
    fn cancel(&mut self, transcript: &mut Transcript) {
        self.is_cancelled = true;
        let Phase::Working { turn } = &self.phase else { return self.end_server(transcript) };
        let params = json!({"threadId": self.thread, "turnId": turn});
        self.ask(Purpose::Interrupt, "turn/interrupt", params, transcript);
    }

    fn on_error(&mut self, purpose: Purpose, cause: Option<String>, transcript: &mut Transcript) {
        match (purpose, &cause) {
            (Purpose::TidyUp, _) => {}
            (Purpose::Steer(id), _) => {
                self.messages.rejected(id);
                self.start_turn_for_message(id, transcript);
            }
            // The turn that is running goes on, and the message gets a further round after it.
            (Purpose::StartTurnForMessage, _) if self.phase != Phase::Opening => {}
            (Purpose::Interrupt, _) => self.end_server(transcript),
            (Purpose::OpenThread, Some(cause)) if wording::is_unknown_thread(cause) => {
                transcript.wrong_session(&format!("{SESSION_NOT_FOUND} ({cause})"));
            }
            _ => {
                transcript.fail(cause);
                self.end_server(transcript);
            }
        }
    }

    /// The server exits at the end of its input, and kills the commands that still run. It is not
    /// hurried, because it takes seconds to shut down its MCP servers.
    fn end_server(&mut self, transcript: &mut Transcript) {
        self.phase = Phase::Ending;
        // A subagent may still wait for an answer, which could no longer be sent.
        self.requests.close(transcript);
        transcript.emit(Effect::CloseStdin);
    }
}
