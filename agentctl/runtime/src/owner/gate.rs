//! The gate: the step between an execution's record and its process.

use agentctl_journal::internal::Execution;

use super::recorder::is_cancelled;
use super::signals::Signals;
use crate::call::Call;

/// Returns when the turn may run, or has been cancelled. In that case `signals` says so, and
/// nothing is spawned.
pub(super) fn wait(call: &Call, signals: &Signals, execution: &Execution) {
    // A cancel's signal cannot cross process namespaces, and may come late, so the record decides.
    // If it cannot be read, the turn runs, and the recorder notices the cancel later.
    if is_cancelled(call, execution.id).unwrap_or(false) {
        signals.cancel();
    }
}
