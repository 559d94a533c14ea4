//! What a wait does beside sleeping: it asks other hosts, and cleans up after lost owners.

use std::time::{Duration, Instant};

use agentctl_guard::Wait;
use agentctl_guard::internal::{LostOwner, Monitor};
use agentctl_journal::internal::Execution;

use crate::call::Call;
use crate::error::{Error, Result};
use crate::remote::{self, RemoteMonitor};
use crate::{owner_note, platform};

#[derive(Debug)]
pub(crate) struct CallMonitor<'a> {
    call: &'a Call,
    pub(crate) remote: RemoteMonitor,
}

/// A wait that obeys the call's deadline and interrupt, and the monitor to run it with.
pub(crate) fn begin_wait(call: &Call) -> (Wait, CallMonitor<'_>) {
    let left = call.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let wait = Wait::new(call.journal()).interrupted_by(&call.interrupt);
    let monitor = CallMonitor { call, remote: RemoteMonitor::new(call.interrupt.waker()) };
    (wait.timeout(left.unwrap_or(Duration::MAX)), monitor)
}

impl Monitor for CallMonitor<'_> {
    type Error = Error;

    fn poll(&mut self, running: &[&Execution]) -> Result<Duration> {
        self.call.observer.iter().for_each(|observer| observer.waiting(running));
        platform::release_memory();
        self.remote.advance(self.call, running)
    }

    fn is_current(&self, execution: &Execution) -> bool {
        remote::is_current(self.call, execution)
    }

    fn settled(&mut self, lost: LostOwner) {
        owner_note::clean_up_after(self.call, &lost);
    }
}
