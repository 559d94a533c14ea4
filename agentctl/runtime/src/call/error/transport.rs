//! The ways in which `ssh` and `multica` fail.

use agentctl_journal::internal::HostName;

use crate::documents::Code;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SshFault {
    SshUnusable,
    OptionRefused,
    Unreachable,
    KeyRefused,
    HostKey,
    NoAgentctl,
    TooOld,
    OtherProtocol,
    Garbled,
    Dropped,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MulticaFault {
    Unusable,
    Unreachable,
    Unauthenticated,
    NotFound,
    Invalid,
    Garbled,
    Other,
}

impl SshFault {
    pub(crate) fn classify(self) -> (Code, &'static str) {
        use Code::{AuthenticationRequired, DependencyUnavailable, UnsupportedSchema};
        match self {
            Self::SshUnusable | Self::OptionRefused => (DependencyUnavailable, "ssh_unusable"),
            Self::Unreachable => (DependencyUnavailable, "remote_unreachable"),
            Self::KeyRefused => (AuthenticationRequired, "remote_key_refused"),
            Self::HostKey => (AuthenticationRequired, "remote_host_key_unverified"),
            Self::NoAgentctl => (DependencyUnavailable, "remote_agentctl_missing"),
            Self::TooOld => (UnsupportedSchema, "remote_too_old"),
            Self::OtherProtocol => (UnsupportedSchema, "remote_protocol_mismatch"),
            Self::Garbled => (DependencyUnavailable, "remote_answer_garbled"),
            Self::Dropped => (DependencyUnavailable, "remote_connection_lost"),
        }
    }

    pub(crate) fn is_transient(self) -> bool {
        matches!(self, Self::Unreachable | Self::Dropped)
    }

    pub(super) fn describe(self, host: &HostName, detail: &str) -> String {
        match self {
            Self::SshUnusable | Self::OptionRefused => {
                format!("ssh does not work for {host} ({detail}). Check it, and AGENTCTL_SSH")
            }
            Self::Unreachable => {
                format!("cannot reach {host} ({detail}). Check that `ssh {host}` works")
            }
            Self::KeyRefused => {
                format!("{host} refused the login ({detail}). Load a key that it accepts")
            }
            Self::HostKey => {
                format!("the host key of {host} is unknown or has changed. Check it with ssh")
            }
            Self::NoAgentctl => format!(
                "{host} cannot run agentctl ({detail}). Install it there, or set \
                 profiles.<name>.hosts.{host}.executable"
            ),
            Self::TooOld => {
                format!("the agentctl on {host} is too old ({detail}). Upgrade it there")
            }
            Self::OtherProtocol => {
                format!("the agentctl on {host} is another release ({detail}). Install this one")
            }
            Self::Garbled => {
                format!("the answer of {host} is garbled ({detail}). Check its login scripts")
            }
            Self::Dropped => format!("the connection to {host} was lost ({detail})"),
        }
    }
}

impl MulticaFault {
    /// The class, the diagnostic code and the next step.
    pub(crate) fn classify(self) -> (Code, &'static str, &'static str) {
        use Code::{AuthenticationRequired, DependencyUnavailable, NotFound, RemoteFailure, Usage};
        match self {
            Self::Unusable => {
                (DependencyUnavailable, "multica_unusable", "Check its version and its setup")
            }
            Self::Unreachable => (DependencyUnavailable, "multica_unreachable", "Check its server"),
            Self::Unauthenticated => {
                (AuthenticationRequired, "multica_unauthenticated", "Log in to Multica")
            }
            Self::NotFound => {
                (NotFound, "multica_not_found", "Check the assignee and the workspace")
            }
            Self::Invalid => (Usage, "multica_refused", "Check the assignee and the title"),
            Self::Garbled => (RemoteFailure, "multica_reply_garbled", "Check its version"),
            Self::Other => (DependencyUnavailable, "multica_failed", "Try again"),
        }
    }

    pub(crate) fn is_transient(self) -> bool {
        matches!(self, Self::Unreachable | Self::Other)
    }
}
