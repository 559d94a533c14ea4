//! Finds the execution that a user has named.

use std::collections::HashSet;

use agentctl_guard::internal::later_turns;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, IdPrefix, Snapshot, Tombstone};

use crate::call::Call;
use crate::error::{Error, Result};
use crate::reference::RECENT_EXECUTIONS;
pub use crate::reference::Reference;

const MAX_CANDIDATES: usize = 5;

impl Reference {
    /// The one execution that it stands for.
    pub fn find(&self, snapshot: &Snapshot<'_>) -> Result<Execution> {
        let mut found = match self {
            Self::Prefix(prefix) => snapshot.find_by_prefix(prefix, MAX_CANDIDATES)?,
            Self::Name(name) => by_name(snapshot, name)?,
        };
        if found.len() > 1 {
            found.truncate(MAX_CANDIDATES);
            return Err(Error::Ambiguous { reference: self.clone(), candidates: found });
        }
        found.pop().ok_or_else(|| match self {
            Self::Prefix(prefix) => not_found(snapshot, prefix.clone()),
            Self::Name(name) => Error::NameNotFound(name.clone()),
        })
    }

    /// As [`Self::find`], but a whole ID is taken as it is, without reading the journal.
    pub fn id(&self, call: &Call) -> Result<ExecutionId> {
        match self {
            Self::Prefix(prefix) if prefix.range().start() == prefix.range().end() => {
                Ok(*prefix.range().start())
            }
            _ => call.read(|snapshot| Ok(self.find(snapshot)?.id)),
        }
    }
}

/// The IDs that `references` stand for, each once and in their order.
pub fn ids(call: &Call, references: &[Reference]) -> Result<Vec<ExecutionId>> {
    let mut ids = references.iter().map(|it| it.id(call)).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    ids.retain(|&id| seen.insert(id));
    Ok(ids)
}

pub fn by_id(snapshot: &Snapshot<'_>, id: ExecutionId) -> Result<Execution> {
    snapshot.find(id)?.ok_or_else(|| not_found(snapshot, id.into()))
}

/// As [`by_id`], but refuses an execution that has no outcome yet.
pub fn ended(snapshot: &Snapshot<'_>, id: ExecutionId) -> Result<Execution> {
    let execution = by_id(snapshot, id)?;
    let state = execution.state;
    if state.is_terminal() { Ok(execution) } else { Err(Error::NotEnded { id, state }) }
}

/// The newest turn in the session of `turn`.
pub fn latest_turn(snapshot: &Snapshot<'_>, turn: Execution) -> Result<Execution> {
    Ok(later_turns(snapshot, &turn)?.pop().unwrap_or(turn))
}

/// Those of the latest executions that `matches` accepts, newest first.
pub(crate) fn among_recent(
    snapshot: &Snapshot<'_>,
    matches: impl Fn(&Execution) -> bool,
) -> Result<Vec<Execution>> {
    let latest = snapshot.newest_first()?.take(RECENT_EXECUTIONS);
    Ok(latest.filter(|found| found.as_ref().map_or(true, &matches)).collect::<Result<_, _>>()?)
}

/// Newest first. A turn inherits its name, so a session counts once, as its newest match.
fn by_name(snapshot: &Snapshot<'_>, name: &str) -> Result<Vec<Execution>> {
    let is_named = |execution: &Execution| execution.name == name;
    let open = snapshot.open_executions(|_| true)?.into_iter().rev();
    let mut found: Vec<_> = open.filter(is_named).collect();
    if found.is_empty() {
        found = among_recent(snapshot, is_named)?;
    }
    let mut sessions = HashSet::new();
    found.retain(|turn| sessions.insert(turn.first_turn()));
    Ok(found)
}

fn not_found(snapshot: &Snapshot<'_>, prefix: IdPrefix) -> Error {
    let (id, last) = prefix.range().into_inner();
    match snapshot.get::<Tombstone>(&id.key()) {
        Err(damage) => damage.into(),
        Ok(Some(Tombstone { expired_at, .. })) if id == last => Error::Expired { id, expired_at },
        Ok(_) => Error::NotFound(prefix),
    }
}
