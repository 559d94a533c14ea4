use std::fs::File;
use std::io;
use std::time::Duration;

use super::flock;
use crate::side_files::SideFiles;
use crate::value::ExecutionId;

/// A holder only reads and writes one short file.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

impl SideFiles {
    /// Locks [`Self::opened`], so that only one of two processes finds the session free.
    pub fn lock_opened(&self, first_turn: ExecutionId) -> io::Result<File> {
        flock::hold(&self.opened(first_turn), LOCK_TIMEOUT)?.ok_or(io::ErrorKind::TimedOut.into())
    }
}
