//! Carries out each effect, at once or as a job, and queues the event that answers it.

use std::fs;
use std::sync::Arc;

use agentctl_guard::internal::{
    ChangeDetector, Committed, Interrupt, Interruption, Release, Successor,
};
use agentctl_harness::{Activity, ActivityKind, ProcessExit};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Ending, Execution, Failure, FailureCode, LeftBehind, OrderClaim, Scope, StopReason, TurnResult,
    WaitingFor,
};

use super::{Executor, Owner, verifying};
use crate::control::slots::Pauses;
use crate::control::{housekeeping, owner_note};
use crate::owner::adoption::{self, HeldPipe, Orphanage};
use crate::owner::commit::{PendingCommit, Tried};
use crate::owner::machine::{
    AttemptEnd, Check, Commit, Effect, Event, MessageEvent, Role, VerifyEvent, is_shutdown_signal,
};
use crate::owner::output::{Logs, OutputSink, conceal_failure};
use crate::owner::record::{self, Findings};
use crate::owner::spawn::{Spawner, probe_answer};
use crate::owner::{gate, reminder};
use crate::workspace::ChangeTracker;

/// The result of a job, with whatever the job had been lent.
pub(super) enum Finished {
    Event(Event),
    Check(Findings),
    /// The controls that were found, and the event that was held back for them.
    LastLook(Vec<Event>, Event),
    Hold(Box<Successor>, Release),
    Preparation(Result<Option<ChangeTracker>, Failure>),
    CommandSurvey(adoption::Findings),
    Survey(adoption::Findings, Vec<HeldPipe>, Box<AttemptEnd>),
    Comparison(Box<TurnResult>, ChangeTracker),
    Verification(VerifyEvent, verifying::Findings),
    Commit(Tried),
    Housekeeping,
}

impl Executor {
    pub(super) fn take_logs(&mut self, work: &Execution) -> Logs {
        self.logs.take().unwrap_or_else(|| Logs::new(&self.owner.call, work))
    }

