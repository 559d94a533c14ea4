//! What a wait does beside sleeping: it asks other hosts, and cleans up after lost owners.

use std::time::{Duration, Instant};

use agentctl_guard::Wait;
use agentctl_guard::internal::{Monitor, Settled, uncommitted};
use agentctl_journal::internal::{Execution, now};

use crate::call::Call;
use crate::call::environment::EXECUTION_VARIABLE;
use crate::call::error::{Error, JOURNAL_BUSY, Result};
use crate::control::{owner_note, slots};
use crate::remote::RemoteMonitor;
use crate::{platform, remote};

/// If the journal has refused an outcome for this long, a person has to act, so the collector
/// reports it.
const COMMIT_PATIENCE: Duration = Duration::from_secs(10);
/// The cause of the refusal may just have been fixed, so a call always waits for the owner's next
/// attempt to commit.
const ONE_MORE_ATTEMPT: Duration = Duration::from_secs(3);

pub(crate) struct CallMonitor<'a> {
    call: &'a Call,
    /// Whether somebody is waiting for the answer, and could act on an outcome that is stuck.
    pub(crate) reports_uncommitted: bool,
    /// Runs about once a second.
    pub(crate) each_poll: Option<&'a dyn Fn()>,
    /// For a wait that also watches something that does not wake it.
    pub(crate) longest_sleep: Duration,
    pub(crate) remote: RemoteMonitor,
}

/// A wait that obeys the call's deadline and interrupt, and the monitor to run it with.
pub(crate) fn begin_wait(call: &Call) -> (Wait, CallMonitor<'_>) {
    let left = call.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let mut wait = Wait::new(call.journal()).interrupted_by(&call.interrupt);
    // This need not be the caller: a session that runs inside a command waits in that command's slot.
    if let Some(id) = call.environment.variable(EXECUTION_VARIABLE).and_then(|id| id.parse().ok()) {
        wait = wait.within(id);
    }
    let remote = RemoteMonitor::new(call.interrupt.waker());
    let monitor = CallMonitor {
        call,
        reports_uncommitted: false,
        each_poll: None,
        longest_sleep: Duration::MAX,
        remote,
    };
    (wait.timeout(left.unwrap_or(Duration::MAX)), monitor)
}

impl Monitor for CallMonitor<'_> {
    type Error = Error;

    fn poll(&mut self, running: &[&Execution]) -> Result<Duration> {
        self.call.observer.iter().for_each(|observer| observer.waiting(running));
        self.each_poll.iter().for_each(|run| run());
        if self.reports_uncommitted && self.call.started.elapsed() >= ONE_MORE_ATTEMPT {
            let files = self.call.journal().side_files();
            // A journal that is only busy is not reported, because the writers ahead will finish.
            let stuck = running.iter().filter_map(|work| uncommitted(files, work)).find(|why| {
                why.diagnostic_code != JOURNAL_BUSY && now().since(why.ended_at) >= COMMIT_PATIENCE
            });
            stuck.map_or(Ok(()), |why| Err(Error::Uncommitted(Box::new(why))))?;
        }
        platform::release_memory();
        Ok(self.remote.advance(self.call, running)?.min(self.longest_sleep))
    }

    fn is_current(&self, execution: &Execution) -> bool {
        remote::is_current(self.call, execution)
    }

    fn settled(&mut self, settled: Settled) {
        owner_note::clean_up_after(self.call, &settled);
    }

    fn offered_slot(&mut self) {
        slots::wake_first_waiter(self.call);
    }
}
