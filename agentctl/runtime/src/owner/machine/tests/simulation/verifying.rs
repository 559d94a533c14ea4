//! The part of the model that answers a turn's checks, and holds the machine to their verdicts.

use super::*;
use crate::owner::machine::{VerifyEffect, VerifyEvent};
use crate::workspace::FilesAfterCheck;

/// What has happened to the checks of the present turn.
#[derive(Default)]
pub(super) struct Checks {
    rounds: u32,
    pub repairs: u32,
    /// The last check has passed, and the agent has not run since.
    has_passed: bool,
    /// The machine has been told that an automatic turn follows.
    pub is_deferred: bool,
}

impl Checks {
    /// The agent is about to run again. Returns whether the last check had passed.
    pub(super) fn outdate(&mut self) -> bool {
        self.is_deferred = false;
        std::mem::take(&mut self.has_passed)
    }
}

impl World {
    pub(super) fn verify(&mut self, effect: VerifyEffect, work: &Execution) {
        let event = match effect {
            VerifyEffect::LookAhead(_) => {
                self.require(work.continues.is_none(), "an automatic turn expects another");
                self.turn.checks.is_deferred = self.dice.one_in(3);
                VerifyEvent::LookedAhead { is_last_turn: !self.turn.checks.is_deferred }
            }
            VerifyEffect::NoteFiles => VerifyEvent::FilesNoted(
                self.dice.one_in(2).then(|| "a".repeat(40).parse().unwrap()),
            ),
            VerifyEffect::SpawnCheck => return self.spawn_check(work),
            VerifyEffect::CompareFiles => VerifyEvent::FilesCompared(FilesAfterCheck::Same),
            VerifyEffect::AskForRepair { .. } => return self.allow_repair(work),
        };
        self.answer(Event::Verify(event));
    }

    fn spawn_check(&mut self, work: &Execution) {
        let is_skipped_turn = self.turn.attempts == 0 && work.held_until.is_some();
        self.require(self.turn.has_succeeded || is_skipped_turn, "a failed turn is checked");
        self.require(self.process.is_none(), "the check runs beside the agent");
        self.require(!self.turn.checks.is_deferred, "the check runs before the last turn");
        self.require(self.has_slot || !work.schedule().needs_slot(), "it runs without a slot");
        let is_late = work.deadline_at.is_some_and(|at| at <= self.now.wall);
        self.require(!is_late && !self.is_terminated, "a check is spawned for work that is over");
        if is_skipped_turn {
            self.seen.insert("checked_without_agent".into());
        }
        self.turn.checks.rounds += 1;
        let role = Role::Check;
        self.process = Some(Process {
            role,
            has_exited: false,
            is_hung: self.dice.one_in(8),
            background: Vec::new(),
        });
        self.answer(Event::Spawned(role));
    }

    pub(super) fn end_check(&mut self, stop: Option<StopReason>) {
        let status =
            if stop == Some(StopReason::Interrupt) { 1 } else { self.dice.below(2) as i32 };
        self.turn.checks.has_passed = status == 0 && stop.and_then(failure_of).is_none();
        self.answer(check_ended(status, stop));
    }

    fn allow_repair(&mut self, work: &Execution) {
        self.require(!self.turn.checks.has_passed, "work that has passed is repaired");
        self.require(self.repairs < work.check().unwrap().repairs, "it is repaired too often");
        self.repairs += 1;
        self.turn.checks.repairs += 1;
        self.turn.has_succeeded = false;
        self.seen.insert("repaired".into());
    }

    pub(super) fn check_evidence(&mut self, result: &TurnResult, work: &Execution) {
        let Checks { rounds, has_passed, is_deferred, .. } = self.turn.checks;
        let evidence = result.verification.as_deref().cloned().unwrap_or_default();
        let is_outdated = self.turn.messages.has_had_round && result.verification.is_none();
        self.require(evidence.rounds == rounds || is_outdated, "a round is lost");
        self.require(evidence.passed == has_passed, "the evidence is false");
        let is_success = result.ending.failure.is_none();
        self.require(is_success || !has_passed, "work that has passed its check fails");
        if is_success && work.check().is_some() {
            self.require(has_passed || is_deferred, "it succeeds unchecked");
            self.seen.insert(if has_passed { "verified" } else { "deferred" }.into());
        }
    }
}
