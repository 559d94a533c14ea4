use agentctl_guard::internal::{Budget, QueryError, Relative, Roots};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::now;

use super::{HistoryFilter, interrupted, trouble};
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::control::slots::Places;
use crate::documents::Overview;
use crate::documents::tree::{Node, TreeDocument};

pub fn tree(call: &Call, roots: Roots<'_>, budget: &Budget) -> Result<TreeDocument> {
    read(call, roots, &HistoryFilter::default(), budget)
}

/// The executions that are `chosen`, in the family of `within` or in any, each with what is above
/// and below it.
pub fn filtered_tree(
    call: &Call,
    within: Option<ExecutionId>,
    chosen: &HistoryFilter,
    budget: &Budget,
) -> Result<TreeDocument> {
    if let Some(id) = within {
        return read(call, Roots::At(id), chosen, budget);
    }
    if chosen.is_empty() {
        return tree(call, Roots::WithOpenWork, budget);
    }
    let ids = call.journal().read_complete(budget.deadline(), |snapshot| {
        let mut ids = Vec::new();
        for candidate in chosen.candidates(snapshot)? {
            budget.check_time()?;
            let candidate = candidate?;
            if chosen.matches_candidate(&candidate) {
                ids.push(candidate.id);
            }
        }
        Ok::<_, QueryError>(ids)
    })?;
    read(call, Roots::Above(&ids), chosen, budget)
}

fn read(
    call: &Call,
    roots: Roots<'_>,
    chosen: &HistoryFilter,
    budget: &Budget,
) -> Result<TreeDocument> {
    let as_of = now();
    let families = roots.read(call.journal(), as_of, budget)?;
    if let (Roots::At(id), []) = (roots, &families[..]) {
        return Err(Error::NotFound(id.into()));
    }
    let mut places = Places::new(call);
    let mut node = |relative: Relative| {
        let execution = &relative.entry.execution;
        let last_activity = call.journal().side_files().last_activity(execution);
        let mut overview = Overview::new(&relative.entry, relative.liveness)
            .observed(places.of(execution), last_activity);
        overview.recovered_by = trouble::recovered_by(call, execution);
        overview.outage = trouble::outage(call, execution);
        overview.interrupted = interrupted::described(call, execution, relative.liveness);
        let kept_aside = trouble::uncommitted_warnings(call, [execution]);
        let mut node = Node::new(overview, relative);
        node.warnings.extend(kept_aside);
        node
    };
    let families = families.into_iter().map(|family| prune(family, chosen));
    let families = families.filter(|family| !family.is_empty());
    let nodes = |family: Vec<Relative>| family.into_iter().map(&mut node).collect();
    let tree = TreeDocument::new(families.map(nodes).collect(), as_of);
    Ok(TreeDocument { is_filtered: !chosen.is_empty(), ..tree })
}

/// Keeps the chosen members of a family, which is in depth-first order, with their ancestors and
/// their descendants.
fn prune(family: Vec<Relative>, chosen: &HistoryFilter) -> Vec<Relative> {
    let mut kept = Vec::new();
    // The ancestors of the present member that are kept only if something under them is.
    let mut undecided: Vec<Relative> = Vec::new();
    let mut depth_of_chosen_ancestor = None;
    for member in family {
        undecided.retain(|above| above.depth < member.depth);
        depth_of_chosen_ancestor.take_if(|depth| *depth >= member.depth);
        if depth_of_chosen_ancestor.is_some() || chosen.matches(&member.entry) {
            depth_of_chosen_ancestor.get_or_insert(member.depth);
            kept.append(&mut undecided);
            kept.push(member);
        } else {
            undecided.push(member);
        }
    }
    kept
}
