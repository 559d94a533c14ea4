use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Scope, SessionIdentity, Snapshot};

use crate::error::Error;

/// Whoever launched some work, and so has to collect it.
///
/// Make one from an [`ExecutionId`], or with [`Parent::session`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Parent {
    /// A turn or a command that is recorded in the journal.
    Execution(ExecutionId),
    #[doc(hidden)]
    Session(SessionIdentity),
}

impl Parent {
    /// A session that a person started in an agent CLI. `provider` names the CLI, such as
    /// `claude`, and `id` is the CLI's own id for the session. Only a hash of `id` is stored.
    pub fn session(provider: &str, id: &str) -> Result<Self, Error> {
        let provider = (provider.parse())
            .map_err(|why| Error::Invalid(format!("the provider {provider:?}: {why}")))?;
        if id.is_empty() {
            return Err(Error::Invalid("the session's id is empty".into()));
        }
        Ok(Self::Session(SessionIdentity::new(provider, id)))
    }

    /// The scope of its children. All the turns of a session share one.
    pub(crate) fn scope(&self, snapshot: &Snapshot<'_>) -> Result<Scope, Error> {
        match self {
            Self::Session(identity) => Ok(identity.scope()),
            Self::Execution(id) => {
                Ok(snapshot.find(*id)?.ok_or(Error::UnknownParent(*id))?.children_scope())
            }
        }
    }

    /// How a waiter's lock names it: the turn itself, not the first turn of its session.
    pub(crate) fn as_reader(&self) -> Scope {
        match self {
            Self::Execution(id) => Scope::Execution(*id),
            Self::Session(identity) => identity.scope(),
        }
    }
}

impl From<ExecutionId> for Parent {
    fn from(id: ExecutionId) -> Self {
        Self::Execution(id)
    }
}
