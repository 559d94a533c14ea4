//! Finds work that the journal has lost, because it was deleted or replaced by an older copy.
//!
//! Such a journal is sound, so nothing in it shows the loss. The side files do: a spare file gets
//! its name only after its record is committed, and is removed before that record is.

use std::fs;
use std::path::Path;
use std::time::Instant;

use super::{Journal, Snapshot};
use crate::Error;
use crate::record::Liveness;
use crate::side_files::SideFiles;
use crate::value::{ExecutionId, Table};

#[doc(hidden)]
impl Journal {
    /// As [`Self::read`], for a query whose answer could be taken for "nothing is outstanding". It
    /// fails with [`Error::Unrecorded`] if the journal has lost any work.
    pub fn read_complete<T, E: From<Error>>(
        &self,
        deadline: Instant,
        query: impl FnOnce(&Snapshot<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.read(deadline, self.if_complete(query))
    }

    /// `query`, made to fail if its snapshot has lost any work.
    pub(super) fn if_complete<T, E: From<Error>>(
        &self,
        query: impl FnOnce(&Snapshot<'_>) -> Result<T, E>,
    ) -> impl FnOnce(&Snapshot<'_>) -> Result<T, E> {
        // Listed first, so that the snapshot is later than the admission of each.
        let spares = self.side_files().spare_ids();
        move |snapshot| match snapshot.unrecorded(self.side_files(), spares) {
            lost if lost.is_empty() => query(snapshot),
            lost => Err(Error::Unrecorded(lost).into()),
        }
    }

    /// Fails if the journal cannot be read, or has lost any work.
    pub fn check_complete(&self, deadline: Instant) -> Result<(), Error> {
        self.read_complete(deadline, |_| Ok(()))
    }
}

impl Snapshot<'_> {
    /// Those of `spares` that have a lock file or a kept outcome, and no trace in the journal.
    /// A record that is damaged, or missing beside its events, is left for its own query to report.
    pub fn unrecorded(&self, files: &SideFiles, mut spares: Vec<ExecutionId>) -> Vec<ExecutionId> {
        let lacks = |table, key: &[u8]| matches!(self.body(table, key), Ok(None));
        spares.retain(|&id| {
            lacks(Table::Executions, &id.key())
                && lacks(Table::Events, &[&id.key()[..], &1u32.to_be_bytes()].concat())
                && lacks(Table::Tombstones, &id.key())
                && files.is_spare_needed(id)
        });
        spares
    }
}

impl SideFiles {
    /// The executions that have a spare file.
    pub fn spare_ids(&self) -> Vec<ExecutionId> {
        ids_in(&self.spares())
    }

    /// What shows that there should be a journal. Here any held lock does, because a journal is
    /// created before the first is taken.
    pub(super) fn signs_of_a_journal(&self) -> Vec<ExecutionId> {
        let mut ids = ids_in(&self.owners());
        ids.retain(|&id| self.probe_owner(id) == Liveness::Alive);
        ids.extend(self.spare_ids().into_iter().filter(|&id| self.is_spare_needed(id)));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Removes the spare files, and drafts of them, that dead owners left and `is_open` disowns.
    pub fn sweep_spares(&self, is_open: impl Fn(ExecutionId) -> bool) {
        for id in ids_in(&self.spares()).into_iter().chain(ids_in(&self.owners())) {
            if self.probe_owner(id) != Liveness::Alive && !is_open(id) {
                self.remove_control_texts(id);
                self.remove_spare(id);
            }
        }
    }

    /// A spare file with neither a lock file nor an outcome was left behind by a cleanup.
    fn is_spare_needed(&self, id: ExecutionId) -> bool {
        (self.owner_lock(id).exists() || !matches!(self.kept_outcome(id), Ok(None)))
            && self.spare(id).exists()
    }
}

fn ids_in(directory: &Path) -> Vec<ExecutionId> {
    let files = fs::read_dir(directory).into_iter().flatten().flatten();
    files.filter_map(|file| file.file_name().to_str()?.parse().ok()).collect()
}
