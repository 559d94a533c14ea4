//! Assembles an agent's answer from what it says.
//!
//! The answer is its last message. Two things come before that message and are not replaced by it:
//! the answers of earlier rounds, and the parts of it that the model's output limit cut off.

use agentctl_journal::internal::{Answer, ContentSource, cut_at_character};

use crate::activity::Activity;
use crate::process::append_limited;

/// The longest answer that is kept. It matches the size of a log; the journal stores less.
pub const MAX_TEXT_BYTES: usize = 16 << 20;
pub const PARAGRAPH_BREAK: &[u8] = b"\n\n";

#[derive(Debug, Default)]
pub struct AnswerText {
    bytes: Vec<u8>,
    /// Where the answers of earlier rounds end.
    earlier_rounds: usize,
    /// Where the latest message begins. What lies between is the parts that it continues.
    latest: usize,
    /// Whether the latest message is finished, so that the next text replaces it.
    message_ended: bool,
    /// How much has been reported as activity.
    announced: usize,
}

impl AnswerText {
    /// Adds text to the latest message, or starts a new one if that has ended.
    pub fn append(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() && std::mem::take(&mut self.message_ended) {
            self.bytes.truncate(self.latest);
            if self.latest > 0 && self.latest == self.earlier_rounds {
                append_limited(&mut self.bytes, PARAGRAPH_BREAK, MAX_TEXT_BYTES);
            }
            self.announced = self.bytes.len();
        }
        append_limited(&mut self.bytes, bytes, MAX_TEXT_BYTES);
    }

    /// Takes the text of an event that repeats a round's last message, or the end of that.
    pub fn restate(&mut self, text: &[u8]) {
        let (earlier, this_round) = self.bytes.split_at(self.earlier_rounds);
        let (was_said, said) = (self.is_speaking(), text.trim_ascii());
        let is_known = was_said && this_round.trim_ascii_end().ends_with(said)
            || memchr::memmem::find(earlier, said).is_some();
        if !is_known {
            self.end_message();
            self.append(text);
        }
    }

    /// The next text replaces the latest message, with any parts that it continues.
    pub fn end_message(&mut self) {
        if self.is_speaking() {
            self.drop_carried();
        }
        self.message_ended = true;
    }

    /// The latest message was cut off, and the next one continues it.
    pub fn carry_over(&mut self) {
        if self.is_speaking() {
            self.latest = self.bytes.len();
            self.message_ended = true;
        }
    }

    /// What was carried over led up to a tool call, so it is no part of the answer.
    pub fn drop_carried(&mut self) {
        self.latest = self.earlier_rounds;
    }

    /// The latest message was an answer, and whatever follows is added to it.
    pub fn end_round(&mut self) {
        if self.is_speaking() {
            self.carry_over();
            self.earlier_rounds = self.latest;
        }
    }

    /// Whether the latest message has text, and nothing has followed it.
    pub fn is_speaking(&self) -> bool {
        !self.message_ended && !self.bytes[self.latest..].trim_ascii_start().is_empty()
    }

    pub fn is_answer(&self) -> bool {
        self.is_speaking() || self.earlier_rounds > 0
    }

    pub fn last_line(&self) -> &[u8] {
        let text = self.bytes.trim_ascii_end();
        &text[memchr::memrchr(b'\n', text).map_or(0, |end| end + 1)..]
    }

    pub fn is_json(&self) -> bool {
        serde_json::from_slice::<serde::de::IgnoredAny>(&self.bytes).is_ok()
    }

    /// The text that has come since the last call.
    pub fn take_news(&mut self) -> Option<Activity> {
        let start = std::mem::replace(&mut self.announced, self.bytes.len());
        Activity::message(&self.bytes[start..])
    }

    pub fn finish(mut self, source: ContentSource) -> Option<Answer> {
        let truncated = self.bytes.len() > MAX_TEXT_BYTES;
        self.bytes.truncate(cut_at_character(&self.bytes, MAX_TEXT_BYTES).len());
        let has_text = !self.bytes.trim_ascii_start().is_empty();
        has_text.then_some(Answer { bytes: self.bytes, truncated, source })
    }
}
