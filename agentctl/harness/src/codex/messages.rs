//! Gives an app server the messages for its turn, and reads their receipts.
//!
//! The response to a request means only that the message is queued, and an interrupt drops it
//! without a word. The receipt is the `userMessage` item, which comes just before the model's request.

use agentctl_journal::internal::ControlId;
use serde_json::{Value, json};

use super::item::Item;
use crate::driver::Effect;
use crate::transcript::Transcript;

#[derive(Debug, Default)]
pub struct Messages {
    /// Those that have had no receipt. One that loses the race with the turn's end is sent again.
    unconfirmed: Vec<(ControlId, String)>,
    /// Those that have had one since the model last said something.
    unanswered: Vec<ControlId>,
    /// Those that have been sent, and have had neither a receipt nor an error.
    in_doubt: Vec<ControlId>,
}

impl Messages {
    pub fn add(&mut self, id: ControlId, text: &str) {
        self.unconfirmed.push((id, text.into()));
    }

    /// The parameters that `turn/steer` and `turn/start` share. `None` once the message has had its
    /// receipt, because Codex would deliver it twice.
    pub fn params(&mut self, id: ControlId, thread: Option<&str>) -> Option<Value> {
        let (_, text) = self.unconfirmed.iter().find(|(known, _)| *known == id)?;
        self.in_doubt.push(id);
        Some(json!({
            "threadId": thread,
            "clientUserMessageId": id,
            "input": [{"type": "text", "text": text}],
        }))
    }

    /// The server has answered with an error, so it is safe to send the message again.
    pub fn rejected(&mut self, id: ControlId) {
        self.in_doubt.retain(|known| *known != id);
    }

    /// An interrupt drops whatever was queued.
    pub fn turn_interrupted(&mut self) {
        self.in_doubt.clear();
    }

    /// A message that meets the turn's end may be put in the thread without a receipt. A further
    /// round would then deliver it twice.
    pub fn server_exited(&mut self, transcript: &mut Transcript) {
        self.in_doubt.drain(..).for_each(|id| transcript.emit(Effect::MessageRefused(id)));
    }

    /// A turn that completes with no word after a message may only have filed it in the thread.
    pub fn turn_completed(&mut self, transcript: &mut Transcript) {
        self.unanswered.drain(..).for_each(|id| transcript.emit(Effect::MessageRefused(id)));
    }

    /// Takes an item that the main thread has completed.
    pub fn follow(&mut self, item: &Item, transcript: &mut Transcript) {
        if item.r#type.is("agentMessage") {
            self.unanswered.clear();
        }
        if !item.r#type.is("userMessage") {
            return;
        }
        match item.client_id.get().and_then(|id| id.parse().ok()) {
            Some(id) => {
                self.unconfirmed.retain(|(known, _)| *known != id);
                self.in_doubt.retain(|known| *known != id);
                self.unanswered.push(id);
                transcript.emit(Effect::MessageReceived(id));
            }
            None => transcript.emit(Effect::PromptReceived),
        }
    }
}
