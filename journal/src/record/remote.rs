use serde::{Deserialize, Serialize};

use super::{Authority, Liveness, is_default};
use crate::value::{HostName, IssueId, Timestamp, keywords};

/// Marks a forwarding record: the work runs elsewhere, and has no owner here.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Remote {
    #[serde(flatten)]
    pub place: Place,
    pub handover: Handover,
    /// What the last contact showed.
    pub liveness: Liveness,
    /// When the far end last answered. Everything else about the work is this old.
    pub observed_at: Option<Timestamp>,
    /// Why the last contact failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// The Multica issue, once it is known to exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issue: Option<IssueId>,
    /// The cancel that was asked for takes its descendants too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancel_recursive: bool,
}

/// Where remote work runs, frozen at admission so that collecting it needs no config.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Display)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "transport", rename_all = "snake_case")]
pub enum Place {
    #[display("{}", _0.host)]
    Ssh(SshHost),
    #[display("{}", "Multica")]
    Multica(Fleet),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SshHost {
    pub host: HostName,
    /// Where agentctl is on that host, if not on its `PATH`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executable: Option<String>,
}

/// How to call the `multica` CLI. What is absent is left to its own settings.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Fleet {
    /// Absolute.
    pub executable: String,
    pub profile: Option<String>,
    pub workspace: Option<String>,
    pub server: Option<String>,
}

keywords! {
    /// How far the request to start the work is known to have got.
    Handover {
        /// It certainly started nothing.
        Undelivered = "undelivered",
        /// It may have started the work.
        Unconfirmed = "unconfirmed",
        Accepted = "accepted",
    }
}

impl Remote {
    /// For work whose request is about to be sent.
    pub fn new(place: Place) -> Self {
        Self {
            place,
            handover: Handover::Unconfirmed,
            liveness: Liveness::Unknown,
            observed_at: None,
            problem: None,
            issue: None,
            cancel_recursive: false,
        }
    }

    pub fn authority(&self) -> Authority {
        match self.place {
            Place::Ssh(_) => Authority::Native,
            Place::Multica(_) => Authority::Multica,
        }
    }
}

impl From<HostName> for Place {
    fn from(host: HostName) -> Self {
        Self::Ssh(SshHost { host, executable: None })
    }
}
