use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::flock;
use crate::record::Liveness;
use crate::side_files::SideFiles;
use crate::value::ExecutionId;

/// Long enough to outlast any probe.
const LOCK_TIMEOUT: Duration = Duration::from_millis(250);

/// Held by an execution's owner from before its admission until after its terminal commit.
///
/// Dropping it leaves the file unlocked, just as the owner's death does.
#[derive(Debug)]
pub struct OwnerLock {
    id: ExecutionId,
    file: File,
    pub(crate) files: SideFiles,
    pub(crate) spare: Option<File>,
}

impl OwnerLock {
    pub fn id(&self) -> ExecutionId {
        self.id
    }

    /// Stores how to reach the owner or clean up after it. Only the lock shows that it is alive.
    pub fn write_note(&self, note: &[u8]) -> io::Result<()> {
        self.file.write_all_at(note, 0)?;
        self.file.set_len(note.len() as u64)
    }

    /// Whether somebody has deleted the lock file, rather than moved it.
    pub fn is_deleted(&self) -> bool {
        !flock::is_linked(&self.file)
    }

    /// Removes the file and the spare file, and unlocks. Call this once the execution is terminal,
    /// or if it was never admitted.
    pub fn release(self) {
        if self.spare.is_some() {
            self.files.remove_spare(self.id);
        }
        self.files.remove_control_texts(self.id);
        let _ = fs::remove_file(self.files.owner_lock(self.id));
    }
}

impl SideFiles {
    /// Becomes the owner of `id`. Returns `None` if it already has one.
    pub fn lock_owner(&self, id: ExecutionId) -> io::Result<Option<OwnerLock>> {
        let held = flock::hold(&self.owner_lock(id), LOCK_TIMEOUT)?;
        Ok(held.map(|file| OwnerLock { id, file, files: self.clone(), spare: None }))
    }

    /// Whether the owner of `id` is alive at this instant.
    ///
    /// `Exited` means a lost owner only if a snapshot taken afterwards shows the execution as
    /// nonterminal. A file that is missing or cannot be probed proves nothing.
    pub fn probe_owner(&self, id: ExecutionId) -> Liveness {
        match flock::is_held(&self.owner_lock(id)) {
            Ok(true) => Liveness::Alive,
            Ok(false) => Liveness::Exited,
            Err(_) => Liveness::Unknown,
        }
    }

    /// Blocks until the owner of `id` commits or dies.
    pub fn wait_for_owner(&self, id: ExecutionId) -> io::Result<()> {
        flock::wait_until_free(&self.owner_lock(id))
    }

    pub fn owner_note(&self, id: ExecutionId) -> io::Result<Vec<u8>> {
        fs::read(self.owner_lock(id))
    }

    /// Removes the spare, progress and text files, and a dead owner's lock file. Call this only if the
    /// execution is terminal or gone.
    pub fn sweep_owner(&self, id: ExecutionId) {
        self.remove_spare(id);
        self.remove_progress(id);
        self.remove_control_texts(id);
        let _ = flock::remove_if_free(&self.owner_lock(id));
    }
}
