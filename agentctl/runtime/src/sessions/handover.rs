//! Passes open work to the session that replaces another, and remembers it if that fails.
//!
//! A CLI says only once that a session was cleared or forked. If the journal is busy just then, a
//! side file names the heir. Until that heir has inherited, its own children are not all that it
//! answers for, so no check of them may pass as complete.

use std::fs;
use std::path::PathBuf;

use agentctl_guard::internal::{Bound, QueryError, inherit};
use agentctl_journal::internal::{Digest, SessionIdentity};

use crate::call::Call;
use crate::call::session_note::{self, SessionNote};

const EXTENSION: &str = "heir";

/// Gives `heir` the open work of each of `origins`. Whatever it does not get now, it is owed.
pub(super) fn hand_over(
    call: &Call,
    origins: &[Digest],
    heir: &SessionIdentity,
) -> Result<(), QueryError> {
    for (done, &origin) in origins.iter().enumerate() {
        if let Err(error) = inherit(call.journal(), origin, heir) {
            for &owing in &origins[done..] {
                // If this fails too, the error is still reported, and the inbox has the work.
                let _ = session_note::replace(&path(call, owing), heir);
            }
            return Err(error);
        }
        withdraw(call, origin);
    }
    Ok(())
}

/// From now on, `origin` owes its work to no other session.
pub(super) fn withdraw(call: &Call, origin: Digest) {
    let _ = fs::remove_file(path(call, origin));
}

/// Gives `heir` whatever it is still owed.
pub fn finish_handover(call: &Call, heir: &SessionIdentity) -> Result<(), QueryError> {
    hand_over(call, &owing(call, heir), heir)
}

/// Fails if `heir` is still owed work. It is for queries, which may not write.
pub fn check_handover(call: &Call, heir: &SessionIdentity) -> Result<(), QueryError> {
    if owing(call, heir).is_empty() { Ok(()) } else { Err(Bound::Handover.into()) }
}

fn owing(call: &Call, heir: &SessionIdentity) -> Vec<Digest> {
    let names_heir = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == EXTENSION)
            && session_note::read::<SessionIdentity>(path).as_ref() == Some(heir)
    };
    session_note::files(call)
        .filter(|(_, path)| names_heir(path))
        .map(|(origin, _)| origin)
        .collect()
}

fn path(call: &Call, origin: Digest) -> PathBuf {
    SessionNote::path(call, origin).with_extension(EXTENSION)
}
