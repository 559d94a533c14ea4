//! The JSON lines that any program can print to report its result and state to agentctl.

use agentctl_journal::internal::{FailureCause, Timestamp};

use crate::driver::{Driver, Effect, Input};
use crate::json::{Text, shapes};
use crate::line_driver::LineDriver;
use crate::outage::ModelError;
use crate::transcript::Transcript;

pub const NAME: &str = "generic-process";

shapes! {
    struct Event<'a> {
        r#type: &'a str,
        session_id: Text,
        result: Text,
        is_error: bool,
        message: Text,
        cause: FailureCause,
        resets_at: Timestamp,
    }
}

#[derive(Debug, Default)]
struct Events {
    attention: Option<String>,
}

pub fn driver(transcript: Transcript) -> Box<dyn Driver> {
    LineDriver::new(Events::default(), Events::on, transcript)
}

impl Events {
    fn on(&mut self, input: Input<'_, str>, transcript: &mut Transcript) {
        let Input::Stdout(line) = input else { return };
        let Some(event) = transcript.event::<Event>(line) else { return };
        transcript.session(event.session_id);
        match event.r#type.or_default() {
            "result" => {
                transcript.set_message(event.result);
                if event.is_error.is_set() {
                    fail(&event, transcript);
                } else {
                    transcript.complete();
                }
            }
            "attention" => {
                let message = event.message.short().unwrap_or_else(|| "needs attention".into());
                if self.attention.as_ref() != Some(&message) {
                    self.attention = Some(message.clone());
                    transcript.emit(Effect::Attention(message));
                }
            }
            "progress" if self.attention.take().is_some() => {
                transcript.emit(Effect::Progress);
            }
            _ => {}
        }
    }
}

/// The words in `result` are not interpreted, because they may be an agent's answer.
fn fail(event: &Event, transcript: &mut Transcript) {
    let cause = event.cause.get();
    let message = event.message.short();
    if cause.is_none() && message.is_none() {
        return transcript.fail(event.result.short());
    }
    transcript.fail_request(ModelError {
        cause,
        resets_at: event.resets_at.get(),
        ..ModelError::worded(message.or_else(|| event.result.short()))
    });
}
