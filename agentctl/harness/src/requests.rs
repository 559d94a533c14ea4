//! What an agent asks under `--ask`: how a request is shown, and how it waits for its answer.
//!
//! Whoever allows a request relies on its summary. So a summary has all that decides what will be
//! done, in a spelling that only one text has, and otherwise the request cannot be allowed.

use std::ffi::OsStr;
use std::path::Path;

use agentctl_journal::internal::{
    Access, AgentRequest, MAX_REQUEST_BYTES, MAX_REQUESTS, RequestKind,
};
use serde_json::{Map, Value};

use crate::driver::{Effect, Input};
use crate::json::{Any, Field, Text};
use crate::response::Response;
use crate::transcript::Transcript;

const MAX_OPTIONS: usize = 10;
const MAX_OPTION_BYTES: usize = 200;
const MAX_QUESTION_BYTES: usize = 3_000;
const MAX_TOOL_BYTES: usize = 200;
/// A longer run of spaces could push a part of a command out of sight.
const MAX_SPACES: usize = 32;
/// Letters and symbols that print as nothing.
const BLANKS: [char; 5] = ['\u{115f}', '\u{1160}', '\u{2800}', '\u{3164}', '\u{ffa0}'];
/// The members of a shell tool's input that have no bearing on what is run, or how.
const REMARKS: [&str; 3] = ["description", "timeout", "justification"];

/// A request to use `tool` on `subject`, such as a command or a path. `subject` is `None` if it is
/// unknown, or was too long to read. The owner gives the request its ID.
pub fn permission(tool: &str, subject: Option<&str>, access: Access) -> AgentRequest {
    let whole = subject.map(|subject| AgentRequest {
        id: String::new(),
        kind: RequestKind::Permission,
        summary: escape(&format!("{tool}: {subject}")),
        options: vec!["allow".into(), "deny".into()],
        access: Some(access),
    });
    whole.filter(AgentRequest::fits_in_record).unwrap_or_else(|| {
        let why = format!("for something that cannot be shown whole in {MAX_REQUEST_BYTES} bytes");
        only_deniable(tool, &why)
    })
}

/// A request for `what` that nobody can allow. `why` is a clause that follows it in the summary.
pub fn only_deniable(what: &str, why: &str) -> AgentRequest {
    AgentRequest {
        id: String::new(),
        kind: RequestKind::Permission,
        summary: format!("{}, {why}. It can only be denied", shorten(what, MAX_TOOL_BYTES)),
        options: vec!["deny".into()],
        access: None,
    }
}

pub fn question(text: &str, options: &[String]) -> AgentRequest {
    let options = options.iter().take(MAX_OPTIONS);
    AgentRequest {
        id: String::new(),
        kind: RequestKind::Question,
        summary: shorten(text, MAX_QUESTION_BYTES),
        options: options.map(|option| shorten(option, MAX_OPTION_BYTES)).collect(),
        access: None,
    }
}

/// All of a string. `None` if it is missing, or longer than a request can be.
pub fn whole(text: Field<Text>) -> Option<String> {
    // No byte takes more than six to escape.
    text.json().filter(|json| json.starts_with('"') && json.len() <= 6 * MAX_REQUEST_BYTES)?;
    let mut whole = String::new();
    text.pieces(|piece| whole.push_str(piece));
    Some(whole)
}

/// All of a tool's input. `None` if it is missing, or longer than a request can be.
pub fn whole_input(input: Field<Any>) -> Option<Value> {
    serde_json::from_str(input.json().filter(|json| json.len() <= 6 * MAX_REQUEST_BYTES)?).ok()
}

/// The input of a shell tool.
#[derive(Debug, Clone)]
pub struct ShellCall {
    pub command: String,
    /// The other members, such as a directory or variables.
    pub settings: Map<String, Value>,
}

impl ShellCall {
    pub fn of(input: &Value) -> Option<Self> {
        let mut settings = input.as_object()?.clone();
        let command = settings.remove("command")?.as_str()?.into();
        settings.retain(|name, value| !value.is_null() && !REMARKS.contains(&name.as_str()));
        Some(Self { command, settings })
    }

    /// The settings are JSON and come first, so that none can pass for a part of the command.
    pub fn request(&self, tool: &str, access: Access) -> AgentRequest {
        let tool = match self.settings.is_empty() {
            true => tool.into(),
            false => format!("{tool} {}", Value::Object(self.settings.clone())),
        };
        permission(&tool, Some(&self.command), access)
    }
}

/// One line that shows every character. A backslash is doubled, so no escape can be forged.
fn escape(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    let mut spaces = 0;
    for character in text.chars() {
        spaces = if character == ' ' { spaces + 1 } else { 0 };
        if spaces > MAX_SPACES || BLANKS.contains(&character) {
            line.extend(character.escape_unicode());
        } else if matches!(character, '"' | '\'') {
            line.push(character);
        } else {
            line.extend(character.escape_debug());
        }
    }
    line
}

