//! The owner's one loop. It gives each event to the state machine, carries out the effects, and
//! sleeps in `poll` until there are more events.

#![expect(
    clippy::expect_used,
    reason = "an effect that comes out of order is a bug in the state machine, whatever the input"
)]

mod effects;

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use agentctl_guard::internal::{ChangeDetector, Interrupt, Successor};
use agentctl_harness::Probed;
use agentctl_journal::internal::{Execution, OwnerLock};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use self::effects::Finished;
use super::commit::PendingCommit;
use super::jobs::Jobs;
use super::machine::{Event, Now, State, step};
use super::output::Logs;
use super::parent_watch::ParentWatch;
use super::process::Process;
use super::signals::Signals;
use super::spawn::Input;
use crate::call::Call;
use crate::control::owner_note;
use crate::control::slots::Reservation;
use crate::platform;
use crate::workspace::ChangeTracker;

/// Before a sleep of at least this long, the owner gives its free memory back.
const IDLE: Duration = Duration::from_millis(100);

/// What lasts for the life of the process, and so can be shared with its jobs.
#[derive(Debug)]
pub(super) struct Owner {
    pub call: Call,
    pub signals: Signals,
    pub parent: ParentWatch,
}

/// The resources that effects act on. Every decision is the state machine's.
pub(super) struct EventLoop {
    owner: &'static Owner,
    events: VecDeque<Event>,
    jobs: Jobs<Finished>,
    /// Reaches the hold or the preparation that is running.
    job_interrupt: Interrupt,
    journal_changes: ChangeDetector,
    may_have_free_memory: bool,

    /// The present turn's lock, except while its hold or its commit has it.
    lock: Option<OwnerLock>,
    /// A claimed turn whose hold is about to begin.
    held: Option<Successor>,
    input: Input,
    /// The turn's logs, except while its process has them.
    logs: Option<Logs>,
    reservation: Option<Reservation<'static>>,
    /// An automatic turn keeps that of the turn before it, so that the launch's last outcome says
    /// what both have changed.
    tracker: Option<ChangeTracker>,
    probed: Vec<Probed>,
    process: Option<Process>,
    /// A commit that has failed and is to be tried again.
    commit: Option<Box<PendingCommit>>,
    /// Whether a commit has been begun, and has neither succeeded nor been given up.
    is_committing: bool,
}

impl EventLoop {
    pub(super) fn new(
        owner: &'static Owner,
        lock: OwnerLock,
        input: Input,
        reservation: Option<Reservation<'static>>,
    ) -> Self {
        Self {
            owner,
            events: VecDeque::new(),
            jobs: Jobs::new(&owner.signals),
            job_interrupt: Interrupt::default(),
            journal_changes: ChangeDetector::default(),
            may_have_free_memory: true,
            lock: Some(lock),
            held: None,
            input,
            logs: None,
            reservation,
            tracker: None,
            probed: Vec::new(),
            process: None,
            commit: None,
            is_committing: false,
        }
    }

    /// Runs `work`, and its automatic turn if it gets one.
    pub(super) fn run(mut self, work: Execution, first_event: Event) {
        let mut state = State::new(work);
        self.events.push_back(first_event);
        while !state.is_done() {
            match self.events.pop_front() {
                Some(event) => {
                    for effect in step(&mut state, event, Now::read()) {
                        self.carry_out(effect, state.work());
                    }
                }
                None => self.wait_for_events(&state),
            }
        }
        self.reservation = None;
        self.tracker = None;
        // An owner that was told to end does not wait for a commit that is stuck.
        if !self.is_committing {
            self.jobs.wait_for_all();
        }
    }

    fn wait_for_events(&mut self, state: &State) {
        let next_listing = self.process.as_ref().and_then(Process::next_listing);
        let next_listing = next_listing.map(|at| at.saturating_duration_since(Instant::now()));
        let timeout = state.next_timer(Now::read()).into_iter().chain(next_listing).min();
        if timeout.is_none_or(|timeout| timeout >= IDLE) {
            self.release_memory();
        }
        if self.sleep(timeout) {
            self.events.extend(self.owner.signals.take().map(Event::Signal));
            while let Some(finished) = self.jobs.take_finished() {
                self.take_back(finished, state.work());
            }
            self.notice_exit();
        }
        if let Some(process) = &mut self.process {
            self.events.extend(process.exchange());
        }
        self.events.push_back(Event::Timer);
    }

    /// Returns whether a signal or a job has ended the sleep.
    fn sleep(&self, timeout: Option<Duration>) -> bool {
        let mut watched = vec![PollFd::new(self.owner.signals.descriptor(), PollFlags::POLLIN)];
        watched.extend(self.process.iter().flat_map(Process::descriptors));
        // Rounded up, or the last millisecond would be spent spinning.
        let milliseconds = timeout.map(|timeout| timeout.as_micros().div_ceil(1000));
        let timeout = milliseconds.map(|it| PollTimeout::try_from(it).unwrap_or(PollTimeout::MAX));
        poll(&mut watched, timeout).is_err() || watched[0].any().unwrap_or(true)
    }

    fn release_memory(&mut self) {
        if self.jobs.is_idle() && mem::take(&mut self.may_have_free_memory) {
            self.owner.call.journal().close_reader();
            platform::release_memory();
        }
    }

    fn notice_exit(&mut self) {
        let Some(process) = &mut self.process else { return };
        if process.reap() {
            if process.sink.is_some() {
                owner_note::mark_exited(&self.owner.call, self.lock());
            }
            self.events.push_back(Event::Exited);
        }
    }

    fn lock(&self) -> &OwnerLock {
        self.lock.as_ref().expect("only a hold and a commit take the lock")
    }
}
