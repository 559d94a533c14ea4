//! From a message that the owner has read to its receipt.
//!
//! A message reaches the agent in one of three ways. It is added to the prompt of a process that is
//! about to start, it is handed to a running CLI that takes messages, or it is the prompt of a
//! further round. A further round resumes the session, and is a part of the same attempt.
//!
//! Only the CLI's receipt makes a message delivered. One that may have reached the session without a
//! receipt is never sent again, and is reported as undelivered.

use std::mem;

use agentctl_harness as harness;
use agentctl_journal::internal::{
    Answer, ContentSource, Control, ControlId, ControlKind, ControlState, Failure, FailureCode,
    MAX_CONTROL_TEXT_BYTES, Session, State as WorkState, StopReason, Usage,
};

use super::{AttemptEnd, Effect, Now, Role, State};

const AFTER_PROMPT: &str = "\n\nThis was added after the text above was written:\n\n";
const AFTER_TURN: &str = "This message was sent while you were working:\n\n";
const AFTER_INTERRUPT: &str = "Your turn was interrupted, and its running commands were stopped, \
    to give you this message. Go on with your task as it says:\n\n";

/// The messages of one execution.
#[derive(Debug, Clone, Default)]
pub(super) struct Messages {
    /// Oldest first.
    pending: Vec<Message>,
    /// Those in the prompt of the present process.
    in_prompt: Vec<ControlId>,
    reach: Reach,
    is_unresumable: bool,
    /// The present process is being stopped for a message.
    is_interrupting: bool,
    /// How to introduce the messages, if the next process is a further round.
    next_round: Option<&'static str>,
    /// The present process goes on with the last attempt.
    continues_attempt: bool,
    /// What the earlier rounds have answered. It is kept until a further round has run to its end.
    earlier_answer: Option<Answer>,
    /// The session has had a message, so a retry in a new session would silently lose that.
    pub is_any_delivered: bool,
    /// How often the check had been run when a further round made its verdict worthless.
    pub outdated_checks: u32,
}

#[derive(Debug, Clone)]
struct Message {
    control: Control,
    text: String,
    stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Queued,
    /// It is to be in the prompt of the process that is starting.
    Offered,
    InPrompt,
    /// The driver of the running process has been given it.
    Handed,
}

/// What the present process has shown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    #[default]
    Nothing,
    /// Its session has the prompt, so an interrupt cannot lose the task.
    HasPrompt,
    TakesMessages,
}

