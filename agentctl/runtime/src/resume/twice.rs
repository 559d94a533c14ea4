//! Warns of children that go on while the command that launched them starts from the beginning.
//!
//! They are not given up, because the command may only await them the second time.

use std::collections::HashSet;

use agentctl_guard::internal::{Limits, MAX_LISTED_CHILDREN, members};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Snapshot};

use crate::call::caller::is_plain_command;
use crate::call::error::Result;
use crate::documents::{HowResumed, ResumedWork, Warning};

/// One warning for each command among `resumed` that is run again and has such children.
pub(super) fn warnings(snapshot: &Snapshot<'_>, resumed: &[ResumedWork]) -> Result<Vec<Warning>> {
    let resumed_now = resumed.iter().map(|it| it.execution_id).collect();
    let mut warnings = Vec::new();
    for rerun in resumed.iter().filter(|it| it.how == HowResumed::Rerun) {
        // The host of remote work gives its own warning.
        let is_local_command = |work: &Execution| work.remote.is_none() && is_plain_command(work);
        let Some(command) = snapshot.find(rerun.execution_id)?.filter(is_local_command) else {
            continue;
        };
        let mut children = resumed_without_key(snapshot, &command, &resumed_now)?;
        if children.is_empty() {
            continue;
        }
        let message = format!(
            "{} runs again, and has resumed children without a request key ({} in all). They run \
             twice if it launches them again. Give each launch in the script a --request-key, or \
             cancel them",
            command.id,
            children.len()
        );
        children.truncate(MAX_LISTED_CHILDREN);
        let warning = Warning::new("children_may_run_twice", message);
        warnings.push(warning.detail("execution_id", command.id).detail("children", children));
    }
    Ok(warnings)
}

/// The launches of `command` that this call or an earlier one has resumed, and that no key finds.
fn resumed_without_key(
    snapshot: &Snapshot<'_>,
    command: &Execution,
    resumed_now: &HashSet<ExecutionId>,
) -> Result<Vec<ExecutionId>> {
    let mut found = Vec::new();
    for child in members(snapshot, command.children_scope(), &Limits::none().start())? {
        // Only the first turn of a launch has its key.
        let is_launch = child.resumes.is_none() && child.automatic_predecessor().is_none();
        if !is_launch || child.request_key.is_some() {
            continue;
        }
        let id = child.id;
        let turns = snapshot.with_follow_ups(child)?;
        let is_cancelled = turns.last().is_some_and(|it| it.cancel_requested_at.is_some());
        let goes_on = turns.iter().any(|it| resumed_now.contains(&it.id))
            || (turns.iter().any(|it| it.resumed_by.is_some()) && !is_cancelled);
        if goes_on {
            found.push(id);
        }
    }
    Ok(found)
}
