use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::flock;
use crate::record::{QueuedNotification, Record};
use crate::side_files::SideFiles;

/// Long enough to outlast the brief lock that `sweep_senders` takes.
const LOCK_TIMEOUT: Duration = Duration::from_millis(5);

/// Held while a notification is being sent, so that nobody else sends it at the same time.
#[derive(Debug)]
pub struct SenderLock {
    path: PathBuf,
    _file: File,
}

impl Drop for SenderLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl SideFiles {
    fn senders(&self) -> PathBuf {
        self.root().join("senders")
    }

    /// `None` if another process is sending it.
    pub fn lock_sender(&self, of: &QueuedNotification) -> io::Result<Option<SenderLock>> {
        let path = self.senders().join(hex::encode(of.key()));
        Ok(flock::hold(&path, LOCK_TIMEOUT)?.map(|file| SenderLock { path, _file: file }))
    }

    /// Removes the files of senders that were killed.
    pub fn sweep_senders(&self) {
        for file in fs::read_dir(self.senders()).into_iter().flatten().flatten() {
            let _ = flock::remove_if_free(&file.path());
        }
    }
}
