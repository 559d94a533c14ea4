use std::io::{self, IsTerminal};

use agentctl_guard::Delivery;
use agentctl_journal::internal::AgentRequest;
use agentctl_runtime::call::environment::Environment;
use agentctl_runtime::documents::{
    Action, Advice, ExecutionDocument, NextAction, Problem, SCHEMA_VERSION, Warning,
};
use agentctl_runtime::{Call, ToolLimits};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{ErrorEnvelope, Format, SuccessEnvelope};
use crate::brief::{Brief, MAX_NOTES, keep_answers_to_shown};
use crate::text::{self, Page, Text};

/// A command's result, in each of its forms.
trait Document: Text {
    fn json(&self) -> serde_json::Result<Box<RawValue>>;
}

impl<T: Serialize + Text> Document for T {
    fn json(&self) -> serde_json::Result<Box<RawValue>> {
        serde_json::value::to_raw_value(self)
    }
}

/// What a reply prints.
#[derive(Debug)]
pub struct Rendered {
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub status: u8,
}

/// A remark that goes to stderr beside the bytes of an answer.
#[derive(Debug)]
pub enum Aside {
    Note(String),
    /// Quotes the end of a failure's stderr.
    Stderr(String),
}

/// Everything that a command has to say.
#[derive(Default)]
pub struct Reply {
    document: Option<Box<dyn Document>>,
    /// With a document too, the document's fields join the error's details.
    pub failure: Option<Problem>,
    /// What `--content` prints; and what every format does, if there is nothing else.
    pub content: Vec<u8>,
    /// What `--content` says on stderr, of all that the document would have shown.
    pub asides: Vec<Aside>,
    pub warnings: Vec<Warning>,
    pub next_actions: Vec<NextAction>,
    /// What the document's agent asks, if no failure says so. No form of a reply ever cuts it.
    pub requests: Vec<AgentRequest>,
    /// The results that the reply holds, to acknowledge once it has been printed.
    pub delivery: Option<Delivery>,
    /// What repeats the reply, if awaiting its first result would not.
    pub again: Option<Action>,
    /// The body of a brief reply that has been laid out already.
    brief: Option<String>,
    /// That body says why the work failed, so `failure` gives only the exit status.
    pub shows_failure: bool,
    /// For a hook: the message with which to wake Claude Code.
    pub rewake: Option<String>,
}

impl Reply {
    pub fn new(document: impl Serialize + Text + 'static) -> Self {
        Self { document: Some(Box::new(document)), ..Self::default() }
    }

    /// An execution, with the advice that goes beside it.
    pub fn execution(document: ExecutionDocument) -> Self {
        let advice = Advice::gather(document.followed.iter().chain([&document]));
        Self::new(document).advise(advice)
    }

    pub fn brief(body: String) -> Self {
        Self { brief: Some(body), ..Self::default() }
    }

