//! What the journal stores: one type for each kind of row, and the rules that each must obey.

mod evidence;
mod execution;
mod index;
mod lifecycle;
mod meta;
mod outcome;
mod packed;
mod phase;
mod recipe;
mod remote;
mod schedule;
mod shortfalls;
mod subscription;
mod tombstone;
mod workspace;

pub use evidence::*;
pub use execution::*;
pub use index::*;
pub use lifecycle::*;
pub use meta::*;
pub use outcome::*;
pub use packed::Packing;
pub use phase::*;
pub use recipe::*;
pub use remote::*;
pub use schedule::*;
pub use shortfalls::*;
pub use subscription::*;
pub use tombstone::*;
pub use workspace::*;

use crate::value::Table;

/// A row. A JSON row repeats the fields of its key, so one under the wrong key is detected.
pub trait Record: serde::Serialize + serde::de::DeserializeOwned {
    const TABLE: Table;
    /// `None` for a row that is stored as JSON.
    const PACKING: Option<Packing<Self>> = None;

    /// The only key under which this row may be stored.
    fn key(&self) -> Vec<u8>;

    /// Checks the rules that span fields. Runs before every write and after every read.
    fn validate(&self) -> Result<(), &'static str> {
        Ok(())
    }

    /// Whether a program that knows only format 1 can read this row. Such a program ignores an
    /// unknown member, but takes an unknown enum value for damage.
    fn fits_format_1(&self) -> bool {
        true
    }
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(otherwise)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
