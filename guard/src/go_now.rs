//! Records a request that work stop waiting for the time of a retry or for a usage limit.

use agentctl_journal::internal::{Control, ControlKind, Execution, ExecutionId, WaitingFor, now};
use agentctl_journal::{Error, Journal};

/// Whether `work` waits for a time, which [`request_go_now`] cuts short.
pub fn waits_for_a_time(work: &Execution) -> bool {
    matches!(work.waiting_for(), Some(WaitingFor::Retry | WaitingFor::UsageLimit))
}

/// Gives the control to those of `ids` that run on this host and wait for a time, and returns them.
pub fn request_go_now(journal: &Journal, ids: &[ExecutionId]) -> Result<Vec<ExecutionId>, Error> {
    journal.write(|transaction| {
        let now = now();
        let mut asked = Vec::new();
        for &id in ids {
            let Some(mut work) = transaction.find(id)? else { continue };
            if work.remote.is_some() || !waits_for_a_time(&work) {
                continue;
            }
            transaction.require_current_format()?;
            // Only the latest is kept, so that repeating the request cannot fill the record.
            work.controls.retain(|control| control.kind != ControlKind::GoNow);
            work.add_control(Control::new(ControlKind::GoNow, now));
            transaction.update(&mut work, None, now)?;
            asked.push(id);
        }
        Ok(asked)
    })
}
