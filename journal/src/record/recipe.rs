//! The settings that are needed to run another turn of an agent's session.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Check, Usage};
use crate::value::{Name, NativeSessionId, SessionIdentity, keywords};

/// How a delegated turn was launched, frozen at admission. It holds no prompt and no secret.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    pub harness: Name,
    /// Absolute, so that a later turn runs the same program whatever its `PATH`. If nothing is
    /// there any more, the program is looked up again.
    pub executable: String,
    pub model: Option<String>,
    pub access: Option<Access>,
    /// Whether what `access` would refuse, and the agent's questions, wait for an answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ask: bool,
    /// The user's extra arguments for the harness.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    pub cwd: String,
    /// The arguments that the config declared for a new turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub launch_args: Vec<String>,
    /// The arguments that the config declared for a resumed turn.
    pub resume_args: Option<Vec<String>>,
    /// The variables that tell the harness where to keep its sessions, which every turn must get
    /// as the first did. `None` stands for one that was not set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub store_variables: BTreeMap<String, Option<String>>,
    pub check: Option<Check>,
}

/// Where an execution runs and, for an agent, what was chosen for it.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RunSettings {
    /// The absolute directory, on the host that runs it.
    pub cwd: Option<String>,
    /// Absent if the choice was left to the agent's CLI.
    pub model: Option<String>,
    /// Absent if the choice was left to the agent's CLI.
    pub access: Option<Access>,
    /// What `access` would refuse, and the agent's questions, wait for an answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ask: bool,
    /// The command that checks the work once its last turn has completed.
    pub verify: Option<String>,
    /// How many times the agent is resumed after a failed check.
    pub repairs: Option<u32>,
}

keywords! {
    /// What a delegated agent may do.
    Access {
        ReadOnly = "read_only",
        Coding = "coding",
        Full = "full",
    }
}

/// The native session in which a turn ran.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub provider: Name,
    pub id: NativeSessionId,
    /// The session's running totals, for harnesses that report nothing else: the next turn's
    /// usage is the difference.
    pub totals: Option<Usage>,
    /// Why the harness cannot resume it, if the turn showed that.
    pub unresumable: Option<String>,
}

impl Session {
    pub fn new(provider: Name, id: NativeSessionId) -> Self {
        Self { provider, id, totals: None, unresumable: None }
    }

    pub fn identity(&self) -> SessionIdentity {
        SessionIdentity::new(self.provider.clone(), self.id.as_str())
    }
}
