//! A turn that runs inside the program that embeds the guard.

mod claim;
mod launch;
mod outcome;
mod turn;

pub use claim::{Claim, Held};
pub use launch::Launch;
pub use outcome::{Children, Ended, Outcome, Receipt};
pub use turn::{CALLER_VARIABLES, Turn, Uncommitted};
