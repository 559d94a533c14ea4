//! The owner's one loop. It sleeps in `poll`, and gives what has happened to each execution: the
//! one that was launched, and those that have been adopted since.

use std::time::Duration;

use agentctl_journal::ExecutionId;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::adoption::Orphanage;
use super::executor::{Executor, Owner};
use super::machine::{Event, Now, Signal, State};
use crate::platform;

/// Before a sleep of at least this long, the owner gives its free memory back.
const IDLE: Duration = Duration::from_millis(100);

/// One execution: its rules, and the resources that they act on.
struct Owned {
    state: State,
    executor: Executor,
}

pub(super) struct EventLoop {
    owner: &'static Owner,
    owned: Vec<Owned>,
    /// The executions that are done, and may still be tidying up.
    retired: Vec<Executor>,
    orphanage: Orphanage,
}

impl EventLoop {
    pub(super) fn new(owner: &'static Owner, state: State, executor: Executor) -> Self {
        let owned = vec![Owned { state, executor }];
        Self { owner, owned, retired: Vec::new(), orphanage: Orphanage::open() }
    }

    /// Runs the work, its automatic turn if it gets one, and whatever they leave running.
    pub(super) fn run(mut self) {
        loop {
            for Owned { state, executor } in &mut self.owned {
                executor.catch_up(state, &mut self.orphanage);
            }
            self.take_in_adopted();
            self.retire_the_done();
            if self.owned.is_empty() {
                break;
            }
            self.wait_for_events();
        }
        self.retired.into_iter().for_each(Executor::finish);
    }

    fn take_in_adopted(&mut self) {
        for adopted in self.orphanage.take_adopted() {
            let state = State::adopted(adopted.execution.clone(), Now::read());
            self.owned.push(Owned { state, executor: Executor::adopting(self.owner, adopted) });
            // Its processes may have ended while it was being recorded.
            self.owner.signals.wake();
        }
    }

    fn retire_the_done(&mut self) {
        for Owned { mut executor, .. } in self.owned.extract_if(.., |it| it.state.is_done()) {
            executor.release();
            self.retired.push(executor);
        }
        let is_owned = |id: ExecutionId| self.owned.iter().any(|it| it.state.work().id == id);
        self.orphanage.pipes.keep_for(is_owned);
    }

    fn wait_for_events(&mut self) {
        let timeout = self.owned.iter().filter_map(|it| it.executor.next_timer(&it.state)).min();
        if timeout.is_none_or(|timeout| timeout >= IDLE) {
            self.release_memory();
        }
        let was_woken = self.sleep(timeout);
        // The clock is read before anything is looked at. If this process is frozen in between, the
        // time that it missed must not count against work that ended meanwhile.
        let looked_at = Now::read();
        if was_woken {
            let signals: Vec<_> = self.owner.signals.take().collect();
            for Owned { state, executor } in &mut self.owned {
                signals.iter().for_each(|&signal| executor.tell(Event::Signal(signal)));
                executor.take_finished_jobs(state.work(), &mut self.orphanage);
            }
            self.take_in_adopted();
        }
        self.reap();
        // At a shutdown the work and its owner get TERM together. If this one's came after the sleep,
        // it must still be known before the work's exit, or that would pass for a failure of its own.
        if self.owner.signals.is_terminated() {
            let terminate = || Event::Signal(Signal::Terminate);
            self.owned.iter_mut().for_each(|it| it.executor.tell(terminate()));
        }
        // This comes after the reaping, so that a child which has ended gets all that it printed.
        self.orphanage.pipes.read(|reader, stream, chunk| {
            let reader = self.owned.iter_mut().find(|it| it.state.work().id == reader);
            if let Some(process) = reader.and_then(|it| it.executor.process()) {
                process.receive(stream, chunk);
            }
        });
        let running = self.owned.iter_mut().filter_map(|it| it.executor.running(it.state.work()));
        self.orphanage.set_running(running);
        for Owned { state, executor } in &mut self.owned {
            executor.observe(state.work(), &self.orphanage, looked_at);
        }
    }

    /// Returns whether a signal or a job has ended the sleep.
    fn sleep(&self, timeout: Option<Duration>) -> bool {
        let mut watched = vec![PollFd::new(self.owner.signals.descriptor(), PollFlags::POLLIN)];
        watched.extend(self.owned.iter().flat_map(|it| it.executor.descriptors()));
        watched.extend(self.orphanage.pipes.descriptors());
        // Rounded up, or the last millisecond would be spent spinning.
        let milliseconds = timeout.map(|timeout| timeout.as_micros().div_ceil(1000));
        let timeout = milliseconds.map(|it| PollTimeout::try_from(it).unwrap_or(PollTimeout::MAX));
        poll(&mut watched, timeout).is_err() || watched[0].any().unwrap_or(true)
    }

    fn reap(&mut self) {
        let own_child = self.owned.iter_mut().find_map(|it| it.executor.process()?.spawned_id());
        for (pid, exit) in self.orphanage.reap(own_child, &self.owner.signals) {
            for process in self.owned.iter_mut().filter_map(|it| it.executor.process()) {
                process.note_exit(pid, exit);
            }
        }
    }

    fn release_memory(&mut self) {
        if !self.owned.iter().all(|it| it.executor.is_idle()) {
            return;
        }
        let mut may_have_free_memory = false;
        for Owned { executor, .. } in &mut self.owned {
            may_have_free_memory |= executor.take_may_have_free_memory();
        }
        if may_have_free_memory {
            self.owner.call.journal().close_reader();
            platform::release_memory();
        }
    }
}
