//! Keeps job control from freezing a process while it holds the lock that every writer needs.

use std::{io, thread};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// Blocks the signals that stop a process, in this thread, until it is dropped.
pub(super) struct StopSignalsBlocked(Option<SigSet>);

impl StopSignalsBlocked {
    pub(super) fn new() -> Self {
        let stops = SigSet::from_iter([Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU]);
        Self(stops.thread_swap_mask(SigmaskHow::SIG_BLOCK).ok())
    }
}

impl Drop for StopSignalsBlocked {
    fn drop(&mut self) {
        if let Some(before) = self.0 {
            let _ = before.thread_set_mask();
        }
    }
}

/// Starts a thread that cannot receive a stop signal. One thread that can would let Ctrl-Z stop
/// the whole process in the middle of another thread's write.
pub fn spawn_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<thread::JoinHandle<T>> {
    let _inherited = StopSignalsBlocked::new();
    thread::Builder::new().spawn(work)
}
