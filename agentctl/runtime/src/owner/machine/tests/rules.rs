//! One rule at a time.

mod limits;
mod shutdown;
mod verifying;

use agentctl_guard::internal::{Release, TurnProgress};
use agentctl_journal::internal::{TurnResult, WaitingFor};

use super::*;
use crate::owner::machine::recorder::BATCH_WINDOW;
use crate::owner::machine::running::{DRAIN_GRACE, EXIT_GRACE, KILL_GRACE};
use crate::owner::machine::{
    Check, Commit, Effect, Output, Role, Signal, Slot, State, WriteFailure, step,
};

const SPAWN: Effect = Effect::Spawn { resumes_task: false };
const BEGIN_STOP: Effect = Effect::BeginStop { asks_first: true, reaches_strays: true };
const DISMISS: Effect = Effect::BeginStop { asks_first: true, reaches_strays: false };

/// A state machine whose routine checks and writes are answered at once, and not shown.
pub(super) struct Owner {
    state: State,
    now: Now,
    /// What each write of progress comes to. With `None` it never returns.
    write_result: Option<Result<(), WriteFailure>>,
    written: Vec<TurnProgress>,
    wake_ups: usize,
    /// How often it has reported a success, which would end a pause.
    successes: usize,
}

impl Owner {
    fn new(work: Execution) -> Self {
        let state = State::new(work);
        let now = Now::at_noon();
        Self {
            state,
            now,
            write_result: Some(Ok(())),
            written: Vec::new(),
            wake_ups: 0,
            successes: 0,
        }
    }

    /// An owner whose first attempt has just been spawned.
    pub(super) fn running(work: Execution) -> Self {
        let mut owner = Self::new(work);
        if owner.on(Event::Timer) == [Effect::SeekSlot] {
            owner.on(Event::Slot(Slot::Granted));
        }
        owner.start();
        owner
    }

    #[track_caller]
    fn start(&mut self) {
        assert_eq!(self.on(Event::Checked(Check::NotStarted)), [Effect::PrepareWorkspace]);
        assert_eq!(self.on(Event::Prepared(Ok(()))), [SPAWN]);
        assert_eq!(self.on(Event::Spawned(Role::Work)), []);
    }

    pub(super) fn on(&mut self, event: Event) -> Vec<Effect> {
        let mut shown = Vec::new();
        for effect in step(&mut self.state, event, self.now) {
            match effect {
                Effect::CheckRecord { must_read: false } => {
                    shown.extend(self.on(Event::Checked(Check::Done)));
                }
                Effect::Record(progress) => {
                    self.written.push(*progress);
                    if let Some(result) = self.write_result {
                        shown.extend(self.on(Event::Recorded(result)));
                    }
                }
                Effect::Conclude(result) => shown.extend(self.on(Event::Concluded(result))),
                Effect::LookForSurvivors => {}
                Effect::EndPause { .. } => self.successes += 1,
                effect => shown.push(effect),
            }
        }
        shown
    }

    /// Lets `time` pass, waking the machine only when it has asked to be woken.
    pub(super) fn wait(&mut self, mut time: Duration) -> Vec<Effect> {
        let mut shown = Vec::new();
        while let Some(sleep) = self.state.next_timer(self.now).filter(|&sleep| sleep <= time) {
            self.now.pass(sleep);
            time -= sleep;
            self.wake_ups += 1;
            assert!(self.wake_ups < 100_000, "it spins");
            shown.extend(self.on(Event::Timer));
        }
        self.now.pass(time);
        shown
    }

    #[track_caller]
    fn exit(&mut self, answer: &str, failure: Option<Failure>) -> Vec<Effect> {
        assert_eq!(self.on(Event::OutputClosed), []);
        assert_eq!(self.on(Event::Exited), [Effect::Collect(None)]);
        self.on(attempt_ended(answer, failure))
    }

