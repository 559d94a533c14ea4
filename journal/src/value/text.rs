use std::str::FromStr;

use derive_more::Display;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{Expected, string_schema};

/// Declares types of text that obey one rule, given as a test, a schema's pattern and a phrase.
macro_rules! checked_text {
    ($($(#[$doc:meta])* $type:ident),+; $is_valid:expr, $pattern:expr, $expected:expr) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Display, SerializeDisplay, DeserializeFromStr)]
        pub struct $type(String);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = Expected;

            fn from_str(text: &str) -> Result<Self, Expected> {
                $is_valid(text).then(|| Self(text.to_owned())).ok_or(Expected($expected))
            }
        }

        string_schema!($type, $pattern);
    )+};
}

checked_text!(
    /// A tag that the user put on an execution.
    Label,
    /// What an adapter, a harness or a session's provider is called.
    Name;
    is_identifier,
    "^[a-z][a-z0-9_.-]{0,127}$",
    "a lowercase letter, then up to 127 of a-z, 0-9, `_`, `.` and `-`"
);

checked_text!(
    /// Makes a launch safe to repeat: one key, one execution.
    RequestKey;
    is_one_short_line,
    "^.{1,512}$",
    "1 to 512 bytes without control characters"
);

checked_text!(
    /// A harness's own name for a session. It is kept for resuming, and shown only as a hash.
    NativeSessionId,
    /// Multica's name for an issue.
    IssueId,
    /// A Git branch, without `refs/heads/`.
    BranchName;
    is_operand,
    "^[^-].{0,511}$",
    "1 to 512 bytes without control characters or a leading `-`"
);

checked_text!(
    /// What `ssh` takes as its destination: an alias, `user@host` or an `ssh://` address.
    HostName;
    is_destination,
    r"^[A-Za-z0-9_.:@%+/\[\]-]{1,512}$",
    "a host such as build1 or me@build1.example.org, with no leading `-`, space or shell character"
);

checked_text!(
    /// Git's name for a commit or a tree.
    GitObjectId;
    is_git_hash,
    "^[0-9a-f]{40}([0-9a-f]{24})?$",
    "40 or 64 hexadecimal digits"
);

impl Name {
    /// A name that is written in the source.
    pub fn builtin(name: &'static str) -> Self {
        debug_assert!(is_identifier(name));
        Self(name.to_owned())
    }
}

fn is_git_hash(text: &str) -> bool {
    matches!(text.len(), 40 | 64)
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_identifier(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|first: char| first.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.' | b'-'))
}

fn is_one_short_line(text: &str) -> bool {
    (1..=512).contains(&text.len()) && !text.contains(char::is_control)
}

/// A value that goes onto a command line must not be mistaken for a flag.
fn is_operand(text: &str) -> bool {
    is_one_short_line(text) && !text.starts_with('-')
}

/// ssh pastes the user and the host into a `ProxyCommand`, which a shell reads.
fn is_destination(text: &str) -> bool {
    is_one_short_line(text)
        && text.split(['@', '/']).all(|part| !part.starts_with('-'))
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.:@%+/[]-".contains(&byte))
}
