//! The JSON lines that any program can print to speak to agentctl.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::Observation;
use super::json::{self, Text, shapes};
use super::stream::Dialect;
use super::transcript::Transcript;

pub const NAME: &str = "generic-process";
static SESSION_ID: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("session_id"));

shapes! {
    struct Event<'a> {
        r#type: &'a str,
        session_id: Text,
        result: Text,
        is_error: bool,
        message: Text,
    }
}

#[derive(Debug, Default)]
pub struct Events {
    attention: Option<String>,
    /// How a line names the session that is already known.
    known_session: Option<String>,
}

impl Events {
    /// Whether a glance shows that parsing the line would change nothing.
    fn is_idle_talk(&self, line: &str) -> bool {
        let is_known =
            |at| self.known_session.as_ref().is_some_and(|it| line[at..].starts_with(it));
        match json::leading_type(line) {
            None | Some("result" | "attention") => false,
            Some("progress") if self.attention.is_some() => false,
            Some(_) => SESSION_ID.find_iter(line.as_bytes()).all(is_known),
        }
    }
}

impl Dialect for Events {
    fn line(&mut self, line: &str, transcript: &mut Transcript) {
        if self.is_idle_talk(line) {
            return;
        }
        let Some(event) = json::object::<Event>(line) else { return };
        if let Some(id) = event.session_id.short() {
            transcript.session_named(&id);
            if !id.contains(['"', '\\']) {
                self.known_session = Some(format!(r#"session_id":"{id}""#));
            }
        }
        match event.r#type.or_default() {
            "result" => {
                transcript.say(event.result);
                if event.is_error.is_raised() {
                    transcript.fail(event.message.short().or_else(|| event.result.short()), None);
                } else {
                    transcript.complete();
                }
            }
            "attention" => {
                let message = event.message.short().unwrap_or_else(|| "needs attention".into());
                if self.attention.as_ref() != Some(&message) {
                    self.attention = Some(message.clone());
                    transcript.observe(Observation::Attention(message));
                }
            }
            "progress" if self.attention.take().is_some() => {
                transcript.observe(Observation::Progress);
            }
            _ => {}
        }
    }
}