    fn stored_phase(&self) -> StoredPhase {
        self.written.last().unwrap().phase.unwrap()
    }

    /// An owner whose first turn has just been committed with a held turn.
    fn holding(schedule: Schedule) -> Self {
        let parent = command(schedule);
        let mut owner = Self::running(parent.clone());
        committed(owner.exit("forgot", None));
        let successor = Some(Box::new(automatic_turn(&parent, true, noon())));
        let tidy = Effect::TidyUp { id: parent.id, had_open_children: true };
        let effects = owner.on(Event::Commit(Commit::Done { had_open_children: true, successor }));
        assert_eq!(effects, [Effect::LeaveQueue, tidy, Effect::Hold]);
        owner
    }

    /// An owner whose first attempt has just failed.
    fn backing_off(work: Execution) -> Self {
        let mut owner = Self::running(work);
        let effects = owner.exit("first", nonzero_exit());
        assert!(matches!(effects[..], [Effect::BackOff(_), Effect::LeaveQueue]), "{effects:?}");
        owner
    }
}

const GATE_CHECK: Effect = Effect::CheckRecord { must_read: true };

#[track_caller]
fn committed(effects: Vec<Effect>) -> TurnResult {
    match &effects[..] {
        [Effect::Commit(result)] => (**result).clone(),
        other => panic!("not a commit: {other:?}"),
    }
}

#[track_caller]
fn failure_code(effects: Vec<Effect>) -> FailureCode {
    committed(effects).ending.failure.unwrap().code
}

fn with_retries(retries: u32, delay: Duration) -> Schedule {
    Schedule { retries, retry_delay_ms: Some(delay.as_millis() as u64), ..Schedule::default() }
}

fn with_deadline(time: Duration, work: Execution) -> Execution {
    Execution { deadline_at: Some(noon().after(time)), ..work }
}

fn plain() -> Execution {
    command(Schedule::default())
}

#[test]
fn work_that_ends_within_the_batch_window_is_recorded_in_one_commit() {
    let mut quick = Owner::running(plain());
    quick.wait(BATCH_WINDOW / 2);
    assert_eq!(committed(quick.exit("done", None)).started_at, Some(noon()));
    quick.wait(MINUTE);
    assert_eq!(quick.written, []);

    let mut slow = Owner::running(plain());
    slow.wait(BATCH_WINDOW);
    assert_eq!(slow.stored_phase(), StoredPhase::Running { since: noon() });
}

#[test]
fn an_idle_owner_wakes_once_a_second_and_not_at_all_beside_a_hold() {
    let mut owner = Owner::running(with_deadline(HOUR, plain()));
    owner.wait(SECOND);
    owner.wake_ups = 0;
    assert_eq!(owner.wait(MINUTE), []);
    assert_eq!([owner.wake_ups, owner.written.len()], [60, 1]);

    let owner = Owner::holding(Schedule::default());
    assert_eq!(owner.state.next_timer(owner.now), None);
}

#[test]
fn a_retry_is_stored_waits_for_its_time_and_ends_in_one_result() {
    let mut owner = Owner::backing_off(command(with_retries(2, MINUTE)));
    let until = Some(noon().after(MINUTE));
    let waiting = StoredPhase::Waiting { reason: WaitingFor::Retry, since: noon(), until };
    assert_eq!(owner.stored_phase(), waiting);

    for (delay, answer) in [(MINUTE, "second"), (2 * MINUTE, "third")] {
        assert_eq!(owner.wait(delay - SECOND), []);
        assert_eq!(owner.wait(SECOND), [GATE_CHECK]);
        assert_eq!(owner.on(Event::Checked(Check::Done)), [SPAWN]);
        owner.on(Event::Spawned(Role::Work));
        let effects = owner.exit(answer, nonzero_exit());
        if answer == "third" {
            let result = committed(effects);
            assert_eq!(result.ending.answer.unwrap().bytes, b"third");
            assert_eq!(result.attempts.len(), 3);
            assert_eq!(result.started_at, Some(noon()));
        }
    }
}

