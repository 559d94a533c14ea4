//! Storage. No redb type leaves this module.

mod backend;
mod codec;
mod free_pages;
mod handle;
mod migration;
mod open;
mod orders;
mod outbox;
mod queries;
mod rows;
mod signals;
mod snapshot;
mod spare;
mod strict_json;
mod sync;
mod transaction;
mod transitions;
mod unrecorded;
mod whole_file;
mod witness;
mod worktrees;

pub use codec::{MAX_RECORD_BYTES, decode, decode_json, encode, seal, unseal};
pub use handle::{CommitMark, Journal};
pub use orders::{KeptOrder, OrderClaim};
pub use outbox::Owed;
pub use queries::Entry;
pub use signals::spawn_thread;
pub use snapshot::{Keys, Snapshot};
pub use spare::{FailedCommit, SPARE_BYTES, TurnResult};
pub use transaction::Transaction;
pub use transitions::{Answer, Ending};
pub use worktrees::WorktreeTurns;
