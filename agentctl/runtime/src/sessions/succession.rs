//! What a session that starts takes over from the sessions before it.

use agentctl_guard::Child;
use agentctl_guard::internal::{Bound, ChildQuery, QueryError};
use agentctl_journal::internal::{Digest, SessionIdentity, now};

use super::{Session, handover};
use crate::call::Call;
use crate::call::error::Result;
use crate::call::session_note::{self, SessionNote};

/// How a session came to start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Beginning {
    /// The person started or resumed it.
    Opened,
    /// It goes on from another session, with an empty context.
    Cleared,
    /// It goes on from a copy of another session.
    Forked,
}

impl Session {
    /// Records that the session is now the one that its process shows, and inherits the children
    /// of the one that it goes on from.
    pub fn begin(&self, call: &Call, beginning: Beginning) -> Result<()> {
        let mut others = SessionNote::all(call);
        others.retain(|note| note.session != self.identity);
        let named = if beginning == Beginning::Forked { self.named_origins() } else { Vec::new() };
        // Codex also forks a session for a side question, and then stays in the original.
        let takes_place =
            beginning != Beginning::Forked || !self.facts.is_some_and(|it| it.writes_rollout);
        let mut origins = Vec::new();
        for &origin in &named {
            // A fork in another terminal must not rob an original that is still open.
            let note = others.iter().find(|note| note.session.digest == origin);
            if note.is_none_or(|note| !self.is_open_elsewhere(note)) {
                origins.push(origin);
            }
        }
        others.retain(|note| takes_place && self.replaces(note));
        if beginning != Beginning::Opened {
            origins.extend(others.iter().map(|note| note.session.digest));
        }
        // A session that is resumed keeps the work that it still has.
        handover::withdraw(call, self.identity.digest);
        handover::hand_over(call, &origins, &self.identity)?;
        for note in &mut others {
            note.is_replaced = true;
            note.write(call);
        }
        self.note(call, true);
        session_note::sweep(call);
        Ok(())
    }

    /// The open children of sessions that ran in this directory and have ended, oldest first.
    /// A session that cannot be checked goes to `unchecked`, and does not hide the others.
    pub fn left_by_others(
        &self,
        call: &Call,
        beginning: Beginning,
        mut unchecked: impl FnMut(QueryError),
    ) -> Vec<Child> {
        // A clear shows that a session has just ended here, even if no process says which.
        let was_cleared = |note: &SessionNote| {
            beginning == Beginning::Cleared
                && note.processes.is_empty()
                && note.session.provider == self.identity.provider
        };
        let mut children = Vec::new();
        for note in SessionNote::all(call) {
            if note.session != self.identity
                && note.was_in(&self.directory)
                && (note.has_ended() || was_cleared(&note))
            {
                match ChildQuery::new(note.session.scope(), now()).read(call.journal()) {
                    Ok(open) => children.extend(open),
                    // Each of the others would wait for the same lock.
                    Err(error @ QueryError::Incomplete(Bound::Lock)) => {
                        unchecked(error);
                        break;
                    }
                    Err(error) => unchecked(error),
                }
            }
        }
        children.sort_by_key(|child| (child.execution.created_at, child.id()));
        children
    }

    /// The sessions from which the CLI may have forked this one.
    fn named_origins(&self) -> Vec<Digest> {
        // A new process may name the original only in its arguments, as in `--resume ID`.
        let argv = self.host.iter().flat_map(|host| &host.process).flat_map(|it| &it.argv);
        let ids = argv.filter_map(|word| word.rsplit('=').next());
        let ids = ids.chain(self.origin.as_ref().and_then(|origin| origin.forked_from()));
        ids.map(|id| SessionIdentity::new(self.identity.provider.clone(), id).digest).collect()
    }

    /// Whether `other` was open in the very terminal that now shows this session.
    fn replaces(&self, other: &SessionNote) -> bool {
        let is_same_terminal = self.host.as_ref().is_some_and(|host| {
            self.is_on_terminal() && host.clients.len() == 1 && host.clients == other.processes
        });
        is_same_terminal && !other.is_replaced && other.session.provider == self.identity.provider
    }

    fn is_open_elsewhere(&self, other: &SessionNote) -> bool {
        let ours = self.host.as_ref().map(|host| &host.clients[..]).unwrap_or_default();
        !other.is_replaced && other.processes.iter().any(|it| !ours.contains(it) && !it.has_ended())
    }
}