    pub(super) fn carry_out(
        &mut self,
        effect: Effect,
        work: &Execution,
        orphanage: &mut Orphanage,
    ) {
        let call = &self.owner.call;
        let groups = self.process.as_ref().and_then(|process| process.groups.as_ref());
        match effect {
            Effect::CheckRecord { must_read } => self.check_record(work, must_read),
            Effect::Record(progress) => {
                let id = work.id;
                let write = move || Event::Recorded(record::write(call, id, &progress));
                self.jobs.start(move || Finished::Event(write()));
            }
            Effect::ForgetText(control) => {
                let _ = fs::remove_file(call.journal().side_files().control_text(work.id, control));
            }
            Effect::Hold => self.hold(),
            Effect::WakeHold => self.job_interrupt.waker().wake(),
            Effect::SeekSlot => {
                let mut reservation = self.reservation.take();
                let account = self.account.as_ref();
                let slot = gate::seek_slot(call, work, self.lock(), account, &mut reservation);
                self.reservation = reservation;
                self.events.push_back(Event::Slot(slot));
            }
            Effect::LeaveQueue => self.reservation = None,
            Effect::BeginPause { until } => {
                let begin = |account| Pauses::of(call).begin(account, until).is_ok();
                if self.account.as_ref().is_some_and(begin) {
                    self.events.push_back(Event::PauseStored);
                }
            }
            Effect::EndPause { began } => {
                self.account.iter().for_each(|account| Pauses::of(call).end(account, began));
            }
            Effect::PassPause => _ = Pauses::of(call).let_through(&[work.id]),
            Effect::PrepareWorkspace => self.prepare_workspace(work),
            Effect::InterruptJob => self.job_interrupt.raise(Interruption::Leave),
            Effect::Spawn { resumes_task } => self.spawn(work, resumes_task, orphanage),
            Effect::PassAnswer(key, response) => {
                self.events
                    .extend(self.process.iter_mut().flat_map(|it| it.answer(key, &response)));
            }
            Effect::LookAtBackground(commands) => self.look_at_background(work, commands),
            Effect::AdoptCommands(commands) => self.adopt_commands(commands, orphanage),
            Effect::AnnounceWait(commands) => self.announce_wait(&commands),
            Effect::StopWaiting { servers } => self.stop_waiting(&servers),
            Effect::BeginStop { asks_first, reaches_strays } => {
                let was_asked = self.process.as_mut().is_some_and(|it| it.begin_stop(asks_first));
                self.process.iter_mut().for_each(|it| it.stops_strays = reaches_strays);
                self.add_strays_to_stop(work, orphanage);
                self.events.push_back(Event::StopBegun { was_asked });
            }
            Effect::Terminate => groups.iter().for_each(|groups| groups.terminate()),
            Effect::Kill => groups.iter().for_each(|groups| groups.kill()),
            Effect::LookForSurvivors => {
                self.add_strays_to_stop(work, orphanage);
                let groups = self.process.as_mut().and_then(|process| process.groups.as_mut());
                if groups.is_none_or(|groups| groups.are_gone()) {
                    self.events.push_back(Event::NoSurvivors);
                }
            }
            Effect::LookForStrays => {
                if !self.has_strays(work, orphanage) {
                    self.events.push_back(Event::NoStrays);
                }
            }
            Effect::Collect(stop) => self.collect(work, stop, orphanage),
            Effect::BackOff(note) => self.back_off(work, note),
            Effect::Message(effect) => self.carry_out_message(effect, work),
            Effect::Verify(effect) => self.verify(effect, work, orphanage),
            Effect::Conclude(result) => self.conclude(work, result),
            Effect::Commit(result) => {
                let lock = self.lock.take().expect("a turn is committed once");
                let children = std::mem::take(&mut self.verification).deferred_for;
                self.try_commit(Box::new(PendingCommit::new(
                    work.clone(),
                    lock,
                    *result,
                    children,
                )));
            }
            Effect::CommitAgain => {
                let commit = self.commit.take().expect("a commit has failed");
                self.try_commit(commit);
            }
            Effect::TidyUp { id, had_open_children } => self.tidy_up(id, had_open_children),
        }
    }

    /// Takes back what a job had been lent, and tells the state machine how the job went.
    pub(super) fn take_back(
        &mut self,
        finished: Finished,
        work: &Execution,
        orphanage: &mut Orphanage,
    ) {
        self.may_have_free_memory = true;
        let event = match finished {
            Finished::Event(event) => event,
            // The check may have outlasted the turn for which it was made.
            Finished::Check(findings) if findings.id != work.id => Event::Checked(Check::Done),
            Finished::Check(Findings { requests, check, was_read, .. }) => {
                if !was_read {
                    self.journal_changes = ChangeDetector::default();
                }
                self.events.extend(requests);
                Event::Checked(check)
            }
            Finished::LastLook(controls, event) => {
                self.has_had_last_look = true;
                self.events.extend(controls);
                event
            }
            Finished::Hold(turn, release) => {
                self.take_over(*turn);
                Event::HoldEnded(release)
            }
            Finished::Preparation(tracker) => {
                Event::Prepared(tracker.map(|tracker| self.tracker = tracker))
            }
            Finished::CommandSurvey(findings) => {
                let unadopted = orphanage.take_in(findings, Vec::new());
                if let Some(process) = &mut self.process {
                    process.unadopted.push(unadopted);
                }
                return;
            }
            Finished::Survey(findings, held_pipes, mut end) => {
                orphanage.take_in(findings, held_pipes).add_to(&mut end.ending);
                // Whoever holds the output has now been adopted or named.
                end.ending.shortfalls.output_abandoned = false;
                Event::AttemptEnded(end)
            }
            Finished::Comparison(result, tracker) => {
                self.tracker = Some(tracker);
                Event::Concluded(result)
            }
            Finished::Verification(event, findings) => {
                self.verification = findings;
                Event::Verify(event)
            }
            Finished::Commit(tried) => Event::Commit(self.commit_tried(tried)),
            Finished::Housekeeping => return,
        };
        self.events.push_back(event);
    }