    /// These bytes, whatever the format.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self { content: bytes.into(), ..Self::default() }
    }

    pub fn rewake(message: String) -> Self {
        Self { rewake: Some(message), ..Self::default() }
    }

    pub fn warn(mut self, warnings: impl IntoIterator<Item = Warning>) -> Self {
        self.warnings.extend(warnings);
        self
    }

    pub fn suggest(mut self, actions: impl IntoIterator<Item = NextAction>) -> Self {
        self.next_actions.extend(actions);
        self
    }

    pub fn advise(self, advice: Advice) -> Self {
        self.warn(advice.warnings).suggest(advice.next_actions)
    }

    /// Fails for this reason, and keeps the commands of any earlier failure.
    pub fn fail(&mut self, mut problem: Problem) {
        problem.next_actions.extend(self.failure.take().into_iter().flat_map(|it| it.next_actions));
        self.failure = Some(problem);
        self.shows_failure = false;
    }

    /// For a reply in which the log has supplied what the journal's copy of an answer lacks.
    pub fn forget_truncation(&mut self) {
        self.warnings.retain(|warning| !warning.is_about_cut_answer);
        self.next_actions.retain(|next| !matches!(next.action, Action::WholeAnswer { .. }));
    }

    /// `call` is `None` if the command line could not be parsed.
    pub fn render(&self, format: Format, call: Option<&Call>) -> Rendered {
        let tool = || {
            call.map_or_else(
                || ToolLimits::of_shell(&Environment::of_this_process()),
                Call::tool_limits,
            )
        };
        let notes = |actions| text::notes(self.failure.as_ref(), &self.warnings, actions);
        let has_envelope = self.document.is_some() || self.failure.is_some();
        let (stdout, stderr) = match (format, &self.document) {
            (Format::Json, _) if has_envelope => {
                let cuts_lines = tool().is_some_and(|tool| tool.line_bytes.is_some());
                // Serialising fails only for a map whose keys are not strings, and there is none.
                let json = self
                    .envelope()
                    .and_then(|json| if cuts_lines { indent(&json) } else { Ok(json) });
                let json = json.unwrap_or_default();
                let json = if io::stdout().is_terminal() { for_terminal(&json) } else { json };
                ([json, b"\n".into()].concat(), String::new())
            }
            (Format::Brief, _) if has_envelope || self.brief.is_some() => {
                let tightest = || ToolLimits::tightest(&Environment::of_this_process());
                let brief = call
                    .map_or_else(|| Brief::new(None, tool().unwrap_or_else(tightest)), Brief::of);
                (self.in_brief(&brief).into(), String::new())
            }
            (Format::Text, Some(document)) => {
                let mut page = Page::for_stdout();
                document.text(&mut page);
                text::requests::show(&mut page, &self.requests);
                page.next_actions(&self.next_actions);
                let notes = notes(&[]);
                let gap = if notes.is_empty() { "" } else { "\n" };
                (page.finish().into(), format!("{gap}{notes}"))
            }
            _ => {
                let as_warning =
                    |(Aside::Note(text) | Aside::Stderr(text)): &Aside| Warning::new("aside", text);
                let asides: Vec<_> = self.asides.iter().map(as_warning).collect();
                let notes = text::notes(None, &asides, &[]) + &notes(&self.next_actions);
                (self.content.clone(), notes)
            }
        };
        Rendered { stdout, stderr, status: self.failure.as_ref().map_or(0, |it| it.exit_code) }
    }

    /// Everything goes to stdout, with the commands last.
    fn in_brief(&self, brief: &Brief<'_>) -> String {
        let mut page = Page::for_model();
        self.document.iter().for_each(|document| document.text(&mut page));
        self.failure.iter().for_each(|problem| page.next_actions(&problem.next_actions));
        page.next_actions(&self.next_actions);
        let failure = if self.shows_failure { None } else { self.failure.as_ref() };
        let mut actions = page.take_next_actions();
        let asked = failure.map_or_else(|| self.requests.clone(), Problem::requests);
        keep_answers_to_shown(&mut actions, &asked);
        let mut notes = brief.warnings(&self.warnings);
        notes.extend(failure.map(|problem| brief.problem(problem)));
        notes += &brief.requests(&self.requests);
        notes.extend(actions.iter().take(MAX_NOTES).map(|action| brief.action(action)));
        let room = brief.room(false).saturating_sub(notes.len());
        self.brief.clone().unwrap_or_else(|| brief.document(&page.finish(), room)) + &notes
    }

    fn envelope(&self) -> serde_json::Result<Vec<u8>> {
        let result = self.document.as_ref().map(|document| document.json()).transpose()?;
        let warnings = self.warnings.clone();
        let next_actions = self.next_actions.clone();
        let schema_version = SCHEMA_VERSION;
        let Some(mut error) = self.failure.clone() else {
            let body = SuccessEnvelope { ok: true, schema_version, result, warnings, next_actions };
            return serde_json::to_vec(&body);
        };
        if let Some(result) = result {
            error.details.more.append(&mut serde_json::from_str(result.get())?);
        }
        error.next_actions.extend(next_actions);
        serde_json::to_vec(&ErrorEnvelope { ok: false, schema_version, error, warnings })
    }
}

/// JSON itself escapes only the C0 controls. The other characters on which a terminal acts can occur
/// only inside strings, where an escape means the same.
fn for_terminal(json: &[u8]) -> Vec<u8> {
    let mut safe = String::with_capacity(json.len());
    for character in String::from_utf8_lossy(json).chars() {
        if character != '\n' && text::is_unprintable(character) {
            safe += &format!("\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    safe.into()
}

fn indent(json: &[u8]) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec_pretty(&serde_json::from_slice::<serde_json::Value>(json)?)
}

impl From<Problem> for Reply {
    fn from(error: Problem) -> Self {
        Self { failure: Some(error), ..Self::default() }
    }
}
