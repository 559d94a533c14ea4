//! From a turn that has completed to the verdict of its check, and from a failed check to a repair.
//!
//! ```text
//! completed -> LookingAhead -> NotingFiles -> Spawning -> (Running) -> ComparingFiles -> Committing
//!                   |                                         |
//!                   +-> Committing, if a turn follows         +-> Preparing, for a repair
//! ```

use std::mem;

use agentctl_guard::internal::skipped_turn;
use agentctl_harness::{self as harness, summary};
use agentctl_journal::internal::{
    Access, Ending, Failure, FailureCode, GitObjectId, Notice, Session, State as WorkState,
    StoredPhase, Timestamp, TurnResult, Verification,
};

use super::running::keep_warnings;
use super::{Effect, Now, Phase, State};
use crate::workspace::FilesAfterCheck;

/// The steps around the check's process, which itself runs and is stopped like any other.
#[derive(Debug, Clone)]
pub(super) enum Verifying {
    LookingAhead,
    NotingFiles { is_interrupted: bool },
    Spawning,
    ComparingFiles,
}

/// The comment names the event that answers it.
#[derive(Debug, Clone, PartialEq)]
pub enum VerifyEffect {
    /// Find out whether a turn with this result would get an automatic turn. If so, its commit must
    /// claim that turn, even if the children are collected meanwhile. [`VerifyEvent::LookedAhead`].
    LookAhead(Box<TurnResult>),
    /// [`VerifyEvent::FilesNoted`].
    NoteFiles,
    /// `Event::Spawned`, or `Event::AttemptEnded` if it cannot start.
    SpawnCheck,
    /// [`VerifyEvent::FilesCompared`].
    CompareFiles,
    /// Make the next attempt's prompt say that the check has ended in this way.
    AskForRepair { how: String },
}

#[derive(Debug, Clone, PartialEq)]
pub enum VerifyEvent {
    LookedAhead { is_last_turn: bool },
    FilesNoted(Option<GitObjectId>),
    FilesCompared(FilesAfterCheck),
}

impl Verifying {
    pub(super) fn timer(&self, deadline: Option<Timestamp>) -> Option<Timestamp> {
        match self {
            Self::NotingFiles { is_interrupted: false } => deadline,
            _ => None,
        }
    }
}

impl State {
    fn verify(&mut self, step: Verifying, effect: VerifyEffect) {
        self.phase = Phase::Verifying(step);
        self.effects.push(Effect::Verify(effect));
    }

    /// The agent has completed an attempt, and has exited.
    pub(super) fn turn_completed(&mut self, now: Now) {
        if self.go_on_with_messages(now) {
            return;
        }
        if self.turn.work.check().is_none() {
            self.conclude();
        } else if self.turn.work.automatic_predecessor().is_some() {
            self.note_files(now);
        } else {
            let result = Box::new(self.turn.result.clone());
            self.verify(Verifying::LookingAhead, VerifyEffect::LookAhead(result));
        }
    }

    pub(super) fn note_agent_failure(&mut self, result: &TurnResult) {
        let failure = result.ending.failure.as_ref();
        self.agent_failure =
            failure.filter(|it| it.code != FailureCode::VerificationFailed).cloned();
    }

    /// A held turn that has nothing to collect calls no model, but it still owes the launch its check.
    pub(super) fn check_instead_of_skipped_turn(&mut self, now: Now) {
        self.turn.result = skipped_turn(now.wall);
        self.note_start(now.wall, now);
        self.note_files(now);
    }

    fn note_files(&mut self, now: Now) {
        if let Some(failure) = self.forced_failure(now) {
            return self.fail(failure);
        }
        self.recorder.update(now.steady, |progress| {
            progress.phase = Some(StoredPhase::Verifying { since: now.wall });
            progress.attention = None;
        });
        self.verify(Verifying::NotingFiles { is_interrupted: false }, VerifyEffect::NoteFiles);
    }

    pub(super) fn advance_verifying(&mut self, now: Now) {
        if self.reason_to_end(now).is_some()
            && let Phase::Verifying(Verifying::NotingFiles { is_interrupted }) = &mut self.phase
            && !*is_interrupted
        {
            *is_interrupted = true;
            self.effects.push(Effect::InterruptJob);
        }
    }

    pub(super) fn take_verify_event(&mut self, event: VerifyEvent, now: Now) {
        match event {
            VerifyEvent::LookedAhead { is_last_turn } => match self.forced_failure(now) {
                Some(failure) => self.fail(failure),
                None if self.go_on_with_messages(now) => {}
                None if is_last_turn => self.note_files(now),
                None => self.conclude(),
            },
            VerifyEvent::FilesNoted(tree) => match self.forced_failure(now) {
                Some(failure) => self.fail(failure),
                None => self.spawn_check(tree),
            },
            VerifyEvent::FilesCompared(files) => {
                if let Some(verification) = &mut self.turn.result.verification {
                    match files {
                        FilesAfterCheck::Same => {}
                        FilesAfterCheck::Added(all) => verification.tree_with_products = Some(all),
                        FilesAfterCheck::Changed => verification.changed_during_check = true,
                    }
                }
                self.conclude_after_check(now);
            }
        }
    }

    fn conclude_after_check(&mut self, now: Now) {
        if !self.go_on_after_check(now) {
            self.conclude();
        }
    }

