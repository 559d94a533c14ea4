//! The client for one turn. It initialises, opens the session, sets the model and sends the prompt.

use agentctl_journal::internal::{Failure, FailureCause, FailureCode, NativeSessionId};
use serde_json::{Value, json};

use super::denials::Denials;
use super::model::Settings;
use super::permissions::{self, Choices, Permissions, Request, ToolCall};
use super::usage::Usage;
use crate::activity::{self, ToolInput};
use crate::driver::{Effect, Input};
use crate::json::{Any, Block, Field, Text, shapes};
use crate::json_rpc::{self, Incoming, Message, Peer};
use crate::mentions::without_prompt;
use crate::native_work::NativeWork;
use crate::outage::ModelError;
use crate::protocol::TurnRequest;
use crate::requests::OpenRequests;
use crate::response::Response;
use crate::transcript::Transcript;

const PROTOCOL_VERSION: u64 = 1;
const AUTHENTICATION_REQUIRED: i64 = -32000;

shapes! {
    #[serde(rename_all = "camelCase")]
    struct Initialized<'a> {
        protocol_version: u64,
        agent_capabilities: Capabilities<'a>,
    }

    #[serde(rename_all = "camelCase")]
    struct Capabilities<'a> {
        load_session: bool,
        session_capabilities: SessionCapabilities<'a>,
    }

    struct SessionCapabilities<'a> {
        resume: Any,
    }

    #[serde(rename_all = "camelCase")]
    struct Notification<'a> {
        session_id: Text,
        update: Update<'a>,
    }

    #[serde(rename_all = "camelCase")]
    struct Update<'a> {
        session_update: &'a str,
        message_id: Text,
        content: Block<'a>,
        title: Text,
        tool_call_id: Text,
        status: &'a str,
        raw_input: ToolInput<'a>,
        raw_output: ToolOutput<'a>,
        used: u64,
        size: u64,
        cost: Cost<'a>,
    }

    /// The protocol has no member for a command's status. OpenCode and OMP each add their own.
    struct ToolOutput<'a> {
        metadata: ExitStatus<'a>,
        details: ExitStatus<'a>,
    }

    #[serde(rename_all = "camelCase")]
    struct ExitStatus<'a> {
        exit: i64,
        exit_code: i64,
    }

    struct Cost<'a> {
        amount: f64,
        currency: &'a str,
    }

    #[serde(rename_all = "camelCase")]
    struct Stop<'a> {
        stop_reason: &'a str,
        usage: Usage<'a>,
    }
}

/// What a request is for. Each is sent once the one before it has been answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    Initialize,
    OpenSession,
    /// `session/set_config_option`, whose response names the model.
    SetOption {
        was_offered: bool,
    },
    /// `session/set_model` with an id from the agent's own list.
    SetListedModel,
    Prompt,
}

/// How a request for permission is answered.
#[derive(Debug)]
struct Return {
    id: Value,
    choices: Choices,
    kind: Option<String>,
}

#[derive(Debug)]
pub struct Client {
    peer: Peer<Step>,
    cwd: String,
    prompt: String,
    model: Option<String>,
    /// Whether the model was also passed on the agent's command line.
    model_in_args: bool,
    session: Option<NativeSessionId>,
    permissions: Permissions,
    requests: OpenRequests<Return>,
    denials: Denials,
    /// The calls that the agent has said are in progress. It need not say so of any.
    calls: NativeWork,
    /// The message that the agent is writing, if it numbers them.
    message_id: Option<String>,
    /// Whether `session/cancel` has been sent.
    is_cancelled: bool,
}

