//! Raises a journal of format 1 to the present format.
//!
//! Every row of format 1 is also a valid row of format 2, so the migration changes only the
//! `format` row. It is part of the first write's own transaction, which makes it atomic.
//!
//! An older agentctl cannot commit to a migrated journal. The migration is therefore postponed for
//! as long as one of its owners is alive. Meanwhile work can be cancelled and collected, because
//! that needs only rows of format 1, but nothing can be launched.

use std::time::Instant;

use super::{Journal, Keys, Snapshot, Transaction, unseal};
use crate::Error;
use crate::record::{FORMAT_VERSION, Format, Liveness, OpenWork};
use crate::side_files::SideFiles;
use crate::value::{ExecutionId, Table};

impl Journal {
    /// Fails if the file must not be opened for writing, which by itself changes some bytes.
    ///
    /// A journal that is due for migration is checked whole. If it is damaged, it stays exactly as
    /// the older agentctl left it.
    pub(super) fn check_before_writing(&self, deadline: Instant) -> Result<(), Error> {
        let is_due = self.read(deadline, |snapshot| {
            let is_older = snapshot.format_version() < FORMAT_VERSION;
            Ok::<_, Error>(is_older && snapshot.work_with_live_owner(self.side_files())?.is_empty())
        })?;
        if is_due {
            // The pages come first, because a damaged one could make a scan loop for ever.
            self.check_free_pages()?;
            self.read(self.busy_deadline(), |snapshot| snapshot.check_seals_and_counts())?;
        }
        Ok(())
    }
}

impl Snapshot<'_> {
    /// The ID and name of each execution that has not ended and whose owner is alive.
    fn work_with_live_owner(&self, files: &SideFiles) -> Result<Vec<(ExecutionId, String)>, Error> {
        let mut work = Vec::new();
        for OpenWork { execution_id: id, state, .. } in self.list_all()? {
            if state.is_terminal() || files.probe_owner(id) != Liveness::Alive {
                continue;
            }
            let execution = self.execution(id)?;
            // Remote work has no owner here. Its lock is held by whoever is contacting its host.
            if execution.remote.is_none() {
                work.push((id, execution.name));
            }
        }
        Ok(work)
    }

    fn check_seals_and_counts(&self) -> Result<(), Error> {
        for &table in Table::ALL {
            for row in self.scan_stored(table, &Keys::ALL) {
                let (key, stored) = row?;
                unseal(table, &key, &stored)?;
            }
        }
        self.check_counts()
    }
}

impl Transaction<'_> {
    /// Migrates the journal if it is older and nothing postpones that.
    pub(super) fn migrate(&mut self, files: &SideFiles) -> Result<(), Error> {
        if self.format_version() == FORMAT_VERSION {
            return Ok(());
        }
        // A launch is recorded only after the migration, so every owner here is an older one. No
        // more can appear: an owner takes its lock before it writes its record.
        self.older_owners = self.work_with_live_owner(files)?;
        if self.older_owners.is_empty() {
            self.put(&Format { version: FORMAT_VERSION })?;
            self.format.set(FORMAT_VERSION);
        }
        Ok(())
    }

    /// Fails while the migration is postponed.
    pub fn require_current_format(&self) -> Result<(), Error> {
        if self.older_owners.is_empty() {
            Ok(())
        } else {
            Err(Error::OlderOwners(self.older_owners.clone()))
        }
    }
}