#[test]
fn no_attempt_is_spent_and_no_slot_freed_until_the_failed_one_is_recorded() {
    let mut owner = Owner::running(command(Schedule { retries: 1, ..in_pool() }));
    owner.write_result = Some(Err(WriteFailure::Temporary));
    assert!(matches!(owner.exit("first", nonzero_exit())[..], [Effect::BackOff(_)]));
    assert_eq!(owner.wait(HOUR), []);
    owner.write_result = Some(Ok(()));
    assert_eq!(owner.wait(SECOND), [Effect::LeaveQueue, Effect::SeekSlot]);
}

#[test]
fn a_cancel_between_attempts_keeps_the_last_answer() {
    let mut owner = Owner::backing_off(command(with_retries(1, HOUR)));
    let ending = committed(owner.on(cancel())).ending;
    assert_eq!(ending.failure.unwrap().code, FailureCode::Cancelled);
    assert_eq!(ending.answer.unwrap().bytes, b"first");
}

#[test]
fn a_held_turn_takes_its_slot_only_after_the_hold_and_stores_each_wait() {
    let mut owner = Owner::holding(in_pool());
    assert_eq!(owner.on(Event::Signal(Signal::Look)), [Effect::WakeHold]);
    owner.wait(MINUTE);
    assert_eq!(owner.on(Event::HoldEnded(Release::Start)), [Effect::SeekSlot]);
    owner.on(Event::Slot(Slot::NotYet(HOUR)));
    owner.wait(SECOND);
    assert_eq!(owner.stored_phase(), StoredPhase::waiting_for_slot(noon().after(MINUTE)));
    assert_eq!(owner.on(Event::Signal(Signal::Look)), [Effect::SeekSlot]);
    assert_eq!(owner.on(Event::Slot(Slot::Granted)), [GATE_CHECK]);
    owner.start();
    // Its 30 minutes count from now.
    assert_eq!(owner.wait(30 * MINUTE - SECOND), []);
    assert_eq!(owner.wait(SECOND), [BEGIN_STOP]);
}

#[test]
fn a_hold_that_finds_nothing_skips_its_turn_unless_it_was_cancelled() {
    let mut owner = Owner::holding(Schedule::default());
    assert_eq!(committed(owner.on(Event::HoldEnded(Release::Skip))).ending.failure, None);

    let mut owner = Owner::holding(Schedule::default());
    assert_eq!(owner.on(Event::Signal(Signal::Terminate)), [Effect::InterruptJob]);
    assert_eq!(failure_code(owner.on(Event::HoldEnded(Release::Skip))), FailureCode::Cancelled);
}

#[test]
fn queued_work_looks_when_signalled_starts_its_timeout_late_and_frees_its_slot_last() {
    let mut owner = Owner::new(command(Schedule { timeout_ms: Some(60_000), ..in_pool() }));
    assert_eq!(owner.on(Event::Timer), [Effect::SeekSlot]);
    owner.on(Event::Slot(Slot::NotYet(10 * SECOND)));
    assert_eq!(owner.wait(10 * SECOND), [Effect::SeekSlot]);
    assert_eq!([owner.wake_ups, owner.written.len()], [1, 0]);
    // A signal that comes during a look is not lost.
    assert_eq!(owner.on(Event::Signal(Signal::Look)), []);
    owner.wait(HOUR);
    assert_eq!(owner.on(Event::Slot(Slot::NotYet(HOUR))), [Effect::SeekSlot]);

    assert_eq!(owner.on(Event::Slot(Slot::Granted)), [GATE_CHECK]);
    owner.start();
    assert_eq!(owner.wait(MINUTE - SECOND), []);
    committed(owner.exit("done", None));
    let done = Commit::Done { had_open_children: false, successor: None };
    assert_eq!(owner.on(Event::Commit(done))[0], Effect::LeaveQueue);
    assert!(owner.state.is_done());
}

