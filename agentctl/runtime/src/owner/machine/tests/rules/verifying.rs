//! The check, and repairs.

use agentctl_journal::internal::{Access, GitObjectId, Verification};

use super::*;
use crate::owner::machine::{VerifyEffect, VerifyEvent};
use crate::workspace::FilesAfterCheck;

const NOTE_FILES: Effect = Effect::Verify(VerifyEffect::NoteFiles);
const SPAWN_CHECK: Effect = Effect::Verify(VerifyEffect::SpawnCheck);

fn checked(repairs: u32) -> Execution {
    with_check(repairs, plain())
}

fn tree(digit: &str) -> GitObjectId {
    digit.repeat(40).parse().unwrap()
}

#[track_caller]
fn evidence(result: &TurnResult) -> &Verification {
    result.verification.as_ref().unwrap()
}

fn answer(result: &TurnResult) -> &[u8] {
    &result.ending.answer.as_ref().unwrap().bytes
}

impl Owner {
    /// The agent completes an attempt, and the owner is told whether a turn would follow.
    #[track_caller]
    fn complete(&mut self, answer: &str, is_last_turn: bool) -> Vec<Effect> {
        let effects = self.exit(answer, None);
        assert!(matches!(effects[..], [Effect::Verify(VerifyEffect::LookAhead(_))]), "{effects:?}");
        self.on(Event::Verify(VerifyEvent::LookedAhead { is_last_turn }))
    }

    #[track_caller]
    fn start_check(&mut self, tree: Option<GitObjectId>) {
        assert_eq!(self.on(Event::Verify(VerifyEvent::FilesNoted(tree))), [SPAWN_CHECK]);
        assert_eq!(self.on(Event::Spawned(Role::Check)), []);
    }

    /// An owner whose agent has said "done", and whose check has just been spawned.
    pub(super) fn checking(work: Execution) -> Self {
        let mut owner = Self::running(work);
        assert_eq!(owner.complete("done", true), [NOTE_FILES]);
        owner.start_check(None);
        owner
    }

    /// The check exits, and what it has left in its group is stopped.
    #[track_caller]
    fn end_check(&mut self, status: i32) -> Vec<Effect> {
        self.on(Event::OutputClosed);
        assert!(matches!(self.on(Event::Exited)[..], [Effect::BeginStop { .. }]));
        assert_eq!(self.on(Event::NoSurvivors), [Effect::Collect(Some(StopReason::Abort))]);
        self.on(check_ended(status, None))
    }

    /// The check fails, and the agent is resumed without giving up its slot.
    #[track_caller]
    fn start_repair(&mut self) {
        let effects = self.end_check(1);
        let ask = VerifyEffect::AskForRepair { how: "exited with status 1".into() };
        assert!(matches!(effects[0], Effect::BackOff(_)), "{effects:?}");
        assert_eq!(effects[1..], [Effect::Verify(ask), GATE_CHECK]);
        assert_eq!(self.on(Event::Checked(Check::Done)), [SPAWN]);
        assert_eq!(self.on(Event::Spawned(Role::Work)), []);
    }

    /// The commit has claimed an automatic turn.
    fn claim(&mut self, is_held: bool) -> Vec<Effect> {
        let successor = Some(Box::new(automatic_turn(self.state.work(), is_held, noon())));
        self.on(Event::Commit(Commit::Done { had_open_children: true, successor })).split_off(2)
    }
}

#[test]
fn the_check_decides_the_state_and_the_agents_answer_is_kept() {
    let mut owner = Owner::checking(checked(0));
    owner.wait(SECOND);
    assert_eq!(owner.stored_phase(), StoredPhase::Verifying { since: noon() });
    let passed = committed(owner.end_check(0));
    assert!(passed.ending.failure.is_none() && evidence(&passed).passed);

    let failed = committed(Owner::checking(checked(0)).end_check(3));
    assert_eq!(failed.ending.failure.as_ref().unwrap().code, FailureCode::VerificationFailed);
    let command = "make test".into();
    let expected = Verification { command, exit_code: Some(3), rounds: 1, ..Default::default() };
    assert_eq!(*evidence(&failed), expected);
    assert_eq!([answer(&passed), answer(&failed)], [b"done"; 2]);
}

#[test]
fn a_turn_that_has_failed_is_not_checked() {
    let result = committed(Owner::running(checked(3)).exit("gave up", nonzero_exit()));
    assert_eq!(result.ending.failure.unwrap().code, FailureCode::NonzeroExit);
    assert_eq!(result.verification, None);
}

#[test]
fn the_evidence_says_what_became_of_the_files_while_the_check_ran() {
    let after = |files| {
        let mut owner = Owner::running(checked(0));
        owner.complete("done", true);
        owner.start_check(Some(tree("a")));
        assert_eq!(owner.end_check(0), [Effect::Verify(VerifyEffect::CompareFiles)]);
        evidence(&committed(owner.on(Event::Verify(VerifyEvent::FilesCompared(files))))).clone()
    };
    let added = after(FilesAfterCheck::Added(tree("b")));
    assert!(added.ran_on(&tree("a")) && added.ran_on(&tree("b")) && !added.changed_during_check);
    assert!(!after(FilesAfterCheck::Same).ran_on(&tree("b")));
    assert!(after(FilesAfterCheck::Changed).changed_during_check);
}

