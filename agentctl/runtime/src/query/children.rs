use std::time::Duration;

use agentctl_guard::Child;
use agentctl_guard::internal::{ChildQuery, Limits, MAX_LISTED_CHILDREN, QueryError, collect_args};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{ChildSummary, Execution, Standing, now};

use super::uncommitted_warnings;
use crate::call::Call;
use crate::call::caller::Caller;
use crate::call::error::Result;
use crate::documents::{
    Action, Advice, ChildItem, ChildrenDocument, Code, Coverage, GuardDocument, Problem,
    SCHEMA_VERSION, StateConsistency, WaiterEvidence, Warning,
};
use crate::{remote, sessions};

/// A warning suggests this many collect commands; `children` lists the rest.
const MAX_SUGGESTED_CHILDREN: usize = 5;
/// How long a collected child is named in an answer that would otherwise be empty.
const LATELY: Duration = Duration::from_secs(24 * 60 * 60);

/// The open children of `parent`. The list has the covered ones only with `all`, and is left out
/// with `summary`.
pub fn children(
    call: &Call,
    parent: &Caller,
    all: bool,
    summary: bool,
) -> Result<ChildrenDocument> {
    if let Some(session) = parent.session() {
        sessions::check_handover(call, session)?;
    }
    let children = agentctl_guard::children(call.journal(), parent.as_parent())?;
    let count = |standing| children.iter().filter(|child| child.standing == standing).count();
    let covered = count(Standing::Covered);
    let mut listed: Vec<_> =
        children.iter().filter(|child| all || child.is_outstanding()).collect();
    let room = if summary { 0 } else { MAX_LISTED_CHILDREN };
    let has_more = listed.len() > room;
    // Covered children must not crowd out an outstanding one.
    listed.sort_by_key(|child| !child.is_outstanding());
    listed.truncate(room);
    let services = children.iter().filter(|child| child.is_running_service());
    Ok(ChildrenDocument {
        schema_version: SCHEMA_VERSION,
        complete: true,
        coverage: Coverage::RetainedAttributedExecutionsOnly,
        state_consistency: StateConsistency::SnapshotWithRechecks,
        waiter_evidence: WaiterEvidence::LiveWaitersAndSubscriptions,
        parent_execution_id: parent.execution().map(|execution| execution.id),
        provider: parent.session().map(|session| session.provider.clone()),
        native_session_id: parent.session().map(|session| session.digest),
        count: children.len() - covered,
        terminal_uncollected: count(Standing::TerminalUncollected),
        running_without_known_waiter: count(Standing::RunningWithoutKnownWaiter),
        covered,
        has_more,
        executions: listed.iter().map(|child| child_item(call, child.summary())).collect(),
        resume: super::interrupted::resume_children(call, &children),
        services: services.take(room).map(|child| child_item(call, child.summary())).collect(),
        warnings: uncommitted_warnings(call, children.iter().map(|child| &child.execution)),
    })
}

/// For a wait that found no children: the reasons why that may not be all there is to say.
pub fn advice_on_no_children(call: &Call, parent: &Caller) -> Result<Advice> {
    let limits = Limits::patient_until(call.deadline);
    let query = ChildQuery { limits, ..ChildQuery::new(parent.collector(), now()) };
    let mut advice = lately_collected(call, &query)?;
    let open = query.read(call.journal())?;
    advice.warnings.extend(open.iter().filter_map(unchecked_service));
    Ok(advice)
}

/// A service counts as running until its host says otherwise, so a silent host can hide its end.
fn unchecked_service(child: &Child) -> Option<Warning> {
    let problem = child.execution.remote.as_ref()?.problem.as_ref()?;
    let message = format!("the service {} may have ended: {problem}", child.id());
    let warning = Warning::new("service_not_checked", message).detail("execution_id", child.id());
    child.is_running_service().then_some(warning)
}