impl Client {
    /// Returns the client and its `initialize` request.
    pub fn new(turn: &TurnRequest, args: &[String]) -> (Self, Vec<u8>) {
        let model = turn.recipe.model.clone();
        let mut client = Self {
            peer: Peer::default(),
            cwd: turn.recipe.cwd.clone(),
            prompt: turn.prompt.to_owned(),
            model_in_args: model.iter().any(|model| args.iter().any(|arg| arg.ends_with(model))),
            model,
            session: turn.resume.map(|session| session.id.clone()),
            permissions: Permissions::of(turn),
            requests: OpenRequests::new(turn.recipe.ask),
            denials: Denials::default(),
            calls: NativeWork::default(),
            message_id: None,
            is_cancelled: false,
        };
        let params = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {},
            "clientInfo": {"name": "agentctl", "version": env!("CARGO_PKG_VERSION")},
        });
        let initialize = client.peer.request(Step::Initialize, "initialize", params);
        (client, initialize)
    }

    pub fn on(&mut self, input: Input<'_, str>, transcript: &mut Transcript) {
        // Gemini CLI does not end its turn while a request is open.
        for Return { id, .. } in self.requests.follow(&input, transcript) {
            transcript.emit(Effect::Send(json_rpc::response(id, permissions::cancelled())));
        }
        match input {
            Input::Stdout(line) => self.on_line(line, transcript),
            Input::Answer(key, response) => {
                if let Some(back) = self.requests.answer(key, response, transcript) {
                    self.denials.note(response);
                    back.send(*response == Response::Allow, transcript);
                }
            }
            Input::Stop => self.cancel(transcript),
            Input::Exit(_) => transcript.abandoned(self.calls.names()),
            Input::Stderr(_) | Input::Commands(_) | Input::StopWaiting { .. } => {}
            // A second prompt would cancel the turn in some agents, so messages get a further round.
            Input::Message { .. } | Input::Interrupting => {}
        }
    }

    fn on_line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(message) = transcript.event::<Message>(line) else { return };
        match self.peer.receive(&message) {
            Some(Incoming::Notification { method, params }) if method == "session/update" => {
                self.on_update(&params.cast().or_default(), transcript);
            }
            Some(Incoming::Request { id, method, params }) => {
                if method == "session/request_permission" {
                    self.decide(id, &params.cast().or_default(), transcript);
                } else {
                    transcript.emit(Effect::Send(json_rpc::method_not_found(id)));
                }
            }
            Some(Incoming::Result(step, result)) => self.on_result(step, result, transcript),
            Some(Incoming::Error(step, error)) => self.on_error(step, &error, transcript),
            Some(Incoming::Notification { .. }) | None => {}
        }
    }

    /// Before the prompt has been sent, the agent has nothing to cancel.
    fn cancel(&mut self, transcript: &mut Transcript) {
        if let Some(session) = &self.session
            && self.peer.awaits(Step::Prompt)
        {
            self.is_cancelled = true;
            let params = json!({"sessionId": session.as_str()});
            transcript.emit(Effect::Send(json_rpc::notification("session/cancel", params)));
        }
    }

    fn ask(&mut self, step: Step, method: &str, mut params: Value, transcript: &mut Transcript) {
        if let Some(session) = &self.session {
            params["sessionId"] = session.as_str().into();
        }
        transcript.emit(Effect::Send(self.peer.request(step, method, params)));
    }

    fn on_result(&mut self, step: Step, result: Field<Any>, transcript: &mut Transcript) {
        match step {
            Step::Initialize => self.open_session(&result.cast().or_default(), transcript),
            Step::OpenSession => self.set_model(&result.cast().or_default(), transcript),
            Step::SetOption { .. } => self.check_model(&result.cast().or_default(), transcript),
            Step::SetListedModel => self.prompt(transcript),
            Step::Prompt => self.end_prompt(&result.cast().or_default(), transcript),
        }
    }

    fn on_error(&mut self, step: Step, error: &json_rpc::Error, transcript: &mut Transcript) {
        let (code, cause) = (error.code.get(), error.cause());
        match step {
            Step::OpenSession
                if transcript.is_resumed() && code != Some(AUTHENTICATION_REQUIRED) =>
            {
                let cause = cause.unwrap_or_default();
                transcript.wrong_session(&format!("could not load its session ({cause})"));
            }
            Step::SetOption { was_offered: false } if self.model_in_args => {
                self.prompt_unconfirmed(transcript);
            }
            Step::SetOption { .. } | Step::SetListedModel => {
                abort(format!("refused the model ({})", cause.unwrap_or_default()), transcript);
            }
            _ => {
                transcript.fail_request(ModelError {
                    // Some agents give the model's HTTP status as the code.
                    status: error.code.cast().get(),
                    likely_cause: (code == Some(AUTHENTICATION_REQUIRED))
                        .then_some(FailureCause::Authentication),
                    ..ModelError::worded(cause)
                });
                close_connection(transcript);
            }
        }
    }

    fn open_session(&mut self, agent: &Initialized, transcript: &mut Transcript) {
        if let Some(other) = agent.protocol_version.get().filter(|&it| it != PROTOCOL_VERSION) {
            return abort(format!("speaks ACP {other}, not {PROTOCOL_VERSION}"), transcript);
        }
        let offers: Capabilities = agent.agent_capabilities.or_default();
        let reopen: Option<&str> = if offers.load_session.or_default() {
            Some("session/load")
        } else {
            offers.session_capabilities.or_default().resume.is_present().then_some("session/resume")
        };
        let method: &str = match (transcript.is_resumed(), reopen) {
            (true, Some(method)) => method,
            (true, None) => return transcript.wrong_session("no longer offers to load a session"),
            (false, Some(_)) => "session/new",
            (false, None) => {
                transcript.unresumable("the agent advertises neither `loadSession` nor `resume`");
                "session/new"
            }
        };
        self.ask(Step::OpenSession, method, json!({"cwd": self.cwd, "mcpServers": []}), transcript);
    }

    fn set_model(&mut self, settings: &Settings, transcript: &mut Transcript) {
        // The response to `session/load` need not repeat the id.
        let named = settings.session_id.short().map(|id| id.parse().ok());
        let Some(session) = named.unwrap_or_else(|| self.session.clone()) else {
            return abort("gave its session no usable id".into(), transcript);
        };
        transcript.set_session(session.as_str());
        self.session = Some(session);

        // An agent that had the name on its command line has resolved it already.
        let is_set = |model: &String| {
            settings.current_model().as_ref() == Some(model)
                || self.model_in_args && settings.has_resolved(model)
        };
        let Some(model) = self.model.clone().filter(|model| !is_set(model)) else {
            return self.prompt(transcript);
        };
        match settings.model_option_id() {
            None if settings.lists(&model) => {
                let params = json!({"modelId": model});
                self.ask(Step::SetListedModel, "session/set_model", params, transcript);
            }
            option => {
                let step = Step::SetOption { was_offered: option.is_some() };
                let params = json!({"configId": option.unwrap_or("model"), "value": model});
                self.ask(step, "session/set_config_option", params, transcript);
            }
        }
    }

    /// Checks the model that was set, because some agents match names loosely and pick another one.
    fn check_model(&mut self, settings: &Settings, transcript: &mut Transcript) {
        match settings.current_model() {
            None => self.prompt_unconfirmed(transcript),
            current if current == self.model => self.prompt(transcript),
            _ if self.model.as_ref().is_some_and(|model| settings.has_resolved(model)) => {
                self.prompt(transcript);
            }
            Some(other) => {
                let cause = format!("chose the model {other} instead. Give --model an exact name");
                abort(cause, transcript);
            }
        }
    }

    fn prompt_unconfirmed(&mut self, transcript: &mut Transcript) {
        if transcript.is_resumed() {
            return abort("did not confirm the model of the earlier turns".into(), transcript);
        }
        transcript.unresumable("the agent did not confirm the model that it was given");
        self.prompt(transcript);
    }

    fn prompt(&mut self, transcript: &mut Transcript) {
        let params =
            json!({"prompt": [{"type": "text", "text": std::mem::take(&mut self.prompt)}]});
        self.ask(Step::Prompt, "session/prompt", params, transcript);
    }

    fn end_prompt(&mut self, ended: &Stop, transcript: &mut Transcript) {
        // OpenCode 2 calls a turn that a denial has ended `cancelled`.
        let may_go_on =
            !self.is_cancelled && matches!(ended.stop_reason.get(), Some("end_turn" | "cancelled"));
        match self.denials.take_prompt(transcript.is_speaking()) {
            Some(prompt) if may_go_on => {
                transcript.meter.add(ended.usage.or_default().tokens(), None);
                transcript.end_round();
                self.prompt = prompt;
                self.prompt(transcript);
            }
            _ => {
                // A subagent may still wait for an answer, which could no longer be sent.
                self.requests.close(transcript);
                stop(ended, transcript);
            }
        }
    }

    fn on_update(&mut self, notification: &Notification, transcript: &mut Transcript) {
        // Ignore the history that `session/load` replays, and updates from a subagent's session.
        let session = self.session.as_ref().map(NativeSessionId::as_str);
        let is_foreign = notification.session_id.short().is_some_and(|id| Some(&*id) != session);
        if !self.peer.awaits(Step::Prompt) || is_foreign {
            return;
        }
        let update = notification.update.or_default();
        match update.session_update.or_default() {
            "agent_message_chunk" => {
                if let Some(id) = update.message_id.short()
                    && self.message_id.replace(id.clone()).is_some_and(|earlier| earlier != id)
                {
                    transcript.end_message();
                }
                transcript.append(update.content.or_default().text);
            }
            // Whatever the agent says next answers that message, and does not continue its last one.
            "user_message_chunk" => transcript.end_message(),
            "tool_call" => {
                transcript.end_message();
                transcript.tool(update.call());
                self.follow_call(&update, notification.update.cast(), transcript);
            }
            "tool_call_update" => self.follow_call(&update, notification.update.cast(), transcript),
            "usage_update" => {
                let (cost, meter) = (update.cost.or_default(), &mut transcript.meter);
                meter.turn.context_tokens = update.used.get().filter(|&used| used > 0);
                meter.turn.context_window = update.size.get().filter(|&size| size > 0);
                if cost.currency.is("USD") {
                    meter.totals.cost_usd = cost.amount.get().or(meter.totals.cost_usd);
                }
            }
            _ => {}
        }
    }

    fn follow_call(&mut self, update: &Update, call: Field<ToolCall>, transcript: &mut Transcript) {
        self.permissions.remember_call(call);
        match update.status.or_default() {
            "in_progress" => self.calls.begin(update.tool_call_id, update.call()),
            "completed" | "failed" => {
                let name = self.calls.end(update.tool_call_id);
                if let Some(status) = update.exit_status() {
                    transcript.exited(status, name.unwrap_or_else(|| update.call()));
                }
            }
            _ => {}
        }
    }

    fn decide(&mut self, id: Value, request: &Request, transcript: &mut Transcript) {
        if self.is_cancelled {
            return transcript.emit(Effect::Send(json_rpc::response(id, permissions::cancelled())));
        }
        let call = self.permissions.remember_call(request.tool_call);
        let back = Return { id, choices: Choices::of(request), kind: call.kind.clone() };
        let can_allow = back.choices.can_allow();
        if can_allow && self.permissions.allows(&call) {
            return back.send(true, transcript);
        }
        // It is not running, whatever the agent has said.
        self.calls.end(request.tool_call.or_default().tool_call_id);
        if can_allow && self.requests.has_room_for(1) {
            self.requests.add(call.as_request(), back, transcript);
        } else {
            back.send(false, transcript);
        }
    }
}

impl Return {
    fn send(self, allows: bool, transcript: &mut Transcript) {
        if !allows {
            transcript.refused(self.kind);
        }
        transcript.emit(Effect::Send(json_rpc::response(self.id, self.choices.response(allows))));
    }
}

impl Update<'_> {
    fn exit_status(&self) -> Option<i64> {
        let output = self.raw_output.or_default();
        output.metadata.or_default().exit.get().or(output.details.or_default().exit_code.get())
    }

    /// A title often is the command itself.
    fn call(&self) -> String {
        without_prompt(activity::tool_call(self.title, self.raw_input))
    }
}

fn stop(stop: &Stop, transcript: &mut Transcript) {
    transcript.meter.add(stop.usage.or_default().tokens(), None);
    match stop.stop_reason.get() {
        Some("end_turn") => transcript.complete(),
        reason => transcript.stopped_early(reason.unwrap_or("no reason given")),
    }
    close_connection(transcript);
}

fn close_connection(transcript: &mut Transcript) {
    transcript.emit(Effect::CloseStdin);
    transcript.close();
}

fn abort(what_happened: String, transcript: &mut Transcript) {
    let message = format!("the agent {what_happened}");
    transcript.abort(Failure::new(FailureCode::NativeTurnFailed, message));
}
