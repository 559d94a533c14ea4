use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::flock::{self, TransientLock};
use crate::side_files::SideFiles;
use crate::value::{ExecutionId, Scope};

/// Short, because a waiter that cannot register still goes on waiting.
const LOCK_TIMEOUT: Duration = Duration::from_millis(50);

/// What a waiter will collect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Watch {
    /// This execution and no other.
    Exact(ExecutionId),
    /// This execution and its automatic successor.
    Follow(ExecutionId),
    /// Every open member of this scope, later ones included.
    Children(Scope),
}

/// A collector that is still waiting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Waiter {
    pub watch: Watch,
    /// The exact turn, or the session, that ran the command.
    pub started_by: Scope,
}

impl Waiter {
    /// All of the data is in the file's name, so a waiter is never seen half registered.
    fn file_name(&self, nonce: u64) -> String {
        let (kind, target) = match self.watch {
            Watch::Exact(id) => ("exact", Scope::Execution(id)),
            Watch::Follow(id) => ("follow", Scope::Execution(id)),
            Watch::Children(scope) => ("children", scope),
        };
        format!("{kind}.{target}.{}.{nonce:016x}", self.started_by)
    }

    fn from_file_name(name: &str) -> Option<Self> {
        let mut parts = name.split('.');
        let watch = match (parts.next()?, parts.next()?) {
            ("exact", id) => Watch::Exact(id.parse().ok()?),
            ("follow", id) => Watch::Follow(id.parse().ok()?),
            ("children", scope) => Watch::Children(scope.parse().ok()?),
            _ => return None,
        };
        Some(Self { watch, started_by: parts.next()?.parse().ok()? })
    }
}

/// Proves that a waiter exists, for as long as it is held.
#[derive(Debug)]
pub struct WaiterLock(TransientLock);

/// One more watch of a waiter that holds a [`WaiterLock`].
///
/// It is a hard link to the lock's file. A lock belongs to the file and not to its name, so any
/// number of watches are proved by one descriptor.
#[derive(Debug)]
pub struct WaiterLink(PathBuf);

impl Drop for WaiterLink {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// What becomes of a waiter's output once the turn that started it has ended. The mark is the
/// length of the waiter's file, which is otherwise empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeftBehind {
    /// The session is told when the waiter ends, but is not shown what it printed.
    InBackground = 1,
    /// Nobody hears of it.
    Abandoned = 2,
}

impl WaiterLock {
    /// Registers `waiter` too, for as long as both this lock and the link are held.
    pub fn link(&self, waiter: Waiter) -> io::Result<WaiterLink> {
        let path = self.0.path.with_file_name(waiter.file_name(getrandom::u64()?));
        fs::hard_link(&self.0.path, &path)?;
        Ok(WaiterLink(path))
    }

    pub fn was_left_behind(&self) -> bool {
        self.0.file.metadata().is_ok_and(|file| file.len() > 0)
    }
}

impl SideFiles {
    pub fn register_waiter(&self, waiter: Waiter) -> io::Result<WaiterLock> {
        let path = self.waiters().join(waiter.file_name(getrandom::u64()?));
        let file = flock::hold(&path, LOCK_TIMEOUT)?.ok_or(io::ErrorKind::TimedOut)?;
        Ok(WaiterLock(TransientLock { path, file }))
    }

    /// The waiters that are `wanted` and alive now. One that cannot be probed is left out, which
    /// can only make a child look less covered than it is.
    pub fn live_waiters(&self, wanted: impl Fn(&Waiter) -> bool) -> Vec<Waiter> {
        self.waiter_files()
            .filter(|(waiter, path)| wanted(waiter) && flock::is_held(path).unwrap_or(false))
            .filter(|(_, path)| {
                path.metadata().is_ok_and(|file| file.len() != LeftBehind::Abandoned as u64)
            })
            .map(|(waiter, _)| waiter)
            .collect()
    }

    /// Tells the live waiters that `reader` started that their turn has ended, unless their watch
    /// shows that they are `still_read`. Best effort.
    pub fn leave_waiters_behind(
        &self,
        reader: Scope,
        how: LeftBehind,
        still_read: impl Fn(Watch) -> bool,
    ) {
        for (waiter, path) in self.waiter_files().filter(|(waiter, _)| waiter.started_by == reader)
        {
            if flock::is_held(&path).unwrap_or(false) && !still_read(waiter.watch) {
                let _ = File::options()
                    .write(true)
                    .open(path)
                    .and_then(|file| file.set_len(how as u64));
            }
        }
    }

    /// Removes the files of waiters that were killed, and those of their loans.
    pub fn sweep_waiters(&self) {
        for path in self.waiter_files().map(|(_, path)| path).chain(self.loan_files()) {
            let _ = flock::remove_if_free(&path);
        }
    }

    fn waiter_files(&self) -> impl Iterator<Item = (Waiter, PathBuf)> {
        fs::read_dir(self.waiters()).into_iter().flatten().flatten().filter_map(|file| {
            Some((Waiter::from_file_name(file.file_name().to_str()?)?, file.path()))
        })
    }
}
