use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::value::keywords;

keywords! {
    /// What a long operation is doing.
    Phase {
        CheckingPages = "checking pages",
        CheckingRows = "checking rows",
        Copying = "copying",
        Searching = "searching loose pages",
        Rebuilding = "rebuilding",
        Packing = "packing",
        Planning = "planning",
        Removing = "removing",
    }
}

/// The progress of a long operation. Another thread displays it, because the thread that holds the
/// journal's lock must not block on a terminal.
#[derive(Debug, Default)]
pub struct Progress {
    phase: Mutex<Option<(Phase, Option<u64>)>>,
    done: AtomicU64,
}

impl Progress {
    pub fn begin(&self, phase: Phase, total: Option<u64>) {
        *self.phase.lock().unwrap_or_else(PoisonError::into_inner) = Some((phase, total));
        self.set_done(0);
    }

    pub fn set_done(&self, done: u64) {
        self.done.store(done, Relaxed);
    }

    pub(super) fn tick(&self) {
        self.done.fetch_add(1, Relaxed);
    }

    /// The phase, how much of it is done, and its total if that is known.
    pub fn read(&self) -> Option<(Phase, u64, Option<u64>)> {
        let (phase, total) = (*self.phase.lock().unwrap_or_else(PoisonError::into_inner))?;
        Some((phase, self.done.load(Relaxed), total))
    }
}
