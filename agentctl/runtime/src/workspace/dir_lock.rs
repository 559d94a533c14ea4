//! A kernel lock on a directory, which shows that a live process is using it.

use std::fs::File;
use std::io;
use std::path::Path;

use agentctl_journal::internal::create_private_dir;
use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};

/// Dropping it, or the death of its process, frees the directory.
#[derive(Debug)]
pub(super) struct DirLock {
    _held: Flock<File>,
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

    /// The probe takes a shared lock, so that two probes do not mistake each other for a holder.
    pub(super) fn is_held(path: &Path) -> bool {
        Self::take(path, FlockArg::LockSharedNonblock)
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn take(path: &Path, how: FlockArg) -> io::Result<Self> {
        loop {
            match Flock::lock(File::open(path)?, how) {
                Ok(held) => return Ok(Self { _held: held }),
                Err((_, Errno::EINTR)) => {}
                Err((_, errno)) => return Err(errno.into()),
            }
        }
    }
}
