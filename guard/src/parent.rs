use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Digest, Execution, Scope, SessionIdentity, Snapshot};

use crate::error::Error;
use crate::responsibility::Collector;

/// Whoever launched some work, and so has to collect it.
///
/// Make one from an [`ExecutionId`], or with [`Parent::session`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Parent {
    /// A turn or a command that is recorded in the journal.
    Execution(ExecutionId),
    #[doc(hidden)]
    Session {
        identity: SessionIdentity,
        /// The execution whose ID the session has in its environment.
        within: Option<ExecutionId>,
        /// The running command inside which the session was started. It becomes the parent of what
        /// the session launches, so that its exit check and its cancel reach that work.
        host: Option<ExecutionId>,
    },
    /// One subagent of another parent. It answers only for what it has launched itself.
    #[doc(hidden)]
    Subagent(Box<Parent>, Digest),
    /// A caller that nothing identifies, such as a person at a shell.
    #[doc(hidden)]
    Unattributed,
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
        Ok(Self::Session { identity: SessionIdentity::new(provider, id), within: None, host: None })
    }

    /// Names this parent as the launcher in the record of new work.
    #[doc(hidden)]
    pub fn attribute(self, draft: Execution) -> Execution {
        match self {
            Self::Execution(id) => Execution { parent: Some(id), ..draft },
            Self::Session { identity, host, .. } => {
                Execution { caller: Some(identity), parent: host, ..draft }
            }
            Self::Subagent(main, subagent) => {
                Execution { subagent: Some(subagent), ..main.attribute(draft) }
            }
            Self::Unattributed => draft,
        }
    }

    /// Which work it has to collect. All the turns of a session share their children.
    pub(crate) fn collector(&self, snapshot: &Snapshot<'_>) -> Result<Collector, Error> {
        Ok(match self {
            Self::Execution(id) => {
                snapshot.find(*id)?.ok_or(Error::UnknownParent(*id))?.children_scope().into()
            }
            Self::Session { identity, within, .. } => {
                Collector { within: *within, ..identity.scope().into() }
            }
            Self::Subagent(main, subagent) => {
                Collector { subagent: Some(*subagent), ..main.collector(snapshot)? }
            }
            Self::Unattributed => Scope::Unattributed.into(),
        })
    }

    /// How a waiter's lock names it: the turn itself, not the first turn of its session.
    #[doc(hidden)]
    pub fn as_reader(&self) -> Scope {
        match self {
            Self::Execution(id) => Scope::Execution(*id),
            Self::Session { identity, .. } => identity.scope(),
            Self::Subagent(main, _) => main.as_reader(),
            Self::Unattributed => Scope::Unattributed,
        }
    }
}

impl From<ExecutionId> for Parent {
    fn from(id: ExecutionId) -> Self {
        Self::Execution(id)
    }
}