/// What was lately collected from a caller, and how to read it again. A subagent that could not be
/// told from its parent may have taken it.
fn lately_collected(call: &Call, query: &ChildQuery) -> Result<Advice> {
    let ids = query.collected_since(call.journal(), query.now.before(LATELY))?;
    let mut latest = Vec::new();
    for &id in ids.iter().take(MAX_SUGGESTED_CHILDREN) {
        latest.extend(call.read(|snapshot| Ok(snapshot.find(id)?))?);
    }
    if latest.is_empty() {
        return Ok(Advice::default());
    }
    let names = latest.iter().map(|it| format!("{} ({}, \"{:.40}\")", it.id, it.state, it.name));
    let message = format!(
        "{} of your children were collected lately, perhaps by a subagent or another command. Read \
         again any that you have not seen: {}",
        ids.len(),
        names.collect::<Vec<_>>().join(", "),
    );
    let read = |child: &Execution| {
        let label = format!("Read {:.40} again", child.name);
        call.suggest().offer(&label, Action::AnswerAgain(child.id))
    };
    let mut next_actions: Vec<_> = latest.iter().map(read).collect();
    if ids.len() > latest.len() {
        next_actions.push(call.suggest().read("List the others", ["recent"]));
    }
    let warning = Warning::new("children_already_collected", message)
        .detail("count", ids.len())
        .detail("execution_ids", Vec::from_iter(latest.iter().map(|child| child.id)));
    Ok(Advice { warnings: vec![warning], next_actions })
}

pub fn child_item(call: &Call, child: ChildSummary) -> ChildItem {
    let collect_argv = call.suggest().argv(collect_args(child.id));
    ChildItem::new(child, collect_argv)
}

/// The children of `parent`'s session that are outstanding now.
fn outstanding_children(
    call: &Call,
    parent: &Execution,
    limits: Limits,
) -> Result<Vec<Child>, QueryError> {
    let mut children = ChildQuery { limits, ..ChildQuery::new(parent.children_scope(), now()) }
        .read(call.journal())?;
    children.retain(Child::is_outstanding);
    Ok(children)
}

/// Why `--require-collected` fails for `parent`, if it does. A check that does not finish fails
/// too, because success must mean that nothing is outstanding.
pub fn left_behind(call: &Call, parent: &Execution) -> Result<Option<Problem>> {
    let id = parent.id;
    let uncollected =
        |message| Problem::new(Code::AttentionRequired, "uncollected_children", message);
    if let Some(advice) =
        call.read(|snapshot| remote::unsettled_children(call, snapshot, parent))?
    {
        return Ok(advice
            .warnings
            .into_iter()
            .next()
            .map(|why| uncollected(why.message).about(id)));
    }
    let limits = Limits::patient_until(call.deadline);
    let problem = match outstanding_children(call, parent, limits).map(|children| children.len()) {
        Ok(0) => return Ok(None),
        Ok(count) => {
            uncollected(format!("{id} completed, but {count} of its children are uncollected"))
        }
        Err(error) => call.explain(&error.into()),
    };
    Ok(Some(problem.about(id).action(call.suggest().list_children(id))))
}

/// Warns of the children that `parent` had by its exit, for as long as any is outstanding.
pub(super) fn advice_on_children(call: &Call, parent: &Execution, guard: &GuardDocument) -> Advice {
    let id = parent.id;
    let mut next_actions = Vec::new();
    let warning = match outstanding_children(call, parent, Limits::default()) {
        Ok(mut children) => {
            children.retain(|child| child.execution.created_at <= guard.checked_at);
            let count = children.len();
            if count == 0 {
                return Advice::default();
            }
            if guard.held
                && let Some(turn) = guard.continuation_id
            {
                return advice_on_held_turn(call, id, turn, count);
            }
            let collect = |child: &Child| {
                call.suggest().collect(&format!("Collect {}", child.name()), child.id())
            };
            next_actions.extend(children.iter().take(MAX_SUGGESTED_CHILDREN).map(collect));
            let message = format!("{id} ended without collecting {count} of its children");
            Warning::new("uncollected_children", message).detail("count", count)
        }
        Err(error) => {
            let message = format!("the children of {id} could not be checked: {error}");
            Warning::new("children_query_incomplete", message)
        }
    };
    if matches!(next_actions.len(), 0 | MAX_SUGGESTED_CHILDREN) {
        next_actions.push(call.suggest().list_children(id));
    }
    Advice { warnings: vec![warning.detail("execution_id", id)], next_actions }
}

/// The children are not suggested, because whoever collected them would take them from that turn.
fn advice_on_held_turn(call: &Call, id: ExecutionId, turn: ExecutionId, count: usize) -> Advice {
    let message = format!(
        "{id} left {count} of its children to its follow-up turn, {turn}, which collects them once \
         they have ended and gives the final answer"
    );
    let warning = Warning::new("uncollected_children", message).detail("count", count);
    Advice {
        warnings: vec![warning.detail("execution_id", id).detail("continuation_id", turn)],
        next_actions: vec![call.suggest().collect("Wait for that turn", turn)],
    }
}
