//! Notices agents that could overwrite each other's edits.

use std::path::Path;

use agentctl_guard::internal::{ancestors, checkout_of, liveness};
use agentctl_journal::internal::{Access, Execution, Liveness, Snapshot};

use crate::call::Call;
use crate::call::caller::is_plain_command;
use crate::documents::Warning;

const MAX_NAMED: usize = 3;

pub(super) fn may_write(work: &Execution) -> bool {
    !is_plain_command(work)
        && work.remote.is_none()
        && work.settings().access != Some(Access::ReadOnly)
}

/// A warning if `new` will write in the same checkout as another live agent. Its ancestors do not
/// count, because they know of it.
pub(crate) fn shared_with_others(call: &Call, new: &Execution) -> Option<Warning> {
    let own = checkout(new)?;
    if !may_write(new) {
        return None;
    }
    let find = |snapshot: &Snapshot<'_>| {
        let above: Vec<_> = ancestors(snapshot, new)?.iter().map(Execution::first_turn).collect();
        let mut live = snapshot.open_executions(|row| !row.state.is_terminal())?;
        live.retain(|work| {
            may_write(work)
                && !above.contains(&work.first_turn())
                && checkout(work) == Some(own)
                && liveness(call.journal().side_files(), work) == Liveness::Alive
        });
        Ok(live)
    };
    // Damage to some other record is no reason to refuse a launch.
    let others: Vec<_> = call.read(find).unwrap_or_default().iter().map(|work| work.id).collect();
    let named: Vec<_> = others.iter().take(MAX_NAMED).map(ToString::to_string).collect();
    let more = if others.len() > MAX_NAMED { " and more" } else { "" };
    let message = format!(
        "{}{more} may also write in {}. Give each agent a worktree",
        named.join(", "),
        own.display()
    );
    (!others.is_empty())
        .then(|| Warning::new("shared_workspace", message).detail("execution_ids", named))
}

/// A worktree counts even before it is made.
fn checkout(work: &Execution) -> Option<&Path> {
    match &work.workspace {
        Some(workspace) => Some(workspace.path.as_ref()),
        None => checkout_of(work.directory()?.as_ref()),
    }
}