#[test]
fn a_repair_is_an_attempt_that_keeps_the_slot_and_there_are_no_more_than_were_asked_for() {
    let mut owner = Owner::checking(with_check(2, command(in_pool())));
    for answer in ["mended", "mended again"] {
        owner.start_repair();
        owner.complete(answer, true);
        owner.start_check(None);
    }
    let result = committed(owner.end_check(1));
    assert_eq!((evidence(&result).rounds, answer(&result)), (3, &b"mended again"[..]));
    assert_eq!(result.attempts.iter().filter(|it| it.has_failed_its_check()).count(), 3);
}

#[test]
fn repairs_and_retries_are_counted_apart_and_a_silent_repair_loses_no_answer() {
    let mut owner = Owner::checking(with_check(1, command(with_retries(1, SECOND))));
    owner.start_repair();
    let overloaded = || Some(Failure::new(FailureCode::NativeTurnFailed, "529").retryable(true));
    assert!(matches!(owner.exit("", overloaded())[0], Effect::BackOff(_)));
    assert_eq!(owner.wait(SECOND), [Effect::SeekSlot]);
    assert_eq!(owner.on(Event::Slot(Slot::Granted)), [GATE_CHECK]);
    assert_eq!(owner.on(Event::Checked(Check::Done)), [SPAWN], "it gets the repair's prompt again");
    owner.on(Event::Spawned(Role::Work));

    let result = committed(owner.exit("", overloaded()));
    assert_eq!(result.ending.failure.as_ref().unwrap().code, FailureCode::NativeTurnFailed);
    assert_eq!((result.attempts.len(), answer(&result)), (3, &b"done"[..]));
    assert!(!evidence(&result).passed);
}

#[test]
fn a_repair_that_meets_a_usage_limit_waits_and_uses_neither_a_repair_nor_a_retry() {
    let mut owner = Owner::checking(with_check(1, command(with_retries(1, SECOND))));
    owner.start_repair();
    for _ in 0..2 {
        let until = owner.meet_limit(None);
        owner.go_on_at(until);
    }
    assert_eq!(owner.complete("repaired", true), [NOTE_FILES]);
}

#[test]
fn a_repair_that_cannot_be_made_is_explained() {
    let mut read_only = checked(1);
    read_only.recipe.as_mut().unwrap().access = Some(Access::ReadOnly);
    let without_session = Execution { session: None, ..checked(1) };
    for (work, why) in [(read_only, "may only read"), (without_session, "no session")] {
        let failure = committed(Owner::checking(work).end_check(1)).ending.failure.unwrap();
        assert!(failure.message.ends_with(why), "{}", failure.message);
    }
}

#[test]
fn a_deadline_stops_the_check_and_no_repair_follows() {
    let mut owner = Owner::checking(with_deadline(MINUTE, checked(5)));
    assert_eq!(owner.wait(MINUTE), [BEGIN_STOP]);
    owner.on(Event::NoSurvivors);
    owner.on(Event::OutputClosed);
    assert_eq!(owner.on(Event::Exited), [Effect::Collect(Some(StopReason::Deadline))]);
    // It has exited 0 on TERM.
    let result = committed(owner.on(check_ended(0, Some(StopReason::Deadline))));
    assert_eq!(result.ending.failure.as_ref().unwrap().code, FailureCode::DeadlineExceeded);
    assert_eq!((evidence(&result).passed, evidence(&result).exit_code), (false, None));
}

#[test]
fn a_cancel_before_the_check_interrupts_git_and_starts_nothing() {
    let mut owner = Owner::running(checked(0));
    owner.complete("done", true);
    assert_eq!(owner.on(cancel()), [Effect::InterruptJob]);
    let effects = owner.on(Event::Verify(VerifyEvent::FilesNoted(None)));
    assert_eq!(failure_code(effects), FailureCode::Cancelled);
}

#[test]
fn a_turn_that_is_continued_leaves_its_check_and_its_remaining_repairs_to_the_automatic_turn() {
    let mut owner = Owner::checking(checked(1));
    owner.start_repair();
    assert_eq!(committed(owner.complete("left a child", false)).ending.failure, None);
    assert_eq!(owner.claim(false), [Effect::SeekSlot]);
    assert_eq!(owner.on(Event::Slot(Slot::Granted)), [GATE_CHECK]);
    owner.start();
    assert_eq!(owner.exit("collected", None), [NOTE_FILES]);
    owner.start_check(None);
    assert_eq!(failure_code(owner.end_check(1)), FailureCode::VerificationFailed);
}

#[test]
fn a_held_turn_that_is_skipped_takes_a_slot_and_runs_the_check_without_the_agent() {
    let mut owner = Owner::running(with_check(1, command(in_pool())));
    assert_eq!(committed(owner.complete("left a child", false)).verification, None);
    assert_eq!(owner.claim(true), [Effect::Hold]);
    assert_eq!(owner.on(Event::HoldEnded(Release::Skip)), [Effect::PassPause, Effect::SeekSlot]);
    owner.on(Event::Slot(Slot::Granted));
    assert_eq!(owner.on(Event::Checked(Check::NotStarted)), [Effect::PrepareWorkspace]);
    assert_eq!(owner.on(Event::Prepared(Ok(()))), [NOTE_FILES]);
    owner.start_check(None);

    owner.start_repair();
    assert_eq!(owner.exit("mended", None), [NOTE_FILES]);
    owner.start_check(None);
    let result = committed(owner.end_check(0));
    assert!(evidence(&result).passed && result.started_at.is_some());
}
