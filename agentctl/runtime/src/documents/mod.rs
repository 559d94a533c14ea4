//! What operations answer with, as plain data. `schemas/` is generated from these types.

mod children;
mod execution;
mod inbox;
mod notification;
mod outcome;
mod plan;
mod problem;
mod shortfalls;
pub mod tree;

pub use children::*;
pub use execution::*;
pub use inbox::*;
pub use notification::*;
pub use outcome::*;
pub use plan::*;
pub use problem::*;
pub use shortfalls::*;

pub const SCHEMA_VERSION: u32 = 1;