    /// While nothing is committed and the parents live, this costs no thread and no read of a row.
    fn check_record(&mut self, work: &Execution, must_read: bool) {
        let call = &self.owner.call;
        let parent = Arc::clone(&self.parent);
        self.may_have_free_memory = true;
        let has_changed = self.journal_changes.has_changed(call.journal());
        if must_read || has_changed || !parent.is_surely_open(call, work) {
            let work = work.clone();
            self.jobs.start(move || Finished::Check(record::check(call, &parent, &work)));
        } else {
            self.events.push_back(Event::Checked(Check::Done));
        }
    }

    /// A new interrupt for the job that is about to start, since one that was raised stays raised.
    pub(super) fn new_job_interrupt(&mut self) -> Interrupt {
        self.job_interrupt = Interrupt::default();
        self.job_interrupt.clone()
    }

    fn hold(&mut self) {
        let Owner { call, signals } = self.owner;
        let parent = Arc::clone(&self.parent);
        let mut turn = Box::new(self.held.take().expect("only a claimed turn is held"));
        let interrupt = self.new_job_interrupt();
        let account = self.account.clone();
        self.jobs.start(move || {
            let release =
                gate::hold(call, signals, &parent, &interrupt, account.as_ref(), &mut turn);
            Finished::Hold(turn, release)
        });
    }

    /// Makes an automatic turn the one to run. Its prompt says how each child stands by now.
    fn take_over(&mut self, turn: Successor) {
        self.input = reminder::input_of(&self.owner.call, &turn);
        self.lock = Some(turn.lock);
        self.has_noted_tool_call = false;
    }

    fn prepare_workspace(&mut self, work: &Execution) {
        if self.tracker.is_some() || !ChangeTracker::may_follow(work) {
            return self.events.push_back(Event::Prepared(Ok(())));
        }
        let call = &self.owner.call;
        let work = work.clone();
        let interrupt = self.new_job_interrupt();
        self.jobs.start(move || {
            let tracker = ChangeTracker::begin(call, &work, &|| interrupt.raised().is_some());
            Finished::Preparation(
                tracker.map_err(|error| Failure::new(FailureCode::SpawnFailed, error.to_string())),
            )
        });
    }

    fn spawn(&mut self, work: &Execution, resumes_task: bool, orphanage: &mut Orphanage) {
        let call = &self.owner.call;
        orphanage.disown_earlier_orphans();
        let spawner = Spawner { call, work, probed: &self.probed };
        let addition = self.input.take_addition_that_fits();
        let spawned = spawner.spawn(&mut self.input, resumes_task, addition.as_ref());
        let (mut process, role) = match spawned {
            Ok(spawned) => spawned,
            Err(failure) => return self.fail_attempt(work, Ending::failed(failure)),
        };
        owner_note::write(self.lock(), process.spawned_id());
        process.spawned_id().into_iter().for_each(|pid| orphanage.note_spawned(pid));
        if role == Role::Work {
            self.probed.clear();
            let logs = self.take_logs(work);
            process.sink = Some(OutputSink::new(call, work, process.stdout_kind(), logs));
            self.events.extend(addition.map(|_| Event::Message(MessageEvent::InPrompt)));
        }
        self.process = Some(process);
        self.events.push_back(Event::Spawned(role));
    }

    /// Ends an attempt whose work was never started.
    fn fail_attempt(&mut self, work: &Execution, mut ending: Ending) {
        self.probed.clear();
        if let Some(failure) = &mut ending.failure {
            conceal_failure(failure, &[work.session.as_deref()]);
        }
        let log_ends = self.logs.as_ref().map(Logs::ends).unwrap_or_default();
        let end = AttemptEnd { ending, session: None, stdout_offset: log_ends.stdout, log_ends };
        self.events.push_back(Event::AttemptEnded(Box::new(end)));
    }

