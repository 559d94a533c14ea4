//! Brings this journal's forwarding records up to date with what their hosts have said.

use agentctl_guard::internal::{HostNews, is_confirmed_since, record_host_news};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Timestamp, now};

use super::protocol::Finding;
use crate::call::Call;
use crate::call::error::Result;
use crate::notify;

/// Whether the record was confirmed by its host during this call.
pub fn is_current(call: &Call, execution: &Execution) -> bool {
    is_confirmed_since(execution, start_of(call))
}

/// Stores findings in one transaction, and sends the notifications that they cause.
pub(super) fn store(call: &Call, findings: Vec<(ExecutionId, Finding)>) -> Result<()> {
    let news = findings.into_iter().map(|(id, finding)| match finding {
        Finding::Found(report) => (id, HostNews::Report(report)),
        Finding::Over(failure) => (id, HostNews::Over(failure)),
        Finding::Trouble(problem) => (id, HostNews::Problem(problem.message)),
    });
    for id in record_host_news(call.journal(), news, start_of(call))? {
        notify::dispatch_and_linger(call, id);
    }
    Ok(())
}

fn start_of(call: &Call) -> Timestamp {
    now().before(call.started.elapsed())
}
