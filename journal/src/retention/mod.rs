//! Removes history that nobody needs any more.
//!
//! Executions are removed by family: all those that launches and continuations connect. A family is
//! removed when each of its executions is terminal, acknowledged and old enough. A [`CleanupPlan`]
//! finds such families in one snapshot, and removes them in short transactions that each check
//! again. `Journal::retention_step` does the same for a few families at a time.

mod apply;
mod erase;
mod family;
mod plan;
mod step;

pub use apply::{EXECUTIONS_PER_TRANSACTION, Removed};
pub use erase::{KEYED_TOMBSTONE_LIFE, MAX_REMEMBERED_MEMBERS};
pub use family::Protection;
pub use plan::{CleanupPlan, Protected};
pub use step::{EXECUTIONS_PER_STEP, REST_BETWEEN_PASSES};