    fn collect(&mut self, work: &Execution, stop: Option<StopReason>, orphanage: &mut Orphanage) {
        let mut process = self.process.take().expect("a process is collected once");
        let (ended, last_events) = process.collect(stop);
        self.events.extend(last_events);
        if let Some(sink) = process.sink.take() {
            let (end, logs) = sink.finish(ended);
            self.owner.call.journal().side_files().remove_progress(work.id);
            self.logs = Some(logs);
            return self.adopt_strays(work, process, Box::new(end), orphanage);
        }
        process.take_held_pipes().into_iter().for_each(HeldPipe::discard_the_rest);
        // Its silence is no answer, and the signal may be that of a shutdown.
        if let (ProcessExit::Signal(signal), None) = (ended.exit, stop)
            && is_shutdown_signal(signal)
        {
            let message = format!("a probe of its CLI was killed by signal {signal}");
            let failed = Ending::failed(Failure::new(FailureCode::Signal, message));
            return self.fail_attempt(work, Ending { signal: Some(signal), ..failed });
        }
        match probe_answer(work, ended) {
            Ok(answer) => {
                self.probed.push(answer);
                self.events.push_back(Event::ProbeAnswered);
            }
            Err(failure) => self.fail_attempt(work, Ending::failed(failure)),
        }
    }

    fn back_off(&mut self, work: &Execution, text: String) {
        let mut logs = self.take_logs(work);
        logs.note(&Activity { kind: ActivityKind::Retry, text });
        self.logs = Some(logs);
        self.owner.call.journal().side_files().renew_claim(work, OrderClaim::NoAttemptUnderWay);
        self.leave_collectors_behind(work);
    }

    /// A collector that an earlier process of this turn has left running prints to nobody.
    pub(super) fn leave_collectors_behind(&self, work: &Execution) {
        let files = self.owner.call.journal().side_files();
        files.leave_waiters_behind(Scope::Execution(work.id), LeftBehind::Abandoned, |_| false);
        files.revoke_loans(work.id);
        owner_note::write(self.lock(), None);
    }

    fn conclude(&mut self, work: &Execution, mut result: Box<TurnResult>) {
        self.probed.clear();
        if let Some(logs) = self.logs.take() {
            logs.relocate(&mut result.attempts);
            result.ending.notices.extend(logs.close());
        }
        let Some(tracker) = self.tracker.take() else {
            return self.events.push_back(Event::Concluded(result));
        };
        let call = &self.owner.call;
        let work = work.clone();
        self.jobs.start(move || {
            result.workspace = Some(Box::new(tracker.finish(call, &work)));
            Finished::Comparison(result, tracker)
        });
    }

    fn try_commit(&mut self, commit: Box<PendingCommit>) {
        let call = &self.owner.call;
        self.is_committing = true;
        self.jobs.start(move || Finished::Commit(commit.try_once(call)));
    }

    fn commit_tried(&mut self, tried: Tried) -> Commit {
        self.is_committing = matches!(tried, Tried::Failed(_));
        let Committed { execution, claim } = match tried {
            Tried::Committed(committed) => *committed,
            Tried::NoRecord => return Commit::Pointless,
            Tried::Failed(commit) => {
                self.commit = Some(commit);
                return Commit::Failed;
            }
        };
        let successor = claim.as_ref().map(|turn| Box::new(turn.execution.clone()));
        // A worktree's base is in its record, and the next turn may have to make it again.
        if successor.as_ref().is_none_or(|turn| turn.workspace.is_some()) {
            self.tracker = None;
        }
        match claim {
            Some(turn) if turn.execution.waiting_for() == Some(WaitingFor::Children) => {
                self.held = Some(turn);
            }
            Some(turn) => self.take_over(turn),
            None => {}
        }
        Commit::Done { had_open_children: execution.exit.is_some(), successor }
    }

    /// Housekeeping may wait for other programs, and must not delay the next turn.
    fn tidy_up(&mut self, id: ExecutionId, had_open_children: bool) {
        let call = &self.owner.call;
        self.jobs.start(move || {
            if had_open_children {
                owner_note::pass_on_cancels(call, id);
            }
            housekeeping::after_commit(call, id);
            Finished::Housekeeping
        });
    }
}