#[test]
fn work_is_not_spawned_until_a_fresh_read_has_found_no_cancel() {
    let mut owner = Owner::new(plain());
    assert_eq!(owner.on(Event::Timer), [GATE_CHECK]);
    assert_eq!(owner.on(Event::Checked(Check::Busy)), [GATE_CHECK]);
    owner.on(Event::Signal(Signal::Look));
    assert_eq!(owner.on(Event::Checked(Check::NotStarted)), [GATE_CHECK]);
    let result = committed(owner.on(cancel()));
    assert_eq!(result.ending.failure.unwrap().code, FailureCode::Cancelled);
    assert_eq!(result.started_at, None);
}

#[test]
fn a_cancel_asks_then_terminates_then_kills_and_is_recorded_as_applied() {
    let mut owner = Owner::running(plain());
    assert_eq!(owner.on(cancel()), [BEGIN_STOP]);
    assert_eq!(owner.on(Event::StopBegun { was_asked: true }), []);
    assert_eq!(owner.on(cancel()), []);
    assert_eq!(owner.wait(EXIT_GRACE), [Effect::Terminate]);
    let stopping = StoredPhase::Stopping { reason: StopReason::Cancel, since: noon() };
    assert_eq!(owner.stored_phase(), stopping);
    assert_eq!(owner.written.last().unwrap().closed_controls.len(), 1);

    // Its descendants outlive it.
    owner.on(Event::OutputClosed);
    assert_eq!(owner.on(Event::Exited), []);
    let collect = Effect::Collect(Some(StopReason::Cancel));
    assert_eq!(owner.wait(KILL_GRACE - EXIT_GRACE), [Effect::Kill, collect]);
}

#[test]
fn a_stuck_journal_delays_neither_a_deadline_nor_the_commit() {
    let mut owner = Owner::running(with_deadline(MINUTE, plain()));
    owner.write_result = None;
    assert_eq!(owner.wait(MINUTE - SECOND), []);
    assert_eq!(owner.wait(SECOND), [BEGIN_STOP]);
    assert_eq!(owner.on(Event::StopBegun { was_asked: false }), [Effect::Terminate]);
    owner.on(Event::OutputClosed);
    owner.on(Event::Exited);
    assert_eq!(owner.on(Event::NoSurvivors), [Effect::Collect(Some(StopReason::Deadline))]);
    assert_eq!(owner.on(attempt_ended("late", nonzero_exit())), []);
    committed(owner.wait(SECOND));
    assert_eq!(owner.written.len(), 1);
}

#[test]
fn a_deadline_interrupts_git_and_does_not_fail_a_turn_that_is_over() {
    let mut owner = Owner::new(with_deadline(MINUTE, plain()));
    owner.on(Event::Timer);
    owner.on(Event::Checked(Check::NotStarted));
    assert_eq!(owner.wait(HOUR), [Effect::InterruptJob]);
    assert_eq!(failure_code(owner.on(Event::Prepared(Ok(())))), FailureCode::DeadlineExceeded);

    let mut owner = Owner::running(with_deadline(SECOND, plain()));
    owner.on(Event::Output(Output::TurnOver));
    assert_eq!(owner.wait(SECOND), [DISMISS]);
    owner.on(Event::NoSurvivors);
    owner.on(Event::Exited);
    assert_eq!(owner.wait(DRAIN_GRACE), [Effect::Collect(Some(StopReason::Lingered))]);
}

#[test]
fn an_owner_that_wakes_after_the_deadline_hears_all_the_news_before_it_stops_the_work() {
    let mut owner = Owner::running(with_deadline(MINUTE, plain()));
    owner.now.pass(HOUR);
    assert_eq!(owner.on(Event::Output(Output::CalledTool)), []);
    assert_eq!(owner.on(Event::Output(Output::TurnOver)), []);
    assert_eq!(owner.on(Event::Timer), [DISMISS]);
    owner.on(Event::NoSurvivors);
    owner.on(Event::OutputClosed);
    assert_eq!(owner.on(Event::Exited), [Effect::Collect(Some(StopReason::Lingered))]);
}

