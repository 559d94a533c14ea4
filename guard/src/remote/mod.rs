//! The transitions of work that one machine forwards to another.
//!
//! The sender keeps a forwarding record, and the host is the authority on its state. This module
//! contacts neither: the runtime does that, and brings back what it has learned.

mod fence;
mod mirror;
mod report;

use agentctl_journal::internal::{Handover, Place, Remote, now};
use agentctl_journal::{Error, ExecutionId, Journal};

pub use self::fence::{Fence, fence_launch};
pub use self::mirror::{HostNews, is_confirmed_since, record_host_news};
pub use self::report::{Bytes, End, ForgottenChild, Report, ResumedTurn};
use crate::admission::{Admission, Refusal, Request};

/// Makes the forwarding record of work that is about to be sent. It has no owner on this machine.
pub fn admit_forwarded(journal: &Journal, request: &Request) -> Result<Admission, Refusal> {
    journal.write(|transaction| request.admit(transaction, now()))
}

/// Records that the request is about to be sent again, to `place`.
///
/// This writes even if nothing else changes, because the wait for a lost request counts from the
/// record's `updated_at`.
pub fn record_resend(journal: &Journal, id: ExecutionId, place: Place) -> Result<(), Error> {
    journal.write(|transaction| {
        let Some(mut execution) = mirror::find_running(transaction, id)? else { return Ok(()) };
        execution.remote = Some(Box::new(Remote::new(place)));
        transaction.update(&mut execution, None, now())
    })
}

/// Records that the request certainly did not reach its host, and why.
pub fn record_undelivered(journal: &Journal, id: ExecutionId, cause: &str) -> Result<(), Error> {
    journal.write(|transaction| {
        let Some(execution) = mirror::find_running(transaction, id)? else { return Ok(()) };
        mirror::amend(transaction, execution, |remote| {
            remote.handover = Handover::Undelivered;
            mirror::note_problem(remote, cause);
        })
    })
}
