//! Gives each of redb's syncs the strength that it needs.
//!
//! On macOS a full sync empties the drive's whole cache, and takes many milliseconds. Most of redb's
//! syncs only keep earlier writes ahead of later ones, and a barrier does that. One in each commit
//! must do more: the commit has to be on the disk before redb shows it to other processes. The sync
//! that confirms a commit to its writer is not redb's, and is always a full one.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::witness::{FLAGS, PRIMARY_UNFLUSHED};

#[derive(Debug)]
pub(super) struct Syncer {
    file: Arc<File>,
    /// Whether a header has named a commit that waits for its sync, ours or a dead writer's.
    owes_full_sync: AtomicBool,
}

impl Syncer {
    pub(super) fn new(file: Arc<File>) -> Self {
        Self { file, owes_full_sync: AtomicBool::new(false) }
    }

    /// Call this with each header that is read or written.
    pub(super) fn see_header(&self, header: &[u8]) {
        if header[FLAGS] & PRIMARY_UNFLUSHED != 0 {
            self.owes_full_sync.store(true, Ordering::SeqCst);
        }
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        if self.owes_full_sync.swap(false, Ordering::SeqCst) {
            self.file.sync_data()
        } else {
            barrier(&self.file)
        }
    }
}

/// Keeps the writes that came before it ahead of those that come after.
#[cfg(target_os = "macos")]
fn barrier(file: &File) -> io::Result<()> {
    use nix::errno::Errno;
    use nix::fcntl::{FcntlArg, fcntl};

    match fcntl(file, FcntlArg::F_BARRIERFSYNC) {
        Ok(_) => Ok(()),
        // Not every file system has barriers.
        Err(Errno::ENOTSUP | Errno::ENOTTY | Errno::EINVAL | Errno::EINTR) => file.sync_data(),
        Err(error) => Err(error.into()),
    }
}

/// Linux has nothing weaker than a sync.
#[cfg(not(target_os = "macos"))]
fn barrier(file: &File) -> io::Result<()> {
    file.sync_data()
}