    fn spawn_check(&mut self, tree: Option<GitObjectId>) {
        let command = self.turn.work.check().map(|it| it.command.clone()).unwrap_or_default();
        let result = &mut self.turn.result;
        let earlier = result.verification.as_ref().map(|earlier| earlier.rounds);
        let rounds = earlier.unwrap_or(self.turn.messages.outdated_checks) + 1;
        let verification = Verification { command, rounds, tree, ..Verification::default() };
        result.verification = Some(Box::new(verification));
        // These were about the log that this round replaces.
        let is_outdated =
            |it: &Notice| matches!(it, Notice::VerifyLogCut | Notice::VerifyLogUnwritten);
        result.ending.notices.retain(|notice| !is_outdated(notice));
        self.turn.is_checking = true;
        self.verify(Verifying::Spawning, VerifyEffect::SpawnCheck);
    }

    /// `ending` is that of the check's own process. The agent's answer stays as it is.
    pub(super) fn check_ended(&mut self, mut ending: Ending, now: Now) {
        let result = &mut self.turn.result;
        let Some(verification) = &mut result.verification else { return self.conclude() };
        let was_stopped = ending.failure.as_ref().is_some_and(is_stop);
        let how = how_it_ended(&ending);
        verification.passed = ending.failure.is_none();
        verification.exit_code = if was_stopped { None } else { ending.native_exit_code };
        let has_tree = verification.tree.is_some();
        result.ending.failure = ending.failure.take().map(|failure| Failure {
            code: if was_stopped { failure.code } else { FailureCode::VerificationFailed },
            message: format!("its check {how}: {}", summary(&verification.command)),
            retryable: false,
            ..failure
        });
        // A check that could not start would not start after a repair either.
        let has_run = ending.native_exit_code.is_some() || ending.signal.is_some();
        keep_warnings(ending, &mut result.ending);
        if let Some(attempt) = result.attempts.last_mut() {
            *attempt = result.ending.attempt(attempt.started_at, now.wall, attempt.stdout_offset);
        }

        if was_stopped {
            self.conclude();
        } else if !has_run || self.is_interrupting() {
            self.conclude_after_check(now);
        } else if let Some(session) = self.session_to_repair(now) {
            self.begin_repair(session, how, now);
        } else if has_tree {
            self.verify(Verifying::ComparingFiles, VerifyEffect::CompareFiles);
        } else {
            self.conclude_after_check(now);
        }
    }

    /// The session to resume, if a repair is due. If one is due and cannot be made, the failure says why.
    fn session_to_repair(&mut self, now: Now) -> Option<Session> {
        let recipe = self.turn.work.recipe.as_deref()?;
        if self.repairs_made >= recipe.check.as_ref()?.repairs || self.reason_to_end(now).is_some()
        {
            return None;
        }
        let result = &mut self.turn.result;
        let failure = result.ending.failure.as_mut()?;
        let why_not = match result.session.as_ref().or(self.turn.work.session.as_deref()) {
            _ if recipe.access == Some(Access::ReadOnly) => "the agent may only read".into(),
            None => "the harness reported no session".into(),
            Some(session) => match harness::can_resume(recipe, session, WorkState::Completed) {
                Ok(()) => return Some(session.clone()),
                Err(why) => why,
            },
        };
        failure.message += &format!(". No repair was tried, because {why_not}");
        None
    }

    /// A repair keeps the slot, so it does not queue again.
    fn begin_repair(&mut self, session: Session, how: String, now: Now) {
        self.repairs_made += 1;
        // The session has its task, so no retry of the repair may start another session.
        self.turn.has_worked = true;
        self.turn.work.session = Some(Box::new(session.clone()));
        self.recorder.update(now.steady, |progress| {
            progress.attempts = self.turn.result.attempts.clone();
            progress.session = Some(session);
        });
        let most = self.turn.work.check().map_or(0, |check| check.repairs);
        let note = format!("repair {} of {most}, because its check {how}", self.repairs_made);
        self.effects.push(Effect::BackOff(note));
        self.effects.push(Effect::Verify(VerifyEffect::AskForRepair { how }));
        self.check_before_start(now);
    }

    /// Whether the attempts that are now being made follow a failed check.
    pub(super) fn is_repairing(&self) -> bool {
        self.turn.result.verification.is_some()
    }

    /// A repair that ends without a word must not cost the agent's earlier answer.
    pub(super) fn keep_answer_before_repair(&mut self, later: &mut Ending) {
        if self.is_repairing() && later.answer.as_ref().is_none_or(|it| it.bytes.is_empty()) {
            let earlier = mem::take(&mut self.turn.result.ending.answer);
            later.answer = earlier.or(later.answer.take());
        }
    }
}

fn is_stop(failure: &Failure) -> bool {
    matches!(failure.code, FailureCode::Cancelled | FailureCode::DeadlineExceeded)
}

/// What to say of a check after its name, such as "exited with status 1".
pub fn how_it_ended(check: &Ending) -> String {
    let code = check.failure.as_ref().map(|failure| failure.code);
    match (code, check.native_exit_code, check.signal) {
        (Some(FailureCode::Cancelled), ..) => "was cancelled".into(),
        (Some(FailureCode::DeadlineExceeded), ..) => "was still running at the deadline".into(),
        (_, Some(status), _) => format!("exited with status {status}"),
        (_, _, Some(signal)) => format!("was killed by signal {signal}"),
        _ => {
            let cause = check.failure.as_ref().map_or("", |failure| &failure.message);
            format!("could not be run ({cause})")
        }
    }
}
