//! The resources of one execution. It gives each event to that execution's state machine, and
//! carries out the effects.

#![expect(
    clippy::expect_used,
    reason = "an effect that comes out of order is a bug in the state machine, whatever the input"
)]

mod background;
mod effects;
mod messages;
mod strays;
mod verifying;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentctl_guard::internal::{ChangeDetector, Interrupt, Successor};
use agentctl_harness::Probed;
use agentctl_journal::internal::{Execution, OrderClaim, OwnerLock};
use nix::poll::PollFd;

use self::effects::Finished;
use super::adoption::Orphanage;
use super::commit::PendingCommit;
use super::jobs::Jobs;
use super::machine::{Event, Now, Output, State, step};
use super::output::Logs;
use super::parent_watch::ParentWatch;
use super::process::Process;
use super::signals::Signals;
use super::spawn::Input;
use crate::call::Call;
use crate::control::owner_note;
use crate::control::slots::{Account, Reservation};
use crate::workspace::ChangeTracker;

/// What lasts for the life of the process, and so can be shared with its jobs.
#[derive(Debug)]
pub(super) struct Owner {
    pub call: Call,
    pub signals: Signals,
}

/// The resources that effects act on. Every decision is the state machine's.
pub(super) struct Executor {
    owner: &'static Owner,
    parent: Arc<ParentWatch>,
    events: VecDeque<Event>,
    /// All that had happened by then is among the events, so this is the time of [`Event::Timer`].
    observed_at: Now,
    jobs: Jobs<Finished>,
    /// Reaches the hold or the preparation that is running.
    job_interrupt: Interrupt,
    journal_changes: ChangeDetector,
    may_have_free_memory: bool,
    /// The next event that may end the turn has been held back once already.
    has_had_last_look: bool,

    /// The present turn's lock, except while its hold or its commit has it.
    lock: Option<OwnerLock>,
    /// A claimed turn whose hold is about to begin.
    held: Option<Successor>,
    input: Input,
    /// Whether the turn's kept order has been told that the agent has called a tool.
    has_noted_tool_call: bool,
    /// The turn's logs, except while its process has them.
    logs: Option<Logs>,
    reservation: Option<Reservation<'static>>,
    /// Whose usage limit the work shares, if it is an agent.
    pub account: Option<Account>,
    /// An automatic turn keeps that of the turn before it, so that the launch's last outcome says
    /// what both have changed.
    tracker: Option<ChangeTracker>,
    verification: verifying::Findings,
    probed: Vec<Probed>,
    process: Option<Process>,
    /// A commit that has failed and is to be tried again.
    commit: Option<Box<PendingCommit>>,
    /// Whether a commit has been begun, and has neither succeeded nor been given up.
    is_committing: bool,
}

impl Executor {
    pub(super) fn new(
        owner: &'static Owner,
        parent: ParentWatch,
        lock: OwnerLock,
        input: Input,
        reservation: Option<Reservation<'static>>,
    ) -> Self {
        Self {
            owner,
            parent: Arc::new(parent),
            events: VecDeque::new(),
            observed_at: Now::read(),
            jobs: Jobs::new(&owner.signals),
            job_interrupt: Interrupt::default(),
            journal_changes: ChangeDetector::default(),
            may_have_free_memory: true,
            has_had_last_look: false,
            lock: Some(lock),
            held: None,
            input,
            has_noted_tool_call: false,
            logs: None,
            reservation,
            account: None,
            tracker: None,
            verification: verifying::Findings::default(),
            probed: Vec::new(),
            process: None,
            commit: None,
            is_committing: false,
        }
    }

    /// Makes the turn to run a held one. It resumes an automatic turn, and nothing has claimed it.
    pub(super) fn hold_again(&mut self, turn: Execution) {
        self.held = self.lock.take().map(|lock| Successor::new(turn, lock));
    }

    pub(super) fn tell(&mut self, event: Event) {
        self.events.push_back(event);
    }

    /// Gives the state machine every event that is waiting, also those that its effects cause.
    pub(super) fn catch_up(&mut self, state: &mut State, orphanage: &mut Orphanage) {
        while !state.is_done()
            && let Some(event) = self.events.pop_front()
        {
            if event == Event::Output(Output::CalledTool) {
                self.note_tool_call(state.work());
            }
            let Some(event) = self.after_last_look(event, state.work()) else { continue };
            let now = if event == Event::Timer { self.observed_at } else { Now::read() };
            for effect in step(state, event, now) {
                self.carry_out(effect, state.work(), orphanage);
            }
        }
    }

    /// From now on the turn has had effects, so `resume` must not start it from the beginning.
    fn note_tool_call(&mut self, work: &Execution) {
        if !mem::replace(&mut self.has_noted_tool_call, true) {
            let files = self.owner.call.journal().side_files();
            let id = work.id;
            self.jobs.start(move || {
                let _ = files.retract_claim(id, OrderClaim::NoToolCalled);
                Finished::Housekeeping
            });
        }
    }

    /// How long the loop may sleep.
    pub(super) fn next_timer(&self, state: &State) -> Option<Duration> {
        let next_listing = self.process.as_ref().and_then(Process::next_listing);
        let next_listing = next_listing.map(|at| at.saturating_duration_since(Instant::now()));
        state.next_timer(Now::read()).into_iter().chain(next_listing).min()
    }

    pub(super) fn descriptors(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.process.iter().flat_map(Process::descriptors)
    }

    pub(super) fn process(&mut self) -> Option<&mut Process> {
        self.process.as_mut()
    }

    pub(super) fn take_finished_jobs(&mut self, work: &Execution, orphanage: &mut Orphanage) {
        while let Some(finished) = self.jobs.take_finished() {
            self.take_back(finished, work, orphanage);
        }
    }

    /// Turns what the process has done during the loop's sleep into events.
    pub(super) fn observe(&mut self, work: &Execution, orphanage: &Orphanage, at: Now) {
        self.observed_at = at;
        if self.process.as_mut().is_some_and(Process::has_just_exited) {
            if self.process.as_ref().is_some_and(|process| process.sink.is_some()) {
                owner_note::mark_exited(&self.owner.call, self.lock());
            }
            if self.has_strays(work, orphanage) {
                self.events.push_back(Event::StraysFound);
            }
            self.events.push_back(Event::Exited);
        }
        if let Some(process) = &mut self.process {
            self.events.extend(process.exchange());
        }
        self.events.push_back(Event::Timer);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.jobs.is_idle()
    }

    pub(super) fn take_may_have_free_memory(&mut self) -> bool {
        mem::take(&mut self.may_have_free_memory)
    }

    /// Gives up what other work may be waiting for. Call this once the state machine is done.
    pub(super) fn release(&mut self) {
        self.reservation = None;
        self.tracker = None;
    }

    /// Lets the last jobs end. An owner that was told to end does not wait for a commit that is stuck.
    pub(super) fn finish(self) {
        if !self.is_committing {
            self.jobs.wait_for_all();
        }
    }

    fn lock(&self) -> &OwnerLock {
        self.lock.as_ref().expect("only a hold and a commit take the lock")
    }
}
