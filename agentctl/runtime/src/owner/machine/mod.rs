//! The owner's rules, as one state machine that does no I/O and reads no clock.
//!
//! ```text
//!                +------------------------ retry ------------------+
//!                v                                                 |
//! admitted -> Waiting -> Preparing -> Running -> (Stopping) -> Collecting -> Committing -> Done
//!                ^                                                               |
//!                +------------------------ automatic turn -----------------------+
//! ```
//!
//! Work that has a check goes from Collecting through Verifying, which `verifying.rs` describes.
//! A message may lead from either back to Preparing, for a further round: see `messages.rs`.
//! A failure that a shutdown may have caused first passes through the phase in `shutdown.rs`.
//!
//! A step first takes in its event, and then does whatever is due in the phase that results. So a
//! cancel or a deadline is a fact that each phase looks at, and none can miss it by being busy.

mod background;
mod clock;
mod committing;
mod limit;
mod messages;
mod recorder;
mod requests;
mod retry;
mod running;
mod shutdown;
#[cfg(test)]
mod tests;
mod verifying;
mod vocabulary;
mod waiting;

use std::mem;
use std::time::{Duration, Instant};

use agentctl_guard::internal::TurnProgress;
use agentctl_journal::internal::{
    Control, ControlKind, ControlState, Execution, Failure, FailureCode, StopReason, Timestamp,
    TurnResult,
};

use self::background::Background;
use self::clock::Chore;
pub use self::clock::Now;
use self::committing::Committing;
pub use self::limit::is_new_launch;
use self::messages::Messages;
pub use self::messages::{MessageEffect, MessageEvent};
use self::recorder::Recorder;
pub use self::requests::RequestNews;
use self::requests::Requests;
pub use self::retry::GO_ON;
use self::running::{Process, Stop};
use self::shutdown::SuspectedShutdown;
pub use self::shutdown::is_shutdown_signal;
use self::verifying::Verifying;
pub use self::verifying::{VerifyEffect, VerifyEvent, how_it_ended};
pub use self::vocabulary::{
    AttemptEnd, Check, Commit, Effect, Event, Output, Role, Sighting, Signal, Slot, WriteFailure,
};
use self::waiting::{Preparing, Waiting};

/// How often an owner looks at its record, since a signal cannot cross process namespaces. It also
/// reads the time of day this often, since a sleep cannot be made to follow that clock everywhere.
const TICK: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct State {
    phase: Phase,
    turn: Turn,
    /// A cancel lasts, so it also ends an automatic turn that was claimed meanwhile.
    is_cancelled: bool,
    /// A signal has asked this process to end.
    is_terminated: bool,
    background: Background,
    /// A launch and its automatic turn share one allowance of repairs.
    repairs_made: u32,
    /// The deadline of the launch's first turn, which its automatic turn shares.
    launch_deadline: Option<Timestamp>,
    /// Why the last turn that ended has failed, unless it was only by its check.
    agent_failure: Option<Failure>,
    check: Chore,
    recorder: Recorder,
    /// What the present step has asked for so far.
    effects: Vec<Effect>,
}

#[derive(Debug, Clone)]
enum Phase {
    /// The turn is recorded, and nothing has been done about it yet.
    Admitted,
    Waiting(Waiting),
    Preparing(Preparing),
    Running(Process),
    Stopping(Process, Stop),
    /// The process is over, and its driver is judging it. If the owner has stopped it, this says why.
    Collecting(Option<StopReason>),
    SuspectingShutdown(SuspectedShutdown),
    Verifying(Verifying),
    Committing(Committing),
    Done,
}

/// What lasts through all the attempts of one execution.
#[derive(Debug, Clone)]
struct Turn {
    /// The record, as this owner knows it.
    work: Execution,
    /// Work that has waited gets its time from when it leaves the queue, so this can come before
    /// the record has a deadline.
    deadline: Option<Timestamp>,
    /// When the present attempt began.
    attempt_began: Timestamp,
    /// Whether the agent has called a tool, in any attempt.
    has_worked: bool,
    /// How many of its attempts have been followed by a wait for a usage limit.
    limit_waits: u32,
    /// Its first attempt has only found that the session which it resumed was never saved.
    has_lost_empty_session: bool,
    /// It is a held turn with nothing to collect, so it begins with the check.
    is_skipped: bool,
    /// The process that is starting, running or being collected is the check's.
    is_checking: bool,
    messages: Messages,
    requests: Requests,
    /// The result if the turn ended now.
    result: TurnResult,
}

/// Takes one event, and returns what is to be done about it, in order.
pub fn step(state: &mut State, event: Event, now: Now) -> Vec<Effect> {
    let is_caught_up = event == Event::Timer;
    state.take_in(event, now);
    state.advance(is_caught_up, now);
    state.do_chores(now);
    mem::take(&mut state.effects)
}

