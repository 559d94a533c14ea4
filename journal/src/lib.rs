//! The journal behind agentctl: one file that many processes share, and that records every
//! execution, its outcome, and whether anybody collected it.
//!
//! A [`Journal`] only names a path: creating the value touches no file. A journal that does not
//! exist yet reads as empty, and a read never writes. Every row is sealed with a checksum and every
//! index has a sealed row count, so damage is reported as an [`Error`] rather than as missing rows.
//!
//! To record work in a journal, use the `agentctl-guard` crate.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[deny(missing_docs)]
mod error;
mod locks;
mod maintenance;
mod progress;
mod record;
mod retention;
mod side_files;
mod store;
mod value;

pub use error::{Damage, Error};
pub use record::State;
pub use store::Journal;
pub use value::{ExecutionId, IdError};

/// What `agentctl-guard` and the CLI build on. Not public API: it changes without notice.
#[doc(hidden)]
pub mod internal {
    pub use crate::locks::*;
    pub use crate::maintenance::*;
    pub use crate::progress::*;
    pub use crate::record::*;
    pub use crate::retention::*;
    pub use crate::side_files::*;
    pub use crate::store::*;
    pub use crate::value::*;
}
