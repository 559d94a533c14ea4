//! Reads the journal, probes locks, and fills in documents. Nothing here writes to the journal.

mod changes;
mod children;
mod execution;
mod inbox;
mod logs;
mod recent;
mod shortfalls;
mod trouble;
mod unnamed_sessions;

use agentctl_guard::internal::{Budget, Relative, Roots};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::now;

pub use self::changes::{Changes, changes};
pub use self::children::{advice_on_no_children, child_item, children, left_behind};
pub use self::execution::{compare_with_check, execution, finished, launched, status};
pub use self::inbox::inbox;
pub use self::logs::{copy_log, read_log};
pub use self::recent::{RecentQuery, recent};
pub use self::shortfalls::shortfall;
pub use self::trouble::uncommitted_warnings;
pub use self::unnamed_sessions::{left_by_ended_servers, session_of_server};
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::control::slots::Places;
use crate::documents::Overview;
use crate::documents::tree::{Node, TreeDocument};

pub fn tree(call: &Call, roots: Roots, budget: &Budget) -> Result<TreeDocument> {
    let as_of = now();
    let mut places = Places::new(call);
    let mut node = |relative: Relative| {
        let execution = &relative.entry.execution;
        let last_activity = call.journal().side_files().last_activity(execution);
        let mut overview = Overview::new(&relative.entry, relative.liveness)
            .observed(places.of(execution), last_activity);
        overview.recovered_by = trouble::recovered_by(call, execution);
        let kept_aside = uncommitted_warnings(call, [execution]);
        let mut node = Node::new(overview, relative);
        node.warnings.extend(kept_aside);
        node
    };
    let nodes = |family: Vec<Relative>| family.into_iter().map(&mut node).collect();
    match (roots.read(call.journal(), as_of, budget)?, roots) {
        (families, Roots::At(id)) if families.is_empty() => Err(Error::NotFound(id.into())),
        (families, _) => Ok(TreeDocument::new(families.into_iter().map(nodes).collect(), as_of)),
    }
}

/// The name of each execution, for a list that a person checks before acting on it.
pub fn names(call: &Call, ids: &[ExecutionId]) -> Result<Vec<String>> {
    call.read(|snapshot| {
        ids.iter()
            .map(|&id| Ok(snapshot.find(id)?.map(|work| work.name).unwrap_or_default()))
            .collect()
    })
}
