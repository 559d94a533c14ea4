//! The work of MCP clients that name no session.
//!
//! The server's process stands in for the session of such a client. So when the client restarts its
//! server, it becomes another caller, and nothing proves that the earlier work is its own. That work
//! is therefore named to it, and left for it to choose.

use std::collections::HashSet;

use agentctl_journal::internal::{Execution, Name, Scope, SessionIdentity};

use crate::call::Call;
use crate::call::caller::Caller;
use crate::call::error::Result;
use crate::documents::{Action, Advice, Warning};
use crate::platform::{Description, ProcessIdentity};

const PROVIDER: &str = "mcp";
/// The inbox lists the rest.
const MAX_NAMED: usize = 5;

/// The provider and the ID of the session for which the MCP server with this process id stands.
pub fn session_of_server(pid: u32) -> (Name, String) {
    let id = serde_json::to_string(&ProcessIdentity::named(pid)).unwrap_or_default();
    (Name::builtin(PROVIDER), id)
}

/// For a caller that names no session: the open work of other such callers whose server has ended.
pub fn left_by_ended_servers(call: &Call, caller: &Caller) -> Result<Advice> {
    if call.client.is_none() || caller.scope() != scope_of_server(std::process::id()) {
        return Ok(Advice::default());
    }
    let mut left = call.read(|snapshot| {
        let is_of_another_session =
            |scope| matches!(scope, Scope::Session(_)) && scope != caller.scope();
        Ok(snapshot.open_executions(|row| is_of_another_session(row.scope))?)
    })?;
    left.retain(|work| work.caller.as_ref().is_some_and(|it| it.provider.as_str() == PROVIDER));
    if !left.is_empty() {
        let alive = scopes_of_live_servers();
        left.retain(|work| !alive.contains(&work.scope));
    }
    Ok(if left.is_empty() { Advice::default() } else { advice(call, left) })
}

fn scope_of_server(pid: u32) -> Scope {
    let (provider, id) = session_of_server(pid);
    SessionIdentity::new(provider, &id).scope()
}

fn scopes_of_live_servers() -> HashSet<Scope> {
    let mut processes = Description::of_all();
    processes.retain(|process| process.argv.iter().any(|word| word == "mcp"));
    processes.iter().map(|process| scope_of_server(process.pid)).collect()
}

/// `left` is oldest first.
fn advice(call: &Call, mut left: Vec<Execution>) -> Advice {
    // The newest work of this directory is the most likely to be the caller's.
    let here = call.environment.directory.join(".").canonicalize().unwrap_or_default();
    let is_here = |work: &Execution| {
        work.directory().is_some_and(|directory| std::path::Path::new(directory).starts_with(&here))
    };
    left.sort_by_key(is_here);
    let named = &left[left.len().saturating_sub(MAX_NAMED)..];
    let offer = |work: &Execution| {
        let place = work.directory().unwrap_or("an unknown directory");
        let label = format!("{} \"{:.60}\", in {place:.100}", work.state, work.name);
        call.suggest().collect(&label, work.id)
    };
    let mut next_actions: Vec<_> = named.iter().map(offer).collect();
    if left.len() > named.len() {
        next_actions.insert(0, call.suggest().offer("List the others", Action::Inbox));
    }
    let message = format!(
        "work that was launched through an earlier run of this server is still uncollected ({}). \
         Collect whichever of it you started",
        left.len()
    );
    Advice { warnings: vec![Warning::new("left_by_earlier_server", message)], next_actions }
}
