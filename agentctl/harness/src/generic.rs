//! The JSON lines that any program can print to report its result and state to agentctl.

use crate::json::{Text, shapes};
use crate::protocol::Observation;
use crate::stream::LineParser;
use crate::transcript::Transcript;

pub const NAME: &str = "generic-process";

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
}

impl LineParser for Events {
    fn line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(event) = transcript.event::<Event>(line) else { return };
        transcript.session(event.session_id);
        match event.r#type.or_default() {
            "result" => {
                transcript.set_message(event.result);
                if event.is_error.is_set() {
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
