//! What operations answer with, as plain data. `schemas/` is generated from these types.

mod action;
mod children;
mod execution;
mod inbox;
mod notification;
mod outcome;
mod overview;
mod plan;
mod problem;
mod shortfalls;
pub mod suggest;
pub mod tree;

pub use action::{Action, Awaited, WaitFlags};
pub use children::*;
pub use execution::*;
pub use inbox::*;
pub use notification::*;
pub use outcome::*;
pub use overview::*;
pub use plan::*;
pub use problem::*;
pub use shortfalls::*;

pub const SCHEMA_VERSION: u32 = 1;

/// A document as one line of JSON.
pub fn json_line(document: &impl serde::Serialize) -> Vec<u8> {
    // Serialising fails only for a map whose keys are not strings, and there is none.
    [serde_json::to_vec(document).unwrap_or_default(), b"\n".into()].concat()
}
