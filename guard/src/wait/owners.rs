//! Wakes a wait at the moment when an owner releases its lock.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{SideFiles, spawn_thread};

use crate::interrupt::Waker;

/// Each watched lock costs a thread and a descriptor, and macOS gives a process 256 of those.
const MAX_WATCHED: usize = 32;

type Watched = BTreeMap<PathBuf, Vec<Waker>>;

/// A thread that is blocked on a lock cannot be stopped. All waits of this process therefore share
/// one thread for each lock, or a caller that polls with short timeouts would pile them up.
fn watched() -> MutexGuard<'static, Watched> {
    static WATCHED: Mutex<Watched> = Mutex::new(BTreeMap::new());
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns false if no thread is to be had for this lock. The wait must then poll.
pub fn wake_when_released(files: &SideFiles, id: ExecutionId, waker: Waker) -> bool {
    let path = files.owner_lock(id);
    let mut all = watched();
    if let Some(wakers) = all.get_mut(&path) {
        wakers.retain(Waker::is_needed);
        wakers.push(waker);
        return true;
    }
    let files = files.clone();
    let watch = move || {
        let _ = files.wait_for_owner(id);
        watched().remove(&files.owner_lock(id)).iter().flatten().for_each(Waker::wake);
    };
    let is_watched = all.len() < MAX_WATCHED && spawn_thread(watch).is_ok();
    if is_watched {
        all.insert(path, vec![waker]);
    }
    is_watched
}
