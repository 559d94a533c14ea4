//! The two clocks, and the timers that the state machine keeps on them.

use std::time::Instant;

use agentctl_journal::internal::{Timestamp, now};

#[derive(Debug, Clone, Copy)]
pub struct Now {
    /// For deadlines and waits, which must go on while the machine sleeps.
    pub wall: Timestamp,
    /// For graces and polls, which a jump of the time of day must not stretch or cut short.
    pub steady: Instant,
}

impl Now {
    pub fn read() -> Self {
        Self { wall: now(), steady: Instant::now() }
    }
}

/// Something that is done again and again, and never twice at once.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Chore {
    due: Option<Instant>,
    is_running: bool,
}

impl Chore {
    pub(super) fn due_at(at: Instant) -> Self {
        Self { due: Some(at), is_running: false }
    }

    /// Has it start at `at` or earlier. If it is running, it runs once more.
    pub(super) fn schedule(&mut self, at: Instant) {
        self.due = Some(self.due.map_or(at, |earlier| earlier.min(at)));
    }

    pub(super) fn unschedule(&mut self) {
        self.due = None;
    }

    /// Returns whether it is to start now. If so, it counts as running until [`Self::finish`].
    pub(super) fn start_if_due(&mut self, now: Instant) -> bool {
        let starts = self.next_start().is_some_and(|at| at <= now);
        if starts {
            *self = Self { due: None, is_running: true };
        }
        starts
    }

    pub(super) fn finish(&mut self) {
        self.is_running = false;
    }

    pub(super) fn is_running(&self) -> bool {
        self.is_running
    }

    pub(super) fn next_start(&self) -> Option<Instant> {
        if self.is_running { None } else { self.due }
    }
}
