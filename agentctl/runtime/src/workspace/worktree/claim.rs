//! The right to move a worktree, which one process has at a time.

use std::fs;
use std::io;

use agentctl_journal::internal::create_private_dir;

use super::parking::unpark;
use super::site::Site;
use crate::call::error::{Error, Result};
use crate::workspace::dir_lock::DirLock;
use crate::workspace::git::Limit;

/// A holder looks for running work only after it has the claim, and a turn looks for a claim only
/// after it has been recorded. So at least one of the two sees the other.
pub(in crate::workspace) struct Claim<'a> {
    pub site: Site<'a>,
    _lock: Option<DirLock>,
}

impl<'a> Claim<'a> {
    /// Waits for the claim, and puts back a worktree that its last holder has left parked.
    pub fn take(site: Site<'a>, limit: Limit<'_>) -> Result<Self> {
        let failed = |error| Error::system("wait for another command on the same worktree", error);
        let marker = site.claim();
        let lock = loop {
            create_private_dir(&marker).map_err(failed)?;
            // A holder removes the marker before it lets go, so the lock may be on one that is gone.
            match DirLock::wait_for(&marker, limit) {
                Ok(Some(lock)) if !lock.is_at(&marker) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                taken => break taken.map_err(failed)?,
            }
        };
        let claim = Self { site, _lock: lock };
        unpark(site)
            .map_err(|error| Error::system("put the worktree back after a check", error))?;
        Ok(claim)
    }

    /// `None` if another process has it.
    pub fn try_take(site: Site<'a>) -> Option<Self> {
        Self::take(site, Limit::none()).ok()
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir(self.site.claim());
    }
}
