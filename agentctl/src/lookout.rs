//! Spares a process that wakes once a second from reading a journal that has not changed.

use agentctl_journal::Journal;
use agentctl_journal::internal::CommitMark;

use crate::platform;

#[derive(Debug, Default)]
pub struct Lookout {
    seen: Option<CommitMark>,
    is_resting: bool,
}

impl Lookout {
    /// For a process that is about to read the journal anyway.
    pub fn before_reading(journal: &Journal) -> Self {
        Self { seen: journal.commit_mark(), is_resting: false }
    }

    /// Whether anything may have been committed since the last call. If so, read the journal now.
    ///
    /// When the journal falls quiet, it gives back the memory that the reads took. To do that after
    /// every read would cost four times as much as the read.
    pub fn has_news(&mut self, journal: &Journal) -> bool {
        let mark = journal.commit_mark();
        let is_quiet = mark.is_some() && mark == self.seen;
        if is_quiet && !self.is_resting {
            journal.close_reader();
            platform::release_memory();
        }
        *self = Self { seen: mark, is_resting: is_quiet };
        !is_quiet
    }
}
