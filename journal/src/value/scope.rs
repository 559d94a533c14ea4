use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{Digest, ExecutionId, Expected, Name, string_schema};

/// Who launched an execution, and is therefore responsible for collecting it.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Display,
    SerializeDisplay,
    DeserializeFromStr,
)]
pub enum Scope {
    /// The caller is unknown. Such work is not in the `members` index; only the inbox tracks it.
    #[display("unattributed")]
    Unattributed,
    /// A managed parent and the turns that continue it, named by the first of them.
    Execution(ExecutionId),
    /// A session that a person started, named by its hash.
    Session(Digest),
}

impl Scope {
    // The first byte of a key. It fixes the length, so no scope's key is a prefix of another's.
    pub(crate) const UNATTRIBUTED: u8 = 0;
    pub(crate) const EXECUTION: u8 = 1;
    pub(crate) const SESSION: u8 = 2;

    pub fn key(&self) -> Vec<u8> {
        self.key_before(&[])
    }

    /// The key of this scope's row for `id`, in an index that is ordered by scope.
    pub fn key_with(&self, id: ExecutionId) -> Vec<u8> {
        self.key_before(&id.key())
    }

    fn key_before(&self, rest: &[u8]) -> Vec<u8> {
        match self {
            Self::Unattributed => [&[Self::UNATTRIBUTED], rest].concat(),
            Self::Execution(id) => [&[Self::EXECUTION], &id.key()[..], rest].concat(),
            Self::Session(digest) => [&[Self::SESSION], &digest.as_bytes()[..], rest].concat(),
        }
    }
}

impl FromStr for Scope {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        match text {
            "unattributed" => Ok(Self::Unattributed),
            _ if text.starts_with("sha256:") => text.parse().map(Self::Session),
            _ => text.parse().map(Self::Execution).map_err(|_| Expected("a scope")),
        }
    }
}

string_schema!(Scope, "^(unattributed|exec(-[a-z]+){6}|sha256:[0-9a-f]{64})$");

/// A native session, without the id that would let somebody resume it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SessionIdentity {
    pub provider: Name,
    /// The hash of the provider and the session's id.
    #[serde(rename = "native_session_id")]
    pub digest: Digest,
}

impl SessionIdentity {
    pub fn new(provider: Name, session: &str) -> Self {
        let fields = ["agentctl.identity.v1", "native_session", provider.as_str(), session];
        let digest = Digest::of_fields(fields.map(str::as_bytes));
        Self { provider, digest }
    }

    pub fn scope(&self) -> Scope {
        Scope::Session(self.digest)
    }
}