#[test]
fn strays_delay_the_outcome_until_they_have_gone_or_for_a_second() {
    let exited = || {
        let mut owner = Owner::running(plain());
        owner.on(Event::OutputClosed);
        owner.on(Event::StraysFound);
        assert_eq!(owner.on(Event::Exited), []);
        assert!(owner.wait(SECOND / 2).iter().all(|effect| *effect == Effect::LookForStrays));
        owner
    };
    assert_eq!(exited().on(Event::NoStrays), [Effect::Collect(None)]);
    assert_eq!(exited().wait(SECOND / 2).pop(), Some(Effect::Collect(None)));
    assert_eq!(exited().on(cancel()), [BEGIN_STOP]);
}

#[test]
fn adopted_work_is_never_spawned_and_ends_like_any_other() {
    let adopted = || {
        let mut owner = Owner::new(plain());
        owner.state = State::adopted(plain(), owner.now);
        assert_eq!(owner.wait(HOUR), []);
        owner
    };
    assert_eq!(failure_code(adopted().exit("red", nonzero_exit())), FailureCode::NonzeroExit);
    assert_eq!(adopted().on(cancel()), [BEGIN_STOP]);
}

#[test]
fn a_jump_of_the_clock_is_noticed_within_a_second() {
    let mut owner = Owner::running(with_deadline(HOUR, plain()));
    owner.wait(MINUTE);
    owner.now.wall = owner.now.wall.after(HOUR);
    assert_eq!(owner.wait(SECOND), [BEGIN_STOP]);

    let mut owner = Owner::backing_off(command(with_retries(1, HOUR)));
    owner.now.wall = owner.now.wall.after(HOUR);
    assert_eq!(owner.wait(SECOND), [GATE_CHECK]);

    // A waiter far back in a queue has no other reason to wake.
    let mut owner = Owner::new(with_deadline(HOUR, command(in_pool())));
    owner.on(Event::Timer);
    owner.on(Event::Slot(Slot::NotYet(10 * SECOND)));
    let sleep = owner.state.next_timer(owner.now).unwrap();
    assert!(sleep <= SECOND, "{sleep:?}");
    owner.now.wall = owner.now.wall.after(HOUR);
    assert_eq!(failure_code(owner.wait(sleep)), FailureCode::DeadlineExceeded);
}

#[test]
fn a_jump_of_the_clock_neither_stretches_nor_cuts_the_grace_before_kill() {
    for wall in [noon().before(HOUR), noon().after(HOUR)] {
        let mut owner = Owner::running(plain());
        owner.on(cancel());
        owner.on(Event::StopBegun { was_asked: false });
        owner.now.wall = wall;
        assert_eq!(owner.wait(KILL_GRACE - SECOND), []);
        assert_eq!(owner.wait(SECOND), [Effect::Kill]);
    }
}

#[test]
fn term_ends_an_owner_only_once_its_result_is_committed_or_kept() {
    let mut owner = Owner::running(plain());
    committed(owner.exit("done", None));
    owner.on(Event::Signal(Signal::Terminate));
    assert!(!owner.state.is_done());
    owner.on(Event::Commit(Commit::Failed));
    assert!(owner.state.is_done());

    let mut owner = Owner::running(plain());
    committed(owner.exit("done", None));
    for _ in 0..20 {
        owner.on(Event::Commit(Commit::Failed));
        assert_eq!(owner.wait(2 * SECOND), [Effect::CommitAgain]);
    }
    owner.on(Event::Signal(Signal::Terminate));
    assert!(owner.state.is_done());
}