#[derive(Debug, Clone, PartialEq)]
pub enum MessageEffect {
    /// Put this text after the next prompt, or with `is_round` in its place. [`MessageEvent::InPrompt`]
    /// follows if the work starts with it.
    AddToPrompt { text: String, is_round: bool },
    /// Give the running CLI a message. [`MessageEvent::Received`] follows if it takes it.
    Hand { id: ControlId, text: String },
    /// Tell the driver that the stop which follows is for a message.
    AnnounceInterrupt,
    /// Clear away what the last process has left.
    BeginRound,
    /// Put this line in the activity log.
    Note(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MessageEvent {
    InPrompt,
    /// The model has said or done something, so it has had the prompt.
    Responded,
    /// The CLI has confirmed the prompt, and takes messages while it runs.
    PromptReceived,
    Received(ControlId),
    /// The CLI has taken back its receipt of the prompt, or of a message.
    PromptRefused,
    Refused(ControlId),
    /// The CLI has shown that this session cannot be resumed.
    Unresumable,
}

impl Messages {
    fn at(&mut self, stage: Stage) -> impl Iterator<Item = &mut Message> {
        self.pending.iter_mut().filter(move |message| message.stage == stage)
    }

    fn requeue(&mut self, stage: Stage) {
        self.at(stage).for_each(|message| message.stage = Stage::Queued);
    }

    fn is_further_round(&self) -> bool {
        self.next_round.is_some()
    }
}

impl State {
    fn message_effect(&mut self, effect: MessageEffect) {
        self.effects.push(Effect::Message(effect));
    }

    pub(super) fn take_message(&mut self, control: Control, text: String) {
        let pending = &mut self.turn.messages.pending;
        if pending.iter().all(|known| !known.control.is_same(&control)) {
            pending.push(Message { control, text, stage: Stage::Queued });
        }
    }

    pub(super) fn take_message_event(&mut self, event: MessageEvent, now: Now) {
        let messages = &mut self.turn.messages;
        match event {
            MessageEvent::InPrompt => {
                messages.in_prompt =
                    messages.at(Stage::Offered).filter_map(|it| it.control.id).collect();
                messages.at(Stage::Offered).for_each(|message| message.stage = Stage::InPrompt);
            }
            MessageEvent::PromptRefused => {
                let refused = mem::take(&mut messages.in_prompt);
                self.take_back_receipts(&refused, now);
            }
            MessageEvent::Refused(id) => {
                self.close_messages(|it| it.control.id == Some(id), ControlState::Overtaken, now);
                self.take_back_receipts(&[id], now);
            }
            MessageEvent::Unresumable => messages.is_unresumable = true,
            MessageEvent::Responded => self.prompt_confirmed(Reach::HasPrompt, now),
            MessageEvent::PromptReceived => self.prompt_confirmed(Reach::TakesMessages, now),
            MessageEvent::Received(id) => {
                self.close_messages(|it| it.control.id == Some(id), ControlState::Applied, now);
            }
        }
    }

    fn prompt_confirmed(&mut self, reach: Reach, now: Now) {
        self.turn.messages.reach = self.turn.messages.reach.max(reach);
        self.close_messages(|it| it.stage == Stage::InPrompt, ControlState::Applied, now);
    }

    fn take_back_receipts(&mut self, refused: &[ControlId], now: Now) {
        self.recorder.update(now.steady, |progress| {
            for control in &mut progress.closed_controls {
                if control.id.is_some_and(|id| refused.contains(&id)) {
                    control.state = ControlState::Overtaken;
                }
            }
        });
        if !refused.is_empty() {
            self.message_effect(MessageEffect::Note("a message may not have reached its model"));
        }
    }

    fn close_messages(&mut self, which: impl Fn(&Message) -> bool, state: ControlState, now: Now) {
        let closed: Vec<_> = self.turn.messages.pending.extract_if(.., |it| which(it)).collect();
        for Message { control, .. } in closed {
            self.close_control(control, state, now);
            if state == ControlState::Applied {
                self.turn.messages.is_any_delivered = true;
                self.turn.has_worked = true;
                self.message_effect(MessageEffect::Note("it has been given a message"));
            }
        }
    }

    /// Adds the oldest queued messages to the prompt of the process that is about to start. A CLI may
    /// take its prompt as one argument, so together they are no longer than one may be.
    pub(super) fn offer_messages(&mut self) {
        let messages = &mut self.turn.messages;
        messages.reach = Reach::Nothing;
        messages.is_unresumable = false;
        messages.in_prompt.clear();
        messages.requeue(Stage::Offered);
        let mut texts = Vec::new();
        let mut bytes = 0;
        for message in messages.at(Stage::Queued) {
            bytes += message.text.len();
            if bytes > MAX_CONTROL_TEXT_BYTES && !texts.is_empty() {
                break;
            }
            message.stage = Stage::Offered;
            texts.push(message.text.clone());
        }
        if !texts.is_empty() {
            let introduction = messages.next_round.unwrap_or(AFTER_PROMPT);
            let text = format!("{introduction}{}\n", texts.join("\n\n"));
            let is_round = messages.is_further_round();
            self.message_effect(MessageEffect::AddToPrompt { text, is_round });
        }
    }

    /// Does what is due about messages while a process runs, and has not been told to end. Returns
    /// whether anything was.
    pub(super) fn advance_messages(&mut self, role: Role, now: Now) -> bool {
        if self.is_interrupt_due(role) {
            self.turn.messages.is_interrupting = true;
            self.message_effect(MessageEffect::Note("it is interrupted for a message"));
            self.message_effect(MessageEffect::AnnounceInterrupt);
            self.stop(StopReason::Interrupt, true, now);
            return true;
        }
        if role != Role::Work || self.turn.messages.reach != Reach::TakesMessages {
            return false;
        }
        let effects_before = self.effects.len();
        let waiting = self.turn.messages.pending.iter_mut();
        let is_unsent = |it: &&mut Message| matches!(it.stage, Stage::Queued | Stage::Offered);
        // Messages keep their order, so those behind an interrupt wait for it.
        let is_plain = |it: &&mut Message| it.control.kind == ControlKind::Message;
        for message in waiting.filter(is_unsent).take_while(is_plain) {
            message.stage = Stage::Handed;
            let text = message.text.clone();
            let hand = message.control.id.map(|id| MessageEffect::Hand { id, text });
            self.effects.extend(hand.map(Effect::Message));
        }
        self.effects.len() > effects_before
    }

    /// A turn is stopped only once its session is known to hold the task, and can be resumed.
    fn is_interrupt_due(&self, role: Role) -> bool {
        let Messages { pending, reach, is_unresumable, .. } = &self.turn.messages;
        let is_asked = pending.iter().any(|message| {
            message.control.kind == ControlKind::Interrupt && message.stage != Stage::InPrompt
        });
        is_asked
            && match role {
                Role::Work => {
                    *reach >= Reach::HasPrompt
                        && !is_unresumable
                        && self.session_for_round(WorkState::Cancelled).is_some()
                }
                Role::Check => self.session_for_round(WorkState::Completed).is_some(),
                Role::Probe => false,
            }
    }

    /// The session, if it can be resumed after a process that has ended in the state `last`.
    fn session_for_round(&self, last: WorkState) -> Option<Session> {
        let work = &self.turn.work;
        let reported = self.turn.result.session.as_ref();
        let session =
            reported.or(self.recorder.progress().session.as_ref()).or(work.session.as_deref())?;
        harness::can_resume(work.recipe.as_deref()?, session, last).ok()?;
        Some(session.clone())
    }

    /// Settles the messages of an agent's process that has ended. If it was a further round, `end`
    /// then stands for all the rounds of its attempt.
    pub(super) fn round_ended(&mut self, end: &mut AttemptEnd, now: Now) {
        let ending = &mut end.ending;
        if ending.failure.is_none() {
            self.prompt_confirmed(Reach::HasPrompt, now);
        }
        let messages = &mut self.turn.messages;
        // The CLI would have confirmed these if it had taken them.
        messages.requeue(Stage::Handed);
        messages.requeue(Stage::Offered);
        messages.next_round = None;
        if messages.is_interrupting {
            // Both are what the interrupt was for.
            ending.failure = None;
            ending.shortfalls.abandoned_work.clear();
        }
        if let Some(earlier) = messages.earlier_answer.take() {
            let is_partial = ending.answer.as_ref().is_some_and(is_partial);
            if ending.failure.is_some() || (messages.is_interrupting && is_partial) {
                // The next process replaces what this one has said, but not what came before it.
                messages.earlier_answer = Some(earlier.clone());
            }
            ending.answer = joined(Some(earlier), ending.answer.take());
        }
        if !mem::take(&mut messages.continues_attempt) {
            return;
        }
        let result = &mut self.turn.result;
        ending.usage =
            result.ending.usage.into_iter().chain(ending.usage).reduce(Usage::followed_by);
        if let Some(earlier) = result.attempts.pop() {
            self.turn.attempt_began = earlier.started_at;
            end.stdout_offset = earlier.stdout_offset;
        }
    }

    /// Settles the messages in the prompt of an attempt that has failed without a sign of having got
    /// it. They may be in its session all the same, so only a new session is given them again.
    pub(super) fn prompt_unconfirmed(&mut self, is_session_dropped: bool, now: Now) {
        if is_session_dropped {
            self.turn.messages.requeue(Stage::InPrompt);
        }
        self.close_messages(|it| it.stage == Stage::InPrompt, ControlState::Overtaken, now);
    }

    /// Goes on with a further round if a message is waiting, and returns whether the turn has been
    /// dealt with. Call this only when the agent's last process has not failed.
    pub(super) fn go_on_with_messages(&mut self, now: Now) -> bool {
        let was_interrupted = mem::take(&mut self.turn.messages.is_interrupting);
        if self.turn.messages.pending.is_empty() {
            return false;
        }
        if self.reason_to_end(now).is_none()
            && let Some(session) = self.session_for_round(WorkState::Completed)
        {
            let messages = &mut self.turn.messages;
            messages.continues_attempt = true;
            if messages.earlier_answer.is_none() {
                messages.earlier_answer.clone_from(&self.turn.result.ending.answer);
            }
            let introduction = if was_interrupted { AFTER_INTERRUPT } else { AFTER_TURN };
            self.begin_round(session, introduction, now);
            return true;
        }
        // A turn that has ended by itself stands, and its messages are reported as undelivered.
        if was_interrupted {
            let why = "it was interrupted for a message, and its session could not be resumed";
            let failure = Failure::new(FailureCode::SessionMismatch, why);
            self.fail(self.forced_failure(now).unwrap_or(failure));
        }
        was_interrupted
    }

    /// As [`Self::go_on_with_messages`], after a run of the check. The round may change the files, so
    /// the verdict is dropped, and the check is run again afterwards.
    pub(super) fn go_on_after_check(&mut self, now: Now) -> bool {
        if self.reason_to_end(now).is_none() {
            // Only the check was stopped, so the agent is not told of an interrupt.
            self.turn.messages.is_interrupting = false;
        }
        if !self.go_on_with_messages(now) {
            return false;
        }
        if self.turn.messages.is_further_round() {
            let result = &mut self.turn.result;
            self.turn.messages.outdated_checks =
                result.verification.take().map_or(0, |it| it.rounds);
            result.ending.failure = None;
        }
        true
    }

    pub(super) fn is_interrupting(&self) -> bool {
        self.turn.messages.is_interrupting
    }

    /// Makes the messages the prompt of a held turn that has nothing to collect. Returns whether
    /// there are any.
    pub(super) fn run_held_turn_for_messages(&mut self) -> bool {
        let has_messages = !self.turn.messages.pending.is_empty();
        if has_messages {
            self.turn.messages.next_round = Some(AFTER_TURN);
        }
        has_messages
    }

    /// A further round keeps the slot, so it does not queue again.
    fn begin_round(&mut self, session: Session, introduction: &'static str, now: Now) {
        self.turn.messages.next_round = Some(introduction);
        // The session has its task, so a retry tells it to go on.
        self.turn.has_worked = true;
        self.turn.work.session = Some(Box::new(session.clone()));
        self.recorder.update(now.steady, |progress| {
            progress.session = Some(session);
            progress.attention = None;
        });
        self.message_effect(MessageEffect::BeginRound);
        self.check_before_start(now);
    }
}

/// The answer of two rounds. Both count, as they do when a CLI starts another round by itself.
fn joined(earlier: Option<Answer>, later: Option<Answer>) -> Option<Answer> {
    let has_text = |answer: &Answer| !answer.bytes.is_empty();
    match (earlier.filter(has_text), later.filter(has_text)) {
        (Some(earlier), Some(later)) if is_replaced(&earlier) => Some(later),
        (Some(earlier), Some(later)) => {
            let bytes = [earlier.bytes.trim_ascii_end(), b"\n\n", &later.bytes].concat();
            Some(Answer { bytes, truncated: earlier.truncated || later.truncated, ..later })
        }
        (earlier, later) => earlier.or(later),
    }
}

/// What an interrupted round had said is no answer, and two JSON objects in a row would not be JSON.
fn is_replaced(answer: &Answer) -> bool {
    let is_object = serde_json::from_slice::<serde_json::Map<_, _>>(&answer.bytes).is_ok();
    is_partial(answer) || is_object
}

fn is_partial(answer: &Answer) -> bool {
    answer.source == ContentSource::Partial
}
