//! Waits for results, and returns them with a [`Delivery`].
//!
//! Nothing is marked as collected until the front end has shown the results and passes the
//! delivery to [`acknowledge`]. If it drops the delivery instead, the work stays open.

mod any;
mod children;
mod dismiss;
pub mod late_reader;
pub mod output_reader;
mod selection;
mod until;

use agentctl_guard::{Delivery, Finished, Wait};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{AcknowledgementSource, Execution};

pub use self::any::{Candidates, any};
pub use self::children::{CollectedChildren, Patience, children};
pub use self::dismiss::{dismiss, ended, ended_unrecorded, record_ends, still_open};
pub use self::selection::Selection;
pub use self::until::{Sighting, until_line};
use crate::call::caller::Caller;
use crate::call::error::{Error, Result};
use crate::call::{Call, lookup};
use crate::control::owner_note;
use crate::control::wait_monitor::{CallMonitor, begin_wait};
use crate::documents::{ExecutionDocument, Warning};
use crate::{query, remote};

/// The result of one execution, and of the turn before it if that was followed.
#[derive(Debug)]
pub struct CollectedOne {
    pub document: ExecutionDocument,
    pub delivery: Delivery,
}

/// Waits for `id`, and with `follow` for its automatic successor too.
///
/// A turn that has a check is always followed, because its successor would have the verdict.
pub fn one(
    call: &Call,
    id: ExecutionId,
    follow: bool,
    ignore_attention: bool,
) -> Result<CollectedOne> {
    let (mut wait, mut monitor) = begin_collecting(call, ignore_attention)?;
    let has_check = |work: Execution| work.settings().verify.is_some();
    let follow = follow || wait.read(|snapshot| Ok(snapshot.find(id)?))?.is_some_and(has_check);
    match wait.follow(follow).collect_with(id, &mut monitor) {
        // The lookup can tell an expired execution from one that never was.
        Err(error @ Error::NotFound(_)) => {
            call.read(|snapshot| lookup::by_id(snapshot, id).and(Err(error)))
        }
        delivery => describe(call, delivery?),
    }
}

/// The result of an execution that has ended. A remote one is asked about once.
pub fn result(call: &Call, id: ExecutionId) -> Result<CollectedOne> {
    remote::refresh(call, id)?;
    // The owner may have saved an outcome that it could not commit. Committing it here makes it a
    // result.
    if call.journal().side_files().uncommitted(id).is_some() {
        owner_note::settle(call, &call.read(|snapshot| lookup::by_id(snapshot, id))?)?;
    }
    describe(call, stored(call, id, AcknowledgementSource::Result)?)
}

pub(crate) fn stored(
    call: &Call,
    id: ExecutionId,
    source: AcknowledgementSource,
) -> Result<Delivery> {
    let result =
        call.read(|snapshot| Ok(Finished::read(snapshot, lookup::ended(snapshot, id)?)?))?;
    Ok(Delivery::new(call.journal(), vec![result], source))
}

/// Marks the results as collected, here and then on the hosts that ran them. Returns a warning for
/// each host that could not be told.
pub fn acknowledge(call: &Call, delivery: Delivery) -> Result<Vec<Warning>> {
    let open: Vec<_> = delivery.open().map(|result| result.entry.execution.clone()).collect();
    let source = delivery.source();
    delivery.acknowledge()?;
    Ok(remote::acknowledge(call, source, &open))
}

fn begin_collecting(call: &Call, ignore_attention: bool) -> Result<(Wait, CallMonitor<'_>)> {
    let (mut wait, mut monitor) = begin_wait(call);
    monitor.reports_uncommitted = true;
    // A caller that cannot be identified may still collect.
    let caller = wait.read(|snapshot| Ok(Caller::identify(call, snapshot).ok()))?;
    if let Some(caller) = caller {
        wait = wait.on_behalf_of(caller.as_parent());
    }
    Ok((wait.ignore_attention(ignore_attention), monitor))
}

fn describe(call: &Call, delivery: Delivery) -> Result<CollectedOne> {
    let mut turns: Vec<_> = call.read(|snapshot| {
        delivery.results().iter().map(|result| query::finished(call, snapshot, result)).collect()
    })?;
    let last = turns.pop().ok_or(Error::NothingToAwait)?;
    Ok(CollectedOne { document: ExecutionDocument { followed: turns, ..last }, delivery })
}
