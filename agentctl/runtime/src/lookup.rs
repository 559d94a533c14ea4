//! Finds the execution that a user has named.

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, IdPrefix, Snapshot, Tombstone};

use crate::error::{Error, Result};

const MAX_CANDIDATES: usize = 5;

pub fn by_id(snapshot: &Snapshot<'_>, id: ExecutionId) -> Result<Execution> {
    snapshot.find(id)?.ok_or_else(|| not_found(snapshot, id.into()))
}

/// The one execution whose ID begins with `prefix`.
pub fn by_prefix(snapshot: &Snapshot<'_>, prefix: &IdPrefix) -> Result<Execution> {
    let mut found = snapshot.find_by_prefix(prefix, MAX_CANDIDATES)?;
    if found.len() > 1 {
        let candidates = found.iter().map(|execution| execution.id).collect();
        return Err(Error::Ambiguous { prefix: prefix.clone(), candidates });
    }
    found.pop().ok_or_else(|| not_found(snapshot, prefix.clone()))
}

/// As [`by_id`], but refuses an execution that has no outcome yet.
pub fn ended(snapshot: &Snapshot<'_>, id: ExecutionId) -> Result<Execution> {
    let execution = by_id(snapshot, id)?;
    let state = execution.state;
    if state.is_terminal() { Ok(execution) } else { Err(Error::NotEnded { id, state }) }
}

fn not_found(snapshot: &Snapshot<'_>, prefix: IdPrefix) -> Error {
    let (id, last) = prefix.range().into_inner();
    match snapshot.get::<Tombstone>(&id.key()) {
        Err(damage) => damage.into(),
        Ok(Some(Tombstone { expired_at, .. })) if id == last => Error::Expired { id, expired_at },
        Ok(_) => Error::NotFound(prefix),
    }
}
