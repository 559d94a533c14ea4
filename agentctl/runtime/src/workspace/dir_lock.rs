//! A kernel lock on a directory, which shows that a live process is using it.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use agentctl_journal::internal::create_private_dir;
use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};

use super::git::Limit;

const POLL: Duration = Duration::from_millis(2);

/// Dropping it, or the death of its process, frees the directory.
#[derive(Debug)]
pub(super) struct DirLock {
    held: Flock<File>,
}

impl DirLock {
    /// Makes the directory if it is missing, and locks it.
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        create_private_dir(path)?;
        Self::take(path, FlockArg::LockExclusive)
    }

    /// Fails with `WouldBlock` if somebody else has it.
    pub(super) fn try_take(path: &Path) -> io::Result<Self> {
        Self::take(path, FlockArg::LockExclusiveNonblock)
    }

    /// Waits for whoever has it. `None` on a file system that cannot lock a directory.
    pub(super) fn wait_for(path: &Path, limit: Limit<'_>) -> io::Result<Option<Self>> {
        loop {
            match Self::try_take(path) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(error),
                taken => return Ok(taken.ok()),
            }
            limit.check()?;
            thread::sleep(POLL);
        }
    }

    /// Whether `path` still names the directory that is locked.
    pub(super) fn is_at(&self, path: &Path) -> bool {
        let inode = |metadata: io::Result<std::fs::Metadata>| metadata.ok().map(|it| it.ino());
        inode(self.held.metadata()) == inode(path.metadata())
    }

    /// The probe takes a shared lock, so that two probes do not mistake each other for a holder.
    pub(super) fn is_held(path: &Path) -> bool {
        Self::take(path, FlockArg::LockSharedNonblock)
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn take(path: &Path, how: FlockArg) -> io::Result<Self> {
        loop {
            match Flock::lock(File::open(path)?, how) {
                Ok(held) => return Ok(Self { held }),
                Err((_, Errno::EINTR)) => {}
                Err((_, errno)) => return Err(errno.into()),
            }
        }
    }
}
