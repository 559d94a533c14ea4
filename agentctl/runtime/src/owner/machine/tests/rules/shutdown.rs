//! Work that gets the signal of a shutdown before its owner does.

use agentctl_journal::internal::InterruptedBy;

use super::*;
use crate::owner::machine::shutdown::SHUTDOWN_GRACE;

const TERMINATE: Event = Event::Signal(Signal::Terminate);
const ALMOST_THE_GRACE: Duration = SHUTDOWN_GRACE.saturating_sub(Duration::from_millis(1));

fn killed_by(signal: i32) -> Ending {
    Ending { signal: Some(signal), ..Ending::failed(Failure::new(FailureCode::Signal, "")) }
}

fn exited_with(status: i32, code: FailureCode) -> Ending {
    Ending { native_exit_code: Some(status), ..Ending::failed(Failure::new(code, "")) }
}

fn judged(ending: Ending) -> Event {
    Event::AttemptEnded(Box::new(AttemptEnd { ending, ..AttemptEnd::default() }))
}

fn suspicious_endings() -> [Ending; 4] {
    [
        killed_by(15),
        killed_by(1),
        exited_with(143, FailureCode::NonzeroExit),
        exited_with(0, FailureCode::ResultExtractionFailed),
    ]
}

#[track_caller]
fn interrupted_by(effects: Vec<Effect>) -> Option<InterruptedBy> {
    committed(effects).ending.failure.unwrap().interrupted_by()
}

impl Owner {
    #[track_caller]
    fn end_with(&mut self, ending: Ending) -> Vec<Effect> {
        self.on(Event::OutputClosed);
        assert_eq!(self.on(Event::Exited), [Effect::Collect(None)]);
        self.on(judged(ending))
    }
}

#[test]
fn work_that_dies_just_before_its_owners_signal_is_interrupted_and_spends_no_retry() {
    for ending in suspicious_endings() {
        let mut owner = Owner::running(command(with_retries(1, Duration::ZERO)));
        assert_eq!(owner.end_with(ending), []);
        assert_eq!(owner.wait(ALMOST_THE_GRACE), []);
        assert_eq!(interrupted_by(owner.on(TERMINATE)), Some(InterruptedBy::Signal));
    }
}

#[test]
fn without_the_owners_signal_the_failure_stands_and_a_cancel_does_not_wait() {
    for ending in suspicious_endings() {
        let mut owner = Owner::running(plain());
        owner.end_with(ending.clone());
        assert_eq!(committed(owner.wait(SHUTDOWN_GRACE)).ending.failure, ending.failure);

        let mut owner = Owner::running(plain());
        owner.end_with(ending);
        assert_eq!(interrupted_by(owner.on(cancel())), None);
    }
}

#[test]
fn ordinary_failures_and_the_owners_own_signals_are_not_held_back() {
    for ending in [
        killed_by(9),
        exited_with(1, FailureCode::NonzeroExit),
        exited_with(0, FailureCode::NativeTurnFailed),
    ] {
        committed(Owner::running(plain()).end_with(ending));
    }
    let mut owner = Owner::running(plain());
    for event in [Event::Output(Output::Abort), Event::OutputClosed, Event::Exited] {
        owner.on(event);
    }
    assert_eq!(owner.on(Event::NoSurvivors), [Effect::Collect(Some(StopReason::Abort))]);
    committed(owner.on(judged(killed_by(15))));
}

#[test]
fn a_check_or_a_checkout_that_dies_just_before_the_owners_signal_is_interrupted() {
    let mut owner = Owner::checking(with_check(1, plain()));
    for event in [Event::OutputClosed, Event::Exited, Event::NoSurvivors] {
        owner.on(event);
    }
    assert_eq!(owner.on(judged(killed_by(15))), [], "no repair begins");
    assert_eq!(interrupted_by(owner.on(TERMINATE)), Some(InterruptedBy::Signal));

    let without_worktree = || {
        let mut owner = Owner::new(plain());
        owner.on(Event::Timer);
        assert_eq!(owner.on(Event::Checked(Check::NotStarted)), [Effect::PrepareWorkspace]);
        assert_eq!(owner.on(Event::Prepared(Err(Failure::new(FailureCode::SpawnFailed, "")))), []);
        owner
    };
    assert_eq!(interrupted_by(without_worktree().on(TERMINATE)), Some(InterruptedBy::Signal));
    assert_eq!(failure_code(without_worktree().wait(SHUTDOWN_GRACE)), FailureCode::SpawnFailed);
}
