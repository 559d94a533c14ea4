//! Decides when the progress of a turn is written. Only one write is under way at a time, and
//! nothing but a retry waits for it, so a busy journal never delays a deadline.

use std::time::{Duration, Instant};

use agentctl_guard::internal::TurnProgress;

use super::clock::Chore;

/// Work that ends sooner is recorded as started and as ended in one transaction.
pub(super) const BATCH_WINDOW: Duration = Duration::from_millis(25);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Default)]
pub(super) struct Recorder {
    progress: TurnProgress,
    /// Whether `progress` has changed since a write last took it.
    has_news: bool,
    write: Chore,
}

impl Recorder {
    /// Begins a turn whose record says `recorded`. A write for the last turn may still be running.
    pub(super) fn begin_turn(&mut self, recorded: TurnProgress) {
        self.progress = recorded;
        self.has_news = false;
        self.write.unschedule();
    }

    pub(super) fn progress(&self) -> &TurnProgress {
        &self.progress
    }

    /// Changes the progress, and has it written shortly if that makes a difference.
    pub(super) fn update(&mut self, now: Instant, change: impl FnOnce(&mut TurnProgress)) {
        let before = self.progress.clone();
        change(&mut self.progress);
        if self.progress != before {
            self.schedule_write(now + BATCH_WINDOW);
        }
    }

    pub(super) fn schedule_write(&mut self, at: Instant) {
        self.has_news = true;
        self.write.schedule(at);
    }

    /// What to write, if it is time.
    pub(super) fn start_write(&mut self, now: Instant) -> Option<TurnProgress> {
        if !self.write.start_if_due(now) {
            return None;
        }
        self.has_news = false;
        Some(self.progress.clone())
    }

    /// Returns whether that write had the latest progress.
    pub(super) fn finish_write(&mut self, has_succeeded: bool, now: Instant) -> bool {
        let was_latest = !self.has_news;
        self.write.finish();
        if !has_succeeded {
            self.schedule_write(now + AFTER_FAILURE);
        }
        was_latest
    }

    pub(super) fn is_writing(&self) -> bool {
        self.write.is_running()
    }

    /// Whether the record should already have all of the progress.
    pub(super) fn is_up_to_date(&self) -> bool {
        !self.has_news && !self.is_writing()
    }

    pub(super) fn next_write(&self) -> Option<Instant> {
        self.write.next_start()
    }
}
