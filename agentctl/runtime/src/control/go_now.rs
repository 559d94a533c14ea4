//! Ends the wait for a retry or for a usage limit before its time.

use agentctl_guard::internal::request_go_now;
use agentctl_journal::ExecutionId;

use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::control::owner_note;
use crate::control::slots::{self, Pauses};

/// Makes those of `ids` go on that run on this host and wait for a retry or a usage limit, and
/// returns them. They still wait for a slot. The caller has checked that it may ask for this.
pub fn go_now(call: &Call, ids: &[ExecutionId]) -> Result<Vec<ExecutionId>> {
    let asked = request_go_now(call.journal(), ids)?;
    Pauses::of(call)
        .let_through(&asked)
        .map_err(|error| Error::system("let work through a pause", error))?;
    slots::wake_first_waiter(call);
    asked.iter().for_each(|&id| owner_note::wake(call, id));
    Ok(asked)
}
