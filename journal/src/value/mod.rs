//! Small values that are valid by construction.

mod digest;
mod id;
mod scope;
mod table;
mod text;
mod time;
mod words;

pub use digest::Digest;
pub use id::{ControlId, EventId, ExecutionId, HostId, IdError, IdPrefix, SubscriptionId};
pub use scope::{Scope, SessionIdentity};
pub use table::Table;
pub use text::{
    BranchName, GitObjectId, HostName, IssueId, Label, Name, NativeSessionId, RequestKey,
};
pub use time::{Timestamp, now};

/// Text that is not the value it should be. The message says what was expected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct Expected(&'static str);

/// Declares an enum whose variants have one spelling, in storage, in output and in arguments.
macro_rules! keywords {
    ($(#[$meta:meta])* $type:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(derive_more::Display, serde::Serialize, serde::Deserialize)]
        #[display("{}", self.as_str())]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        $(#[$meta])*
        pub enum $type {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $type {
            #[doc(hidden)]
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("expected one of {}", [$($word),+].join(", "))),
                }
            }
        }
    };
}
pub(crate) use keywords;

/// Gives the schema of a type that is stored as the text of its `Display` and `FromStr`.
macro_rules! string_schema {
    ($type:ident, $pattern:expr) => {
        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "pattern": $pattern })
            }
        }
    };
}
use string_schema;
