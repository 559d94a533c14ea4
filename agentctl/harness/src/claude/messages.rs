//! Gives Claude Code its prompt and later messages on the two-way route, and reads their receipts.
//!
//! Each has a `uuid`, for which Claude Code reports `queued` when it has read the line, and `started`
//! just before the request that carries it. Only `started` is a receipt, because what is merely
//! queued is lost with the process. The user's hooks run after `started`, and may still refuse the text.

use agentctl_journal::internal::ControlId;
use serde_json::json;

use super::Event;
use super::route::{end_session, json_line};
use crate::driver::Effect;
use crate::protocol::TurnRequest;
use crate::transcript::Transcript;

#[derive(Debug, Default)]
pub(super) struct Messages {
    prompt: Option<ControlId>,
    /// Those that have been sent and have not started.
    sent: Vec<Sent>,
    /// What has started since the model last replied. This may include the prompt.
    unanswered: Vec<ControlId>,
    is_interrupting: bool,
}

#[derive(Debug)]
struct Sent {
    id: ControlId,
    is_queued: bool,
}

impl Messages {
    pub(super) fn of(turn: &TurnRequest) -> Self {
        Self { prompt: turn.prompt_id, ..Self::default() }
    }

    pub(super) fn send(&mut self, id: ControlId, text: &str, transcript: &mut Transcript) {
        let Some(prompt) = self.prompt else { return };
        self.sent.push(Sent { id, is_queued: false });
        transcript.emit(Effect::Send(user_message(text, Some(uuid(prompt, id)), true)));
    }

    /// Takes a `command_lifecycle` event.
    pub(super) fn follow(&mut self, event: &Event, transcript: &mut Transcript) {
        let Some(prompt) = self.prompt else { return };
        let is_about = |id| event.command_uuid.is(&uuid(prompt, id));
        if is_about(prompt) && event.state.is("started") {
            self.unanswered.push(prompt);
            transcript.emit(Effect::PromptReceived);
        }
        let Some(place) = self.sent.iter().position(|sent| is_about(sent.id)) else { return };
        match event.state.or_default() {
            "queued" => self.sent[place].is_queued = true,
            "started" => {
                let id = self.sent.remove(place).id;
                self.unanswered.push(id);
                transcript.emit(Effect::MessageReceived(id));
            }
            "cancelled" => _ = self.sent.remove(place),
            _ => {}
        }
    }

    pub(super) fn note_reply(&mut self) {
        self.unanswered.clear();
    }

    /// The event does not say which text the hook has refused, so none that it may be stays confirmed.
    pub(super) fn note_refusal(&mut self, transcript: &mut Transcript) {
        for id in self.unanswered.drain(..) {
            let is_prompt = Some(id) == self.prompt;
            transcript.emit(if is_prompt {
                Effect::PromptRefused
            } else {
                Effect::MessageRefused(id)
            });
        }
    }

    /// Claude Code is never idle while it has a message queued, so it has dropped any such.
    pub(super) fn note_idle(&mut self) {
        self.sent.retain(|sent| !sent.is_queued);
    }

    /// Whether another round is due, for a message that has not started yet.
    pub(super) fn are_waiting(&self) -> bool {
        !self.sent.is_empty()
    }

    pub(super) fn expect_interrupt(&mut self) {
        self.is_interrupting = true;
    }

    pub(super) fn is_interrupting(&self) -> bool {
        self.is_interrupting
    }

    /// Asks Claude Code to stop its round and exit, so that it saves its session first. What it has
    /// queued is withdrawn, and comes again in the further round.
    pub(super) fn interrupt(&self, transcript: &mut Transcript) {
        let request = json!({"subtype": "interrupt", "cancel_queued": true});
        let line = json!({"type": "control_request", "request_id": "stop", "request": request});
        transcript.emit(Effect::Send([json_line(&line), end_session()].concat()));
        transcript.emit(Effect::CloseStdin);
    }
}

pub(super) fn prompt(turn: &TurnRequest) -> Vec<u8> {
    let text = match turn.unescaped_prompt {
        Some(unescaped) if turn.is_own_prompt => unescaped,
        _ => turn.prompt,
    };
    user_message(text, turn.prompt_id.map(|id| uuid(id, id)), turn.is_own_prompt)
}

fn user_message(text: &str, uuid: Option<String>, is_literal: bool) -> Vec<u8> {
    let mut message = json!({"type": "user", "message": {"role": "user", "content": text}});
    if let Some(uuid) = uuid {
        message["uuid"] = uuid.into();
    }
    if is_literal {
        // This turns off `@path` and slash commands.
        message["client_composed"] = true.into();
    }
    json_line(&message)
}

/// A resumed session silently drops a message whose `uuid` it has seen. So the prompt's ID, which
/// is new for each process, is a part of every one.
fn uuid(prompt: ControlId, message: ControlId) -> String {
    // Each ID has 60 bits, which leaves room for the digits of the version and the variant.
    let [prompt, message] = [prompt, message].map(|id| u64::from_be_bytes(id.key()));
    let digits = format!("{prompt:015x}{message:015x}");
    let [a, b, c, d, e] = [0..8, 8..12, 12..15, 15..18, 18..30].map(|part| &digits[part]);
    format!("{a}-{b}-4{c}-8{d}-{e}")
}
