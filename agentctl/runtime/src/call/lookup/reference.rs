//! The ways in which a user names an execution. `lookup` finds it.

use std::str::FromStr;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{IdError, IdPrefix};

/// What a user may write in place of an execution's ID.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reference {
    /// An ID, or `exec-` and its first words.
    Prefix(IdPrefix),
    /// The first words of an ID without `exec-`. They are ordinary words, so the user may have
    /// meant a name.
    Words {
        text: String,
        prefix: IdPrefix,
    },
    Name(String),
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(name) = text.strip_prefix("name:") {
            let is_empty = name.is_empty().then(|| "expected a name after `name:`".into());
            return is_empty.map_or_else(|| Ok(Self::Name(name.into())), Err);
        }
        let text = text.trim();
        if text.to_ascii_lowercase().starts_with("exec-") {
            return text.parse().map(Self::Prefix).map_err(|error: IdError| error.to_string());
        }
        match format!("exec-{text}").parse::<IdPrefix>() {
            Ok(prefix) if prefix.whole().is_some() => Ok(Self::Prefix(prefix)),
            Ok(prefix) => Ok(Self::Words { text: text.into(), prefix }),
            Err(_) => Err(format!(
                "expected the six words of an ID, or its first few. For a name, write name:{text:.40}"
            )),
        }
    }
}

impl From<ExecutionId> for Reference {
    fn from(id: ExecutionId) -> Self {
        Self::Prefix(id.into())
    }
}
