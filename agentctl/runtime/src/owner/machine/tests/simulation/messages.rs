//! The part of the model that sends messages, and holds the machine to their receipts.

use agentctl_journal::internal::{ControlId, ControlState};

use super::*;
use crate::owner::machine::{MessageEffect, MessageEvent};

/// The messages of the present turn.
#[derive(Default)]
pub(super) struct Messages {
    sent: Vec<Sent>,
    /// The next process, or the present one, goes on with the last attempt.
    pub continues_attempt: bool,
    pub has_had_round: bool,
}

struct Sent {
    control: Control,
    text: String,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    WithOwner,
    InNextPrompt,
    InPrompt,
    /// A CLI has it queued, and loses it if it ends.
    WithCli,
    Received,
    /// It was in the prompt of a process that has failed without a word.
    InDoubt,
}

impl Messages {
    fn shift(&mut self, from: Place, to: Place) -> bool {
        let moved = self.sent.iter_mut().filter(|it| it.place == from).map(|it| it.place = to);
        moved.count() > 0
    }

    /// What a look at the record finds. A stale look also finds those that are closed by now.
    pub(super) fn events(&self) -> impl Iterator<Item = Event> {
        self.sent.iter().map(|sent| Event::ControlWithText(sent.control, sent.text.clone()))
    }

    /// Returns the event that says that the process has messages in its prompt.
    pub(super) fn process_started(&mut self, role: Role) -> Option<Event> {
        let to = if role == Role::Work { Place::InPrompt } else { Place::WithOwner };
        let has_any = self.shift(Place::InNextPrompt, to);
        (has_any && role == Role::Work).then_some(Event::Message(MessageEvent::InPrompt))
    }

    pub(super) fn process_ended(&mut self, has_completed: bool) {
        self.shift(Place::InPrompt, if has_completed { Place::Received } else { Place::InDoubt });
        self.shift(Place::WithCli, Place::WithOwner);
    }
}

impl World {
    pub(super) fn send_message(&mut self) {
        let sent = &mut self.turn.messages.sent;
        let kind = [ControlKind::Message, ControlKind::Interrupt][self.dice.below(2)];
        let control =
            Control { id: ControlId::generate().ok(), ..Control::new(kind, self.now.wall) };
        sent.push(Sent { control, text: format!("<{}>", sent.len()), place: Place::WithOwner });
    }

    /// What the agent's CLI confirms next.
    pub(super) fn receipt(&mut self) -> Event {
        let messages = &mut self.turn.messages;
        let event = match messages.sent.iter_mut().find(|it| it.place == Place::WithCli) {
            Some(sent) => {
                sent.place = Place::Received;
                self.seen.insert("received_within_turn".into());
                MessageEvent::Received(sent.control.id.unwrap())
            }
            None => {
                messages.shift(Place::InPrompt, Place::Received);
                [MessageEvent::Responded, MessageEvent::PromptReceived][self.dice.below(2)]
            }
        };
        Event::Message(event)
    }

    pub(super) fn carry_out_message(&mut self, effect: MessageEffect) {
        match effect {
            MessageEffect::AddToPrompt { text, .. } => self.give(&text, Place::InNextPrompt),
            MessageEffect::Hand { text, .. } => self.give(&text, Place::WithCli),
            MessageEffect::BeginRound => {
                self.require(self.process.is_none(), "a round begins beside a process");
                self.turn.has_succeeded = false;
                self.turn.messages.continues_attempt = self.turn.attempts > 0;
                self.turn.messages.has_had_round = true;
                if self.turn.checks.outdate() {
                    self.seen.insert("round_after_passed_check".into());
                }
            }
            MessageEffect::AnnounceInterrupt => _ = self.seen.insert("interrupted".into()),
            MessageEffect::Note(_) => {}
        }
    }

    fn give(&mut self, text: &str, to: Place) {
        for sent in self.turn.messages.sent.iter_mut().filter(|it| text.contains(&it.text)) {
            assert!(sent.place == Place::WithOwner, "seed {}: a message is given twice", self.seed);
            sent.place = to;
        }
    }

    pub(super) fn check_messages(&mut self, result: &TurnResult) {
        for Sent { control, place, .. } in &self.turn.messages.sent {
            let closed = result.closed_controls.iter().find(|it| it.is_same(control));
            let state = closed.map(|closed| closed.state);
            let expected = match place {
                Place::Received => Some(ControlState::Applied),
                Place::InDoubt => Some(ControlState::Overtaken),
                _ => None,
            };
            self.require(state == expected, "the record is wrong about a message");
            self.seen.extend(state.map(|state| format!("message_{state}")));
        }
    }
}
