//! What to say about the children of a remote parent that have no record here.
//!
//! Those that its last turn forgot do have one, and need nothing special.

use agentctl_guard::internal::collect_args;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Snapshot};

use super::{accepting_host, ssh};
use crate::call::Call;
use crate::call::error::Result;
use crate::documents::{Advice, Effect, NextAction, Warning};

/// The command that collects a child which `parent`'s exit evidence names, wherever it is known.
pub fn collect_argv(
    call: &Call,
    snapshot: &Snapshot<'_>,
    parent: &Execution,
    child: ExecutionId,
) -> Result<Vec<String>> {
    Ok(match accepting_host(parent) {
        Some(host) if snapshot.find(child)?.is_none() => ssh::argv(call, host, collect_args(child)),
        _ => call.suggest().argv(collect_args(child)),
    })
}

/// Warns if a remote parent's host could not check its children, or if they are in the hands of
/// a successor that has not been seen to end.
pub fn unsettled_children(
    call: &Call,
    snapshot: &Snapshot<'_>,
    parent: &Execution,
) -> Result<Option<Advice>> {
    let alarm = parent.alarm();
    let (Some(far), Some(alarm)) = (accepting_host(parent), alarm) else { return Ok(None) };
    let id = parent.id;
    let host = &far.host;
    let count = alarm.outstanding;
    let (warning, action) = match alarm.continuation_id {
        Some(next) if snapshot.find(next)?.is_some_and(|turn| !turn.state.is_terminal()) => {
            let message = format!(
                "{id} ended without collecting {count} of its children on {host}, and its \
                 follow-up turn, {next}, is to collect them"
            );
            let warning = Warning::new("uncollected_children", message).detail("count", count);
            (warning, call.suggest().collect("Collect that turn", next))
        }
        _ if alarm.complete => return Ok(None),
        _ => {
            let why = alarm.diagnostic.as_deref().unwrap_or_default();
            let message = format!("{host} could not check the children of {id}: {why}");
            let argv =
                ssh::argv(call, far, ["children".into(), "--execution".into(), id.to_string()]);
            let action = NextAction::verbatim("List its children", Effect::ReadOnly, argv);
            (Warning::new("children_query_incomplete", message), action)
        }
    };
    let warnings = vec![warning.detail("execution_id", id).detail("host", host)];
    Ok(Some(Advice { warnings, next_actions: vec![action] }))
}