impl Turn {
    fn new(work: Execution) -> Self {
        Self {
            deadline: work.deadline_at,
            attempt_began: work.created_at,
            has_worked: false,
            limit_waits: 0,
            has_lost_empty_session: false,
            is_skipped: false,
            is_checking: false,
            messages: Messages::default(),
            requests: Requests::default(),
            result: TurnResult::default(),
            work,
        }
    }
}

impl State {
    /// An owner that has just recorded `work`. Any event sets it going.
    pub fn new(work: Execution) -> Self {
        let mut recorder = Recorder::default();
        recorder.begin_turn(TurnProgress::of(&work));
        Self {
            phase: Phase::Admitted,
            launch_deadline: work.deadline_at,
            turn: Turn::new(work),
            is_cancelled: false,
            is_terminated: false,
            background: Background::default(),
            repairs_made: 0,
            agent_failure: None,
            check: Chore::default(),
            recorder,
            effects: Vec::new(),
        }
    }

    /// An owner that has just adopted `work`, whose processes are running.
    pub fn adopted(work: Execution, now: Now) -> Self {
        let phase = Phase::Running(Process::new(Role::Work, None));
        Self { phase, check: Chore::due_at(now.steady), ..Self::new(work) }
    }

    /// The present turn.
    pub fn work(&self) -> &Execution {
        &self.turn.work
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    /// How long until [`Event::Timer`] is needed. `None` if only another event can lead on.
    pub fn next_timer(&self, now: Now) -> Option<Duration> {
        let (steady, wall) = match &self.phase {
            Phase::Admitted => (Some(now.steady), None),
            Phase::Waiting(waiting) => waiting.timers(self.turn.deadline),
            Phase::Preparing(preparing) => (None, preparing.timer(self.turn.deadline)),
            Phase::Running(process) => process.timers(self.turn.deadline, &self.background),
            Phase::Stopping(process, stop) => (stop.timer(process), None),
            Phase::Verifying(verifying) => (None, verifying.timer(self.turn.deadline)),
            Phase::Committing(committing) => (committing.timer(), None),
            Phase::SuspectingShutdown(suspected) => (Some(suspected.until), None),
            Phase::Collecting(_) | Phase::Done => (None, None),
        };
        let chores = match self.does_chores() {
            true => [self.check.next_start(), self.recorder.next_write()],
            false => [None; 2],
        };
        let until = |at: Instant| at.saturating_duration_since(now.steady);
        let wall = wall.map(|at| at.since(now.wall).min(TICK));
        chores.into_iter().chain([steady]).flatten().map(until).chain(wall).min()
    }

    fn take_in(&mut self, event: Event, now: Now) {
        match event {
            Event::Timer => {}
            Event::Signal(Signal::Look) => self.look_again(now),
            // At a shutdown, stopping the work and recording that is better than orphaning it.
            Event::Signal(Signal::Terminate) => {
                self.is_terminated = true;
                self.is_cancelled = true;
            }
            Event::Control(control) => self.take_control(control, None, now),
            Event::ControlWithText(control, text) => self.take_control(control, Some(text), now),
            Event::Unwanted => self.is_cancelled = true,
            Event::Output(output) => self.take_output(output, now),
            Event::OutputClosed => self.output_closed(now),
            Event::StraysFound => self.strays_found(now),
            Event::NoStrays => self.no_strays(),
            Event::Exited => self.process_exited(now),
            Event::Checked(check) => self.record_checked(check, now),
            Event::Recorded(result) => self.progress_recorded(result, now),
            Event::HoldEnded(release) => self.hold_ended(release, now),
            Event::Slot(slot) => self.slot_sought(slot, now),
            Event::PauseStored => self.pause_stored(now),
            Event::Prepared(result) => self.workspace_prepared(result, now),
            Event::Spawned(role) => self.process_spawned(role, now),
            Event::StopBegun { was_asked } => self.stop_begun(was_asked, now),
            Event::BackgroundSeen { sightings, limit } => {
                self.background_seen(sightings, limit, now)
            }
            Event::WaitStopped { was_asked } => self.expect_exit(was_asked, now),
            Event::NoSurvivors => self.no_survivors(),
            Event::ProbeAnswered => self.spawn(now),
            Event::AttemptEnded(end) => self.process_judged(end, now),
            Event::Message(event) => self.take_message_event(event, now),
            Event::Verify(event) => self.take_verify_event(event, now),
            Event::Concluded(result) => self.commit(*result, now),
            Event::Commit(commit) => self.commit_tried(commit, now),
        }
    }

    /// Does what is due, until that no longer changes the phase.
    fn advance(&mut self, is_caught_up: bool, now: Now) {
        loop {
            let before = mem::discriminant(&self.phase);
            match self.phase {
                Phase::Admitted => self.begin_turn(now),
                Phase::Waiting(_) => self.advance_waiting(now),
                Phase::Preparing(_) => self.advance_preparing(now),
                Phase::Running(_) => self.advance_running(is_caught_up, now),
                Phase::Stopping(..) => self.advance_stopping(now),
                Phase::Verifying(_) => self.advance_verifying(now),
                Phase::Committing(_) => self.advance_committing(now),
                Phase::SuspectingShutdown(_) => self.advance_suspecting_shutdown(now),
                Phase::Collecting(_) | Phase::Done => {}
            }
            if mem::discriminant(&self.phase) == before {
                return;
            }
        }
    }

    /// A hold reads the record by itself, and the exit commit records whatever is left to write.
    fn does_chores(&self) -> bool {
        match self.phase {
            Phase::Waiting(Waiting::Children { .. }) => false,
            Phase::Waiting(_) | Phase::Preparing(_) | Phase::Running(_) | Phase::Stopping(..) => {
                true
            }
            Phase::Verifying(_) | Phase::SuspectingShutdown(_) => true,
            Phase::Admitted | Phase::Collecting(_) | Phase::Committing(_) | Phase::Done => false,
        }
    }

    fn do_chores(&mut self, now: Now) {
        if !self.does_chores() {
            return;
        }
        if self.check.start_if_due(now.steady) {
            let must_read = matches!(self.phase, Phase::Preparing(Preparing::CheckingRecord));
            self.effects.push(Effect::CheckRecord { must_read });
        }
        if let Some(progress) = self.recorder.start_write(now.steady) {
            self.effects.push(Effect::Record(Box::new(progress)));
        }
    }

    fn look_again(&mut self, now: Now) {
        self.check.schedule(now.steady);
        match &mut self.phase {
            Phase::Waiting(Waiting::Children { .. }) => self.effects.push(Effect::WakeHold),
            Phase::Waiting(Waiting::Slot(look)) => look.schedule(now.steady),
            _ => {}
        }
    }

    /// A control stays pending, and so is reported again, until it has been closed.
    fn take_control(&mut self, control: Control, text: Option<String>, now: Now) {
        if self.recorder.progress().closed_controls.iter().any(|it| it.is_same(&control)) {
            return;
        }
        match (control.kind, text) {
            (ControlKind::Cancel, _) => {
                self.is_cancelled = true;
                self.close_control(control, ControlState::Applied, now);
            }
            (ControlKind::GoNow, _) => {
                self.go_now(now);
                self.close_control(control, ControlState::Applied, now);
            }
            (ControlKind::Message | ControlKind::Interrupt, Some(text)) => {
                self.take_message(control, text);
            }
            (ControlKind::Answer, Some(text)) => self.take_answer(control, &text, now),
            (ControlKind::Message | ControlKind::Interrupt | ControlKind::Answer, None) => {
                self.close_control(control, ControlState::Overtaken, now);
            }
        }
    }

    /// Records what has become of a control, shortly or with the exit commit, and removes its text.
    fn close_control(&mut self, control: Control, state: ControlState, now: Now) {
        let closed = Control { state, ..control };
        self.recorder.update(now.steady, |progress| progress.closed_controls.push(closed));
        self.effects.extend(control.id.map(Effect::ForgetText));
    }

    fn record_checked(&mut self, check: Check, now: Now) {
        self.check.finish();
        let has_lost_start = check == Check::NotStarted
            && self.recorder.progress().started_at.is_some()
            && self.recorder.is_up_to_date();
        if has_lost_start {
            self.recorder.schedule_write(now.steady);
        }
        match self.phase {
            Phase::Preparing(Preparing::CheckingRecord) => self.checked_before_start(check, now),
            // A long queue must cost little, so a waiter checks only when it looks for its slot.
            Phase::Waiting(Waiting::Slot(_)) => {}
            _ => self.check.schedule(now.steady + TICK),
        }
    }

    /// Why the turn must end now, if it must.
    fn reason_to_end(&self, now: Now) -> Option<StopReason> {
        if self.is_cancelled {
            return Some(StopReason::Cancel);
        }
        self.turn.deadline.is_some_and(|at| at <= now.wall).then_some(StopReason::Deadline)
    }

    fn forced_failure(&self, now: Now) -> Option<Failure> {
        self.reason_to_end(now).and_then(failure_of)
    }
}

/// The failure that replaces whatever the work said, if it was stopped from outside.
pub fn failure_of(reason: StopReason) -> Option<Failure> {
    match reason {
        StopReason::Cancel => Some(Failure::new(FailureCode::Cancelled, "it was cancelled")),
        StopReason::Deadline => {
            Some(Failure::new(FailureCode::DeadlineExceeded, "it ran past its --timeout"))
        }
        StopReason::Lingered | StopReason::Abort | StopReason::Interrupt => None,
    }
}
