//! Collects what a harness reports during a turn, and turns it into a verdict by rules that all
//! harnesses share.

use std::mem::take;

use agentctl_journal::internal::{
    ContentSource, Ending, Failure, FailureCode, MAX_DETAIL_BYTES, MAX_SHORTFALL_NAMES, Name,
    NativeSessionId, Notice, Session, Shortfalls, Timestamp,
};
use jiff::ZonedDateTime;
use serde::Deserialize;

use crate::activity::{self, Activity, ActivityKind};
use crate::answer::{AnswerText, MAX_TEXT_BYTES, PARAGRAPH_BREAK};
use crate::driver::{Effect, ProcessExit, Verdict};
use crate::json::{self, Block, Field, List, Text};
use crate::mentions::only_awaits;
use crate::outage::{Clock, ModelError, after_milliseconds};
use crate::process;
use crate::protocol::TurnRequest;
use crate::usage::Meter;

#[derive(Debug)]
pub struct Transcript {
    pub meter: Meter,
    /// When the harness last said that it would repeat a request that had failed.
    next_request_at: Option<Timestamp>,
    is_retrying: bool,
    clock: Clock,
    /// Whether the harness's events leave open which commands it is running.
    pub needs_commands: bool,
    /// What the owner was last told about `needs_commands`.
    watches_commands: bool,
    provider: Name,
    /// The session that the turn was asked to resume.
    expected: Option<NativeSessionId>,
    /// The session that the harness says it is in.
    session: Option<NativeSessionId>,
    unresumable: Option<String>,
    /// The answer if the turn completes, else the partial text.
    text: AnswerText,
    /// Whether the agent was given a schema for its answer, and has yet to answer by it.
    awaits_structured_output: bool,
    /// The answer that the harness has checked against that schema. It replaces the text.
    structured_output: Option<AnswerText>,
    shortfalls: Shortfalls,
    /// How the turn ended, according to the harness.
    report: Option<Result<(), Failure>>,
    /// Why the harness fails, where it says so only on stderr or by its exit status.
    exit_cause: Option<String>,
    /// The failed request that is to blame in that case.
    exit_error: Option<ModelError>,
    /// Whether the report is final, whatever else the process prints.
    closed: bool,
    skipped_output: bool,
    effects: Vec<Effect>,
}

impl Transcript {
    pub fn new(provider: Name, resume: Option<&Session>) -> Self {
        Self {
            meter: Meter::after(resume.and_then(|session| session.totals)),
            next_request_at: None,
            is_retrying: false,
            clock: ZonedDateTime::now,
            needs_commands: false,
            watches_commands: false,
            provider,
            expected: resume.map(|session| session.id.clone()),
            session: None,
            unresumable: None,
            text: AnswerText::default(),
            awaits_structured_output: false,
            structured_output: None,
            shortfalls: Shortfalls::default(),
            report: None,
            exit_cause: None,
            exit_error: None,
            closed: false,
            skipped_output: false,
            effects: Vec::new(),
        }
    }

    pub fn of(turn: &TurnRequest) -> Self {
        Self { clock: turn.clock, ..Self::new(turn.recipe.harness.clone(), turn.resume) }
    }

    pub fn now(&self) -> ZonedDateTime {
        (self.clock)()
    }

    /// Assumes that a resumed turn is in the expected session, unless it names another.
    pub fn assuming_session(self) -> Self {
        Self { session: self.expected.clone(), ..self }
    }

