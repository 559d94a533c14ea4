//! Finds the execution that a user has named. `choice` says whose work that can be.

pub(crate) mod choice;
pub(crate) mod reference;

use std::collections::HashSet;

use agentctl_guard::internal::later_turns;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, IdPrefix, Snapshot, Tombstone};

use crate::call::Call;
use crate::call::caller::Caller;
use crate::call::error::{Error, Result};
use crate::call::lookup::choice::Choice;
pub use crate::call::lookup::reference::Reference;

const MAX_CANDIDATES: usize = 5;

impl Reference {
    /// The one execution that it stands for.
    pub fn find(&self, call: &Call, snapshot: &Snapshot<'_>) -> Result<Execution> {
        match self {
            Self::Prefix(prefix) => by_prefix(call, snapshot, prefix),
            Self::Words { text, prefix } => {
                self.refuse_if_also_a_name(call, snapshot, text, prefix)?;
                by_prefix(call, snapshot, prefix)
            }
            Self::Name(name) => self.by_name(call, snapshot, name),
        }
    }

    /// As [`Self::find`], but a whole ID is taken as it is, without reading the journal.
    pub fn id(&self, call: &Call) -> Result<ExecutionId> {
        if let Self::Prefix(prefix) = self
            && let Some(id) = prefix.whole()
        {
            return Ok(id);
        }
        call.read(|snapshot| Ok(self.find(call, snapshot)?.id))
    }

    /// The newest work with this name, unless older work with it is still open. A turn inherits
    /// its name, so the turns of a session count as one.
    fn by_name(&self, call: &Call, snapshot: &Snapshot<'_>, name: &str) -> Result<Execution> {
        let named = Choice::new(call, snapshot, |work| work.name == name)?;
        let newest = named.newest(snapshot)?;
        let newest = newest.ok_or_else(|| named.nothing(format!("named {name:?}")))?;
        let mut sessions = HashSet::from([newest.first_turn()]);
        let mut older = named.open(snapshot, |_| true)?;
        older.reverse();
        older.retain(|turn| sessions.insert(turn.first_turn()));
        if older.is_empty() {
            Ok(newest)
        } else {
            Err(self.ambiguous([vec![newest], older].concat()))
        }
    }

    /// Fails if `text`, read as the start of an ID, is also the name of other work. A user who left
    /// out `name:` must never get the wrong execution. Collected work that is older than the ID's
    /// matches is not searched, so that a short ID costs no more as the journal grows.
    fn refuse_if_also_a_name(
        &self,
        call: &Call,
        snapshot: &Snapshot<'_>,
        text: &str,
        prefix: &IdPrefix,
    ) -> Result<()> {
        let has_name = |work: &Execution| {
            work.name.eq_ignore_ascii_case(text) && !prefix.range().contains(&work.id)
        };
        let with_prefix = snapshot.find_by_prefix(prefix, MAX_CANDIDATES)?;
        let since = with_prefix.iter().map(|work| work.created_at).min();
        let choice = Choice::new(call, snapshot, has_name)?;
        let named = match choice.newest_since(snapshot, since)? {
            Some(named) => Some(named),
            None => choice.open(snapshot, |_| true)?.pop(),
        };
        let Some(named) = named else { return Ok(()) };
        if with_prefix.is_empty() {
            return Err(Error::NameAsId(named.name));
        }
        Err(self.ambiguous([vec![named], with_prefix].concat()))
    }

    fn ambiguous(&self, mut candidates: Vec<Execution>) -> Error {
        candidates.truncate(MAX_CANDIDATES);
        Error::Ambiguous { reference: self.clone(), candidates }
    }
}

/// The IDs that `references` stand for, each once and in their order.
pub fn ids(call: &Call, references: &[Reference]) -> Result<Vec<ExecutionId>> {
    let mut ids = references.iter().map(|it| it.id(call)).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    ids.retain(|&id| seen.insert(id));
    Ok(ids)
}

/// Whose children are meant: those of the execution that is `named`, or else the caller's.
pub fn parent(call: &Call, snapshot: &Snapshot<'_>, named: Option<&Reference>) -> Result<Caller> {
    let named = named.map(|reference| reference.find(call, snapshot)).transpose()?;
    Caller::named_or_calling(call, snapshot, named)
}

pub fn by_id(snapshot: &Snapshot<'_>, id: ExecutionId) -> Result<Execution> {
    if let Some(execution) = snapshot.find(id)? {
        return Ok(execution);
    }
    Err(match snapshot.get::<Tombstone>(&id.key())? {
        Some(Tombstone { expired_at, .. }) => Error::Expired { id, expired_at },
        None => Error::NotFound(id.into()),
    })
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

fn by_prefix(call: &Call, snapshot: &Snapshot<'_>, prefix: &IdPrefix) -> Result<Execution> {
    if let Some(id) = prefix.whole() {
        return by_id(snapshot, id);
    }
    let choice = Choice::new(call, snapshot, |work| prefix.range().contains(&work.id))?;
    let mut found = choice.among(snapshot, snapshot.find_by_prefix(prefix, usize::MAX)?)?;
    if found.len() > 1 {
        return Err(Reference::Prefix(prefix.clone()).ambiguous(found));
    }
    found.pop().ok_or_else(|| choice.nothing(format!("whose ID begins with {prefix}")))
}
