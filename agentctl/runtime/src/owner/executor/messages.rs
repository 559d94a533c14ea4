//! Carries out the effects that give an agent its messages.

use agentctl_harness::{Activity, ActivityKind, Input as DriverInput};
use agentctl_journal::internal::Execution;

use super::Executor;
use super::effects::Finished;
use crate::owner::machine::{Event, MessageEffect, VerifyEvent};
use crate::owner::record;
use crate::owner::spawn::Addition;

impl Executor {
    pub(super) fn carry_out_message(&mut self, effect: MessageEffect, work: &Execution) {
        match effect {
            MessageEffect::AddToPrompt { text, is_round } => {
                self.input.addition = Some(Addition { text, is_round });
            }
            MessageEffect::Hand { id, text } => {
                self.tell_driver(DriverInput::Message { id, text: &text });
            }
            MessageEffect::AnnounceInterrupt => self.tell_driver(DriverInput::Interrupting),
            MessageEffect::BeginRound => {
                self.logs.iter_mut().for_each(|logs| logs.end_round());
                self.leave_collectors_behind(work);
            }
            MessageEffect::Note(text) => {
                let note = Activity { kind: ActivityKind::Steer, text: text.into() };
                match self.process.as_mut().and_then(|process| process.sink.as_mut()) {
                    Some(sink) => sink.note(note),
                    None => self.logs.iter_mut().for_each(|logs| logs.note(&note)),
                }
            }
        }
    }

    /// The driver may answer that the wait for background commands is over. That comes ahead of any
    /// timer, which might end the wait by making the CLI exit.
    fn tell_driver(&mut self, input: DriverInput<'_>) {
        let Some(process) = &mut self.process else { return };
        let events = process.tell_driver(input);
        let place = self.events.iter().position(|event| *event == Event::Timer);
        let later = self.events.split_off(place.unwrap_or(self.events.len()));
        self.events.extend(events.into_iter().chain(later));
    }

    /// Holds back an event that may end the turn until the record has been read once more, if a text
    /// is waiting. So a message that was sent before that moment is never too late, even if its
    /// signal is. Returns the event if there is no need for that.
    pub(super) fn after_last_look(&mut self, event: Event, work: &Execution) -> Option<Event> {
        let may_end_turn = matches!(
            event,
            Event::AttemptEnded(_)
                | Event::HoldEnded(_)
                | Event::Verify(VerifyEvent::LookedAhead { .. } | VerifyEvent::FilesCompared(_))
        );
        let call = &self.owner.call;
        if !may_end_turn
            || work.recipe.is_none()
            || std::mem::take(&mut self.has_had_last_look)
            || !call.journal().side_files().has_control_texts(work.id)
        {
            return Some(event);
        }
        let parent = self.parent.clone();
        let work = work.clone();
        self.jobs
            .start(move || Finished::LastLook(record::check(call, &parent, &work).requests, event));
        None
    }
}