    /// Decodes an event. A line that looks like one but cannot be read may have been the verdict,
    /// so a success that was reported before it no longer counts.
    pub fn event<'a, T: Deserialize<'a>>(&mut self, line: &'a str) -> Option<T> {
        let event = json::object(line);
        if event.is_none() {
            let inside = line.trim_start().strip_prefix('{');
            let is_object = inside.is_some_and(|it| it.trim_start().starts_with('"'));
            let is_cut = inside.is_some_and(|it| it.trim().is_empty()) && self.report.is_some();
            self.skipped_output |= is_object || is_cut || line.contains(r#""type":""#);
            if is_object && self.report == Some(Ok(())) {
                let message =
                    format!("{} printed an unreadable event after its result", self.provider);
                self.report(Some(Err(Failure::new(FailureCode::ResultExtractionFailed, message))));
            }
        }
        event
    }

    /// Records the session that an event names. A resumed turn that names the wrong one is aborted.
    pub fn session(&mut self, id: Field<Text>) {
        if let Some(id) = id.short() {
            self.set_session(&id);
        }
    }

    pub fn set_session(&mut self, id: &str) {
        let differs = |known: &NativeSessionId| known.as_str() != id;
        if self.expected.as_ref().is_some_and(differs) {
            self.wrong_session("answered from another session than the one it was to resume");
        } else if self.session.as_ref().is_none_or(differs)
            && let Ok(id) = id.parse::<NativeSessionId>()
        {
            self.session = Some(id.clone());
            self.emit(Effect::Session(id));
        }
    }

    /// The harness reported, by an event or exit status, that the session to resume does not exist.
    pub fn session_not_found(&mut self) {
        self.wrong_session(SESSION_NOT_FOUND);
    }

    pub fn wrong_session(&mut self, what_happened: &str) {
        self.abort(session_mismatch(&self.provider, what_happened));
    }

    /// Whether the turn should resume a session, and the harness has not yet named it.
    pub fn awaits_session(&self) -> bool {
        self.expected.is_some() && self.session.is_none()
    }

    pub fn is_resumed(&self) -> bool {
        self.expected.is_some()
    }

    pub fn unresumable(&mut self, reason: impl Into<String>) {
        self.unresumable.get_or_insert(reason.into());
        self.emit(Effect::Unresumable);
    }

    /// Starts a new message with this text.
    pub fn set_message(&mut self, text: Field<Text>) {
        self.end_message();
        if !text.is_blank() {
            self.append(text);
            self.announce();
        }
    }

    /// As [`Self::set_message`], for an event that repeats what the agent has said.
    pub fn restate(&mut self, text: Field<Text>) {
        if text.is_blank() {
            return self.end_message();
        }
        let mut bytes = Vec::new();
        text.pieces(|piece| process::append_limited(&mut bytes, piece.as_bytes(), MAX_TEXT_BYTES));
        self.announce();
        self.text.restate(&bytes);
    }

    /// Starts a new message with the text blocks in this list. Other blocks are ignored.
    pub fn set_message_blocks<'a>(&mut self, blocks: Field<'a, List<Block<'a>>>) {
        self.end_message();
        blocks.for_each(|block| {
            if block.r#type.is("text") {
                self.append_paragraph(block.text);
            }
        });
        self.announce();
    }

    pub fn append_paragraph(&mut self, text: Field<Text>) {
        if !text.is_blank() {
            if self.is_speaking() {
                self.append_bytes(PARAGRAPH_BREAK);
            }
            self.append(text);
        }
    }

    /// Adds text to the current message, or starts a new one if that has ended.
    pub fn append(&mut self, text: Field<Text>) {
        text.pieces(|piece| self.append_bytes(piece.as_bytes()));
    }

    pub fn append_bytes(&mut self, bytes: &[u8]) {
        self.model_replied();
        self.text.append(bytes);
    }

    /// Marks the current message as not being the answer, for example because a tool call followed
    /// it. It remains the partial text until another message starts.
    pub fn end_message(&mut self) {
        self.announce();
        self.text.end_message();
    }

    /// The model's output limit has cut the current message, and the next one continues it.
    pub fn carry_over(&mut self) {
        self.announce();
        self.text.carry_over();
    }

    /// The agent has answered, and its CLI now starts it again. Both answers count.
    pub fn end_round(&mut self) {
        self.announce();
        self.text.end_round();
    }

    /// The agent was given a schema, so a turn that completes without structured output falls short.
    pub fn expect_structured_output(&mut self) {
        self.awaits_structured_output = self.structured_output.is_none();
    }

    /// Takes this as the answer, whatever the agent says before or after it.
    pub fn structured_output(&mut self, json: &str) {
        self.awaits_structured_output = false;
        self.structured_output.insert(AnswerText::default()).append(json.as_bytes());
    }

    /// For a harness whose structured output is simply its last message.
    pub fn accept_json_as_structured_output(&mut self) {
        if self.awaits_structured_output && self.text.is_json() {
            self.awaits_structured_output = false;
        }
    }

    /// Reports as activity the text that has come since the last such report.
    pub fn announce(&mut self) {
        if let Some(message) = self.text.take_news() {
            self.emit(Effect::Activity(message));
        }
    }

    /// The agent called a tool.
    pub fn tool(&mut self, call: String) {
        self.activity(ActivityKind::Tool, call);
        self.text.drop_carried();
        self.model_replied();
    }

    /// One of the agent's commands has ended. `call` is how [`Self::tool`] has named it.
    pub fn exited(&mut self, status: i64, call: String) {
        self.activity(ActivityKind::Exit, activity::labelled(status, Some(call)));
    }

    /// The harness refused to run a tool.
    pub fn refused(&mut self, tool: Option<String>) {
        let tool = activity::summary(tool.as_deref().unwrap_or("a tool"));
        add_name(&mut self.shortfalls.denied_tools, &tool);
        self.activity(ActivityKind::Refusal, tool);
    }

    /// The agent has asked this, and the turn ends with no answer to it.
    pub fn unanswered(&mut self, request: &str) {
        add_name(&mut self.shortfalls.unanswered, request);
    }

    pub fn has_refused(&self, tool: &str) -> bool {
        self.shortfalls.denied_tools.iter().any(|denied| denied == tool)
    }

    /// The harness ends without these commands or subagents of its own having ended.
    pub fn abandoned<'a>(&mut self, work: impl IntoIterator<Item = &'a str>) {
        // What a waiter of agentctl's leaves undone is a child, and the guard sees to that.
        let work = work.into_iter().filter(|name| !only_awaits(name));
        work.for_each(|name| add_name(&mut self.shortfalls.abandoned_work, name));
    }

    pub fn reply_filtered(&mut self) {
        self.shortfalls.reply_filtered = true;
        self.activity(ActivityKind::Retry, "a safety filter stopped the reply".into());
    }

    pub fn activity(&mut self, kind: ActivityKind, text: String) {
        self.announce();
        self.emit(Effect::Activity(Activity { kind, text }));
    }

    /// The last line of the text that is not blank, or nothing if that is longer than `limit`.
    pub fn last_line(&self, limit: usize) -> String {
        let line = self.text.last_line();
        String::from_utf8_lossy(if line.len() <= limit { line } else { &[] }).into_owned()
    }

    /// Whether the last thing that the agent did was to say something.
    pub fn is_speaking(&self) -> bool {
        self.text.is_speaking()
    }

    /// The harness reported success. A later report replaces this one.
    pub fn complete(&mut self) {
        self.report(Some(Ok(())));
    }

    /// The harness reported a failure that is not its model's. The words are never interpreted.
    pub fn fail(&mut self, message: Option<String>) {
        self.report(Some(Err(self.failed_turn(message))));
    }

    /// The harness gave up on a request to its model.
    pub fn fail_request(&mut self, error: ModelError) {
        let now = self.now();
        // A wait that the harness has announced counts unless the harness has already sat it out.
        let announced = self.next_request_at.filter(|&at| at > after_milliseconds(&now, 0.0));
        let resets_at = error.resets_at.or_else(|| error.named_reset(&now).max(announced));
        let failure = self.failed_turn(error.message.clone());
        self.report(Some(Err(ModelError { resets_at, ..error }.explain(failure, &now))));
    }

    fn failed_turn(&self, message: Option<String>) -> Failure {
        let message =
            message.unwrap_or_else(|| format!("{} reported a failed turn", self.provider));
        Failure::new(FailureCode::NativeTurnFailed, message)
    }

    /// The harness repeats a request to its model, perhaps after a wait that it has named.
    pub fn retrying(&mut self, notice: String, wait_ms: Option<f64>) {
        self.activity(ActivityKind::Retry, notice);
        self.is_retrying = true;
        self.emit(Effect::Retrying(true));
        self.next_request_at = wait_ms.map(|wait_ms| after_milliseconds(&self.now(), wait_ms));
    }

    /// A request has gone through. Text and tool calls imply this, but a model may first think long.
    pub fn model_replied(&mut self) {
        self.next_request_at = None;
        if take(&mut self.is_retrying) {
            self.emit(Effect::Retrying(false));
        }
    }

    /// As [`Self::explain_exit`], for a request to the model that failed.
    pub fn blame_exit_on(&mut self, error: ModelError) {
        if let Some(message) = &error.message {
            self.explain_exit(message);
        }
        self.exit_error = Some(error);
    }

    /// Gives the cause to name if the process exits with an error, and no event reports one.
    pub fn explain_exit(&mut self, cause: &str) {
        self.exit_cause = Some(cause[..cause.floor_char_boundary(MAX_DETAIL_BYTES)].into());
    }

    /// The harness will not work here until a person trusts the folder, or `flag` is passed.
    /// Trusting a folder lets its settings run code, so that choice is left to the user.
    pub fn untrusted_folder(&mut self, flag: &str) {
        let provider: &Name = &self.provider;
        self.explain_exit(&format!(
            "it does not trust this folder. Start {provider} there once and trust the folder, or \
             pass it `{flag}` (with `delegate`, end the command with `-- {flag}`)"
        ));
    }

    /// The model stopped for a reason other than having finished.
    pub fn stopped_early(&mut self, reason: &str) {
        let reason = &reason[..reason.floor_char_boundary(MAX_DETAIL_BYTES)];
        self.fail(Some(format!("the model stopped before it had finished: {reason}")));
    }

    /// The harness started working again, so its last report is discarded.
    pub fn reopen(&mut self) {
        self.report(None);
    }

    fn report(&mut self, report: Option<Result<(), Failure>>) {
        self.announce();
        if !self.closed {
            self.report = report;
        }
    }

    /// Ends the turn as reported, whether or not the process exits.
    pub fn close(&mut self) {
        self.emit(Effect::Finished);
        self.closed = true;
    }

    /// Ends the turn at once.
    pub fn abort(&mut self, failure: Failure) {
        self.report(Some(Err(failure)));
        self.emit(Effect::Abort);
        self.closed = true;
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn skipped_output(&mut self) {
        self.skipped_output = true;
    }

    pub fn emit(&mut self, effect: Effect) {
        if !self.closed {
            self.effects.push(effect);
        }
    }

    /// The effects since the last call.
    pub fn take_effects(&mut self) -> Vec<Effect> {
        if self.watches_commands != self.needs_commands {
            self.watches_commands = self.needs_commands;
            if self.needs_commands {
                self.emit(Effect::WatchCommands { cli: self.provider.clone() });
            } else {
                self.emit(Effect::UnwatchCommands);
            }
        }
        take(&mut self.effects)
    }

    /// Adds the verdict, after which there are no more effects.
    pub fn conclude(&mut self, exit: ProcessExit) {
        self.announce();
        let verdict = self.take_verdict(exit);
        self.effects.push(Effect::Verdict(Box::new(verdict)));
        self.closed = true;
    }

    fn take_verdict(&mut self, exit: ProcessExit) -> Verdict {
        let failure = self.failure(exit);
        let notices = Vec::from_iter(self.skipped_output.then_some(Notice::OutputLineSkipped));
        let source = match failure.as_ref().map(|failure| failure.code) {
            None => ContentSource::Result,
            // The text and the usage belong to another session, so they are dropped.
            Some(FailureCode::SessionMismatch) => {
                let ending = Ending { failure, notices, ..Ending::default() };
                return Verdict { ending, ..Verdict::default() };
            }
            Some(_) => ContentSource::Partial,
        };
        self.shortfalls.structured_output_missing =
            failure.is_none() && self.awaits_structured_output;
        let answer = self.structured_output.take().unwrap_or(take(&mut self.text)).finish(source);
        let (usage, totals) = self.meter.read();
        let shortfalls = take(&mut self.shortfalls);
        let session = self.session.take().map(|id| Session {
            provider: self.provider.clone(),
            id,
            totals,
            unresumable: self.unresumable.take(),
        });
        Verdict {
            ending: Ending { failure, answer, usage, notices, shortfalls, ..Ending::default() },
            session,
        }
    }

    /// A turn succeeds only if the harness reported success, exited cleanly, gave an answer and was
    /// in the right session.
    fn failure(&mut self, exit: ProcessExit) -> Option<Failure> {
        let provider = &self.provider;
        let no_answer = |message| Some(Failure::new(FailureCode::ResultExtractionFailed, message));
        match (self.report.take(), process::failure(provider.as_str(), exit)) {
            (Some(Err(failure)), _) => Some(failure),
            (_, Some(Failure { code, message, .. })) if self.exit_cause.is_some() => {
                let cause: &str = self.exit_cause.as_deref().unwrap_or_default();
                let failure = Failure::new(code, format!("{message}: {cause}"));
                Some(match &self.exit_error {
                    Some(error) if code == FailureCode::NonzeroExit => {
                        error.explain(failure, &self.now())
                    }
                    _ => failure,
                })
            }
            // Some CLIs report an unknown session only as text on stderr, so it cannot be told
            // apart from a bad flag or a failed login.
            (_, Some(Failure { code, message, .. })) if self.awaits_session() => {
                let hint = "before it confirmed the session it was to resume, which may be gone";
                Some(Failure::new(code, format!("{message} {hint}")))
            }
            (_, Some(failure)) => Some(failure),
            (None, None) => no_answer(format!("{provider} exited without finishing its turn")),
            _ if self.awaits_session() => {
                Some(session_mismatch(provider, "never confirmed the session it was to resume"))
            }
            _ if self.text.is_answer() || self.structured_output.is_some() => None,
            _ => no_answer(format!("{provider} finished its turn without an answer")),
        }
    }
}

fn add_name(names: &mut Vec<String>, name: &str) {
    if names.len() < MAX_SHORTFALL_NAMES && names.iter().all(|known| known != name) {
        names.push(name.into());
    }
}

pub const SESSION_NOT_FOUND: &str = "could not find the session it was to resume";

pub fn session_mismatch(harness: &Name, what_happened: &str) -> Failure {
    let message = format!("{harness} {what_happened}. Start a new one with `agentctl delegate`");
    Failure::new(FailureCode::SessionMismatch, message)
}
