//! Runs what may block, such as Git or a write to the journal, beside the owner's loop.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use super::signals::Signals;

/// Each job has a thread for as long as it runs, so an idle owner has none.
pub(super) struct Jobs<T> {
    signals: &'static Signals,
    sender: Sender<thread::Result<T>>,
    results: Receiver<thread::Result<T>>,
    running: usize,
}

impl<T: Send + 'static> Jobs<T> {
    pub(super) fn new(signals: &'static Signals) -> Self {
        let (sender, results) = mpsc::channel();
        Self { signals, sender, results, running: 0 }
    }

    /// If the system has no thread to give, the job runs here: a late outcome beats a lost one.
    pub(super) fn start(&mut self, job: impl FnOnce() -> T + Send + 'static) {
        let sender = self.sender.clone();
        let signals = self.signals;
        // A thread that fails to start drops its closure, so the job is shared with it.
        let job = Arc::new(Mutex::new(Some(job)));
        let run = move || {
            if let Some(job) = job.lock().ok().and_then(|mut job| job.take()) {
                let _ = sender.send(panic::catch_unwind(AssertUnwindSafe(job)));
                signals.wake();
            }
        };
        self.running += 1;
        if thread::Builder::new().spawn(run.clone()).is_err() {
            run();
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running == 0
    }

    /// The result of a job that has finished. If it panicked, so does this: the loop would
    /// otherwise wait for ever, and the owner would look alive.
    pub(super) fn take_finished(&mut self) -> Option<T> {
        let result = self.results.try_recv().ok()?;
        self.running -= 1;
        Some(result.unwrap_or_else(|cause| panic::resume_unwind(cause)))
    }

    pub(super) fn wait_for_all(self) {
        self.results.iter().take(self.running).for_each(drop);
    }
}
