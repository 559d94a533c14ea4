//! Keeps a managed agent from giving a turn more access than it has itself.
//!
//! This stops a mistake, not an attack: an agent that may run commands can unset its variables.

use agentctl_journal::internal::{Access, Execution, Snapshot};

use crate::call::Call;
use crate::caller::managed;
use crate::error::{Error, Result};

/// `unstated` is the level assumed of an agent that was launched without `--access`.
pub(crate) fn check(call: &Call, wanted: Access, unstated: Access) -> Result<()> {
    let agent = call.read(|snapshot| calling_agent(call, snapshot))?;
    let own = agent.and_then(|agent| Some((agent.id, agent.recipe?.access.unwrap_or(unstated))));
    match own {
        Some((caller, own)) if wanted > own => Err(Error::AccessExceeded { caller, own, wanted }),
        _ => Ok(()),
    }
}

/// The delegated turn from which this call comes, directly or through commands that it launched.
fn calling_agent(call: &Call, snapshot: &Snapshot<'_>) -> Result<Option<Execution>> {
    let mut caller = managed(&call.environment, snapshot)?;
    for _ in 0..caller.as_ref().map_or(0, |it| it.depth) {
        let Some(command) = caller.take_if(|it| it.recipe.is_none()) else { break };
        caller = command.parent.map(|parent| snapshot.find(parent)).transpose()?.flatten();
    }
    Ok(caller)
}
