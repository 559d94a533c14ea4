//! The ways in which a user names an execution. `lookup` finds it.

use std::str::FromStr;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{IdError, IdPrefix};

/// Nothing indexes names or labels, so a search of collected work stops after this many executions.
pub const RECENT_EXECUTIONS: usize = 1000;

/// What a user may write in place of an execution's ID.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reference {
    Prefix(IdPrefix),
    Name(String),
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(name) = text.strip_prefix("name:") {
            let is_empty = name.is_empty().then(|| "expected a name after `name:`".into());
            return is_empty.map_or_else(|| Ok(Self::Name(name.into())), Err);
        }
        let has_kind = text.trim().to_ascii_lowercase().starts_with("exec-");
        let prefix = if has_kind { text.parse() } else { format!("exec-{}", text.trim()).parse() };
        prefix.map(Self::Prefix).map_err(|error: IdError| match has_kind {
            true => error.to_string(),
            false => format!("expected the six words of an ID, or its first few. For a name, write name:{text:.40}"),
        })
    }
}

impl From<ExecutionId> for Reference {
    fn from(id: ExecutionId) -> Self {
        Self::Prefix(id.into())
    }
}
