//! Reads the journal, probes locks, and fills in documents. Nothing here writes to the journal.

mod changes;
mod children;
mod execution;
mod inbox;
mod interrupted;
mod logs;
mod recent;
mod shortfalls;
mod tree;
mod trouble;
mod unnamed_sessions;

use agentctl_journal::ExecutionId;

pub use self::changes::{Changes, changes};
pub use self::children::{advice_on_no_children, child_item, children, left_behind};
pub use self::execution::{compare_with_check, execution, finished, launched, status};
pub use self::inbox::inbox;
pub use self::interrupted::{Interrupted, interrupted, resume_paragraph};
pub use self::logs::{copy_log, read_log};
pub use self::recent::{HistoryFilter, recent};
pub use self::shortfalls::shortfall;
pub use self::tree::{filtered_tree, tree};
pub use self::trouble::uncommitted_warnings;
pub use self::unnamed_sessions::{left_by_ended_servers, session_of_server};
use crate::call::Call;
use crate::call::error::Result;

/// The name of each execution, for a list that a person checks before acting on it.
pub fn names(call: &Call, ids: &[ExecutionId]) -> Result<Vec<String>> {
    call.read(|snapshot| {
        ids.iter()
            .map(|&id| Ok(snapshot.find(id)?.map(|work| work.name).unwrap_or_default()))
            .collect()
    })
}
