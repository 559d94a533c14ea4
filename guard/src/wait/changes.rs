use agentctl_journal::Journal;
use agentctl_journal::internal::CommitMark;

/// Lets a process that wakes once a second skip reading a journal that has not changed.
#[derive(Debug, Default)]
pub struct ChangeDetector(Option<CommitMark>);

impl ChangeDetector {
    /// Whether anything may have been committed since the last call. If so, read the journal now.
    /// If not, the pages that earlier reads have cached are freed.
    pub fn has_changed(&mut self, journal: &Journal) -> bool {
        let before = std::mem::replace(&mut self.0, journal.commit_mark());
        let is_quiet = before.is_some() && before == self.0;
        if is_quiet {
            journal.close_reader();
        }
        !is_quiet
    }
}