fn shorten(text: &str, limit: usize) -> String {
    let mut line = escape(text);
    if line.len() > limit {
        line.truncate(line.floor_char_boundary(limit));
        line.push('…');
    }
    line
}

/// The requests that wait for an answer. `Return` is what a driver needs in order to pass one on.
#[derive(Debug)]
pub struct OpenRequests<Return> {
    may_ask: bool,
    /// A message that interrupts the turn takes the place of the answers.
    is_interrupted: bool,
    last_key: u32,
    open: Vec<(u32, AgentRequest, Return)>,
}

impl<Return> Default for OpenRequests<Return> {
    fn default() -> Self {
        Self::new(false)
    }
}

impl<Return> OpenRequests<Return> {
    pub fn new(may_ask: bool) -> Self {
        Self { may_ask, is_interrupted: false, last_key: 0, open: Vec::new() }
    }

    /// Whether this many more can wait. If not, the driver refuses them as it does without `--ask`.
    pub fn has_room_for(&self, count: usize) -> bool {
        self.may_ask && count > 0 && self.open.len() + count <= MAX_REQUESTS
    }

    pub fn add(&mut self, request: AgentRequest, back: Return, transcript: &mut Transcript) {
        self.last_key += 1;
        transcript.announce();
        transcript.emit(Effect::Asked(self.last_key, request.clone()));
        self.open.push((self.last_key, request, back));
    }

    /// Takes the request that `response` answers, if that still waits.
    pub fn answer(
        &mut self,
        key: u32,
        response: &Response,
        transcript: &mut Transcript,
    ) -> Option<Return> {
        let place = self.open.iter().position(|it| it.0 == key && response.suits(&it.1))?;
        transcript.emit(Effect::Answered(key));
        Some(self.open.remove(place).2)
    }

    /// The agent no longer waits for these.
    pub fn withdraw(&mut self, is_meant: impl Fn(&Return) -> bool, transcript: &mut Transcript) {
        for (key, ..) in self.open.extract_if(.., |(_, _, back)| is_meant(back)) {
            transcript.emit(Effect::Withdrawn(key));
        }
    }

    /// Takes any input. If it ends the turn, returns the requests that will now get no answer.
    pub fn follow(&mut self, input: &Input<'_, str>, transcript: &mut Transcript) -> Vec<Return> {
        self.is_interrupted |= matches!(input, Input::Interrupting);
        let ends_turn = matches!(input, Input::Stop | Input::Exit(_));
        if ends_turn { self.close(transcript) } else { Vec::new() }
    }

    /// No answer can reach the agent any more. Returns the requests that were still waiting.
    pub fn close(&mut self, transcript: &mut Transcript) -> Vec<Return> {
        self.may_ask = false;
        let give_up = |(key, request, back): (u32, AgentRequest, Return)| {
            if !self.is_interrupted {
                transcript.unanswered(&request.reminder());
            }
            transcript.emit(Effect::Withdrawn(key));
            back
        };
        self.open.drain(..).map(give_up).collect()
    }

    pub fn get(&self, key: u32) -> Option<&Return> {
        self.open.iter().find(|it| it.0 == key).map(|(_, _, back)| back)
    }

    pub fn returns(&mut self) -> impl Iterator<Item = &mut Return> {
        self.open.iter_mut().map(|(_, _, back)| back)
    }
}

/// One of several questions that a CLI has asked in one message, and wants answered in one.
#[derive(Debug, Clone)]
pub struct FormField {
    /// What the CLI calls this question.
    pub name: String,
    /// The answers so far to the others, by their names.
    pub answers: Map<String, Value>,
}

impl FormField {
    pub fn named(name: String) -> Self {
        Self { name, answers: Map::new() }
    }

    /// Returns all the answers, unless some of the `others` still wait and so have to keep them.
    pub fn fill<'a>(
        mut self,
        answer: Value,
        others: impl Iterator<Item = &'a mut Self>,
    ) -> Option<Map<String, Value>> {
        self.answers.insert(self.name, answer);
        let mut is_last = true;
        for other in others {
            other.answers.clone_from(&self.answers);
            is_last = false;
        }
        is_last.then_some(self.answers)
    }
}

/// The level at which an edit of `path` is free. A symbolic link may lead out of the project, so the
/// part of the path that exists is resolved.
pub fn access_to_edit(project: &str, path: &str) -> Access {
    let path = Path::new(project).join(path);
    let existing = path.ancestors().find(|it| it.symlink_metadata().is_ok());
    let real =
        existing.and_then(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)));
    let below = real.as_deref().and_then(|it| it.strip_prefix(project).ok());
    // The CLIs protect hidden directories such as `.git`, whose files can run code.
    let is_plain = |part: &OsStr| !part.as_encoded_bytes().starts_with(b".");
    if below.is_some_and(|it| it.iter().all(is_plain)) { Access::Coding } else { Access::Full }
}
