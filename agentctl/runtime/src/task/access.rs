//! Keeps a caller from giving work more access than it has itself.
//!
//! For a managed agent this stops a mistake, not an attack: an agent that may run commands can unset
//! its variables. A sandboxed client cannot change the policy that comes with its calls.

use std::path::PathBuf;

use agentctl_guard::internal::{Collector, ancestors, git_directory};
use agentctl_harness::AgentCli;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Access, Execution, Recipe, Scope, Snapshot};

use crate::call::Call;
use crate::call::caller::{Caller, managed};
use crate::call::confinement::Confinement;
use crate::call::error::{Error, NotAnswered, Result};
use crate::call::sandbox::Sandbox;
use crate::task::handoff::{CommandLine, Order};

/// `unstated` is the level assumed of an agent that was launched without `--access`.
pub(crate) fn check(call: &Call, wanted: Access, unstated: Access) -> Result<()> {
    let agent = call.read(|snapshot| calling_agent(call, snapshot))?;
    let own = agent.and_then(|agent| Some((agent.id, agent.recipe?.access.unwrap_or(unstated))));
    match own {
        Some((caller, own)) if wanted > own => Err(Error::AccessExceeded { caller, own, wanted }),
        _ => Ok(()),
    }
}

/// Most CLIs make an agent read-only by taking its shell away, and leave it the MCP tools. Those must
/// not give it back a way to run commands.
pub(crate) fn check_unconfined_tool(call: &Call) -> Result<()> {
    let is_unconfined_tool = call.client.is_some() && call.confinement().is_none();
    if is_unconfined_tool { check(call, Access::Coding, Access::Full) } else { Ok(()) }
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

/// Keeps a resolved order within the sandbox of its caller, if there is one.
///
/// A command runs under the policy itself. An agent cannot, because it needs the network and its
/// home, so it is held to the same level and the same project.
pub(crate) fn confine(call: &Call, order: &mut Order, turn: &Execution) -> Result<()> {
    if let (Some(bubblewrap), Some(command)) = (call.bubblewrap(), &mut order.command) {
        let own = call.programs().own();
        let args = command.argv.get(1..).unwrap_or_default();
        command.argv = bubblewrap
            .wrap(&own, &command.program, args)
            .map_err(|error| Error::system("encode the sandbox's policy", error))?;
        command.program = own.into();
    }
    let Some(sandbox) = call.confinement() else { return Ok(()) };
    if let Some(CommandLine { program, argv, cwd }) = order.command.take() {
        let within = |sandbox: &Confinement| CommandLine {
            program: sandbox.launcher.clone().into(),
            argv: sandbox.wrap(&cwd, &program, argv.get(1..).unwrap_or_default()),
            cwd: cwd.clone(),
        };
        order.command = Some(within(sandbox));
        order.command_to_keep = Some(within(&sandbox.fit_to_store()));
        return Ok(());
    }
    let mut recipe = Box::new(recipe_within(sandbox, turn)?.clone());
    let flags = flags_to_stay_within(sandbox, &recipe);
    if !recipe.args.ends_with(&flags) {
        recipe.args.extend(flags);
    }
    // An inherited check is confined too, because it runs files that this agent can write.
    recipe.check = recipe.check.map(|check| call.confine_check(check));
    order.request.draft.recipe = Some(recipe);
    Ok(())
}

/// The recipe of an agent's turn, if that agent can do no more than `sandbox` allows.
fn recipe_within<'a>(sandbox: &Confinement, turn: &'a Execution) -> Result<&'a Recipe> {
    let refuse = |what: String| Err(Error::OutsideSandbox(what));
    let (Some(recipe), None) = (&turn.recipe, &turn.remote) else {
        return refuse("work on another host".into());
    };
    let own = sandbox.access();
    let wanted = recipe.access.unwrap_or(Access::Full);
    let repository =
        turn.workspace.as_ref().and_then(|it| it.worktree_of.as_deref()).map(PathBuf::from);
    let is_own_worktree = repository.is_some() && repository == git_directory(&sandbox.directory);
    if wanted > own {
        refuse(format!("an agent with {wanted} access, which is more than its own {own}"))
    } else if sandbox.hides_files() {
        refuse("an agent, which could read the files that the sandbox hides".into())
    } else if wanted > Access::ReadOnly
        && !is_own_worktree
        && !sandbox.may_write(recipe.cwd.as_ref())
    {
        refuse(format!("an agent that writes in {}", recipe.cwd))
    } else {
        Ok(recipe)
    }
}

/// The arguments that keep an agent's own sandbox within its caller's, if it has one that needs any.
fn flags_to_stay_within(sandbox: &Confinement, recipe: &Recipe) -> Vec<String> {
    let client = AgentCli::named(recipe.harness.as_str()).and_then(|cli| cli.mcp.as_ref());
    let takes_flags = client.is_some_and(|client| client.sends_sandbox_policy);
    let may_write = recipe.access != Some(Access::ReadOnly);
    if takes_flags && may_write { sandbox.codex_flags() } else { Vec::new() }
}

/// Refuses a caller that may not steer or answer `work`.
///
/// A person may talk to any work. Whatever an agent is told it may do, so another agent may talk only
/// to a descendant that it could have launched itself.
pub(crate) fn check_talk(call: &Call, snapshot: &Snapshot<'_>, work: &Execution) -> Result<()> {
    let agent = calling_agent(call, snapshot)?;
    let stated = agent.as_ref().and_then(|agent| agent.recipe.as_ref()?.access);
    // A shell in a sandbox has no more than this, whatever its agent may do outside.
    let in_shell = Sandbox::detect(&call.environment).map(|_| Access::Coding);
    let own = stated.into_iter().chain(in_shell).min();
    let caller = match agent {
        Some(agent) => Caller::of_execution(agent),
        None => Caller::identify(call, snapshot)?,
    };
    let Some(collector) = agent_behind(call, snapshot, &caller)? else { return Ok(()) };
    // The work of an agent whose session is unknown cannot be told from that of a person.
    let is_known = collector.scope != Scope::Unattributed;
    let above = ancestors(snapshot, work)?;
    if !is_known || !above.iter().chain([work]).any(|it| collector.is_launcher_of(it)) {
        return Err(Error::NotDescendant(work.id));
    }
    // As at a launch, an agent that states no level counts as one that may write.
    let theirs = work.settings().access.unwrap_or(Access::Coding);
    if let Some(own) = own
        && theirs > own
    {
        return Err(Error::HasMoreAccess { id: work.id, own, theirs });
    }
    check_within_sandbox(call, work)
}

/// The agent for which `caller` speaks. `None` for a person, and for a person's command.
fn agent_behind(
    call: &Call,
    snapshot: &Snapshot<'_>,
    caller: &Caller,
) -> Result<Option<Collector>> {
    if caller.is_agent(call) {
        return Ok(Some(caller.collector()));
    }
    // A command inherits no variable of the session that has launched it, so only records name that.
    let running = caller.execution().filter(|command| !command.state.is_terminal());
    let Some(command) = running else { return Ok(None) };
    let above = ancestors(snapshot, command)?;
    let session = [command].into_iter().chain(&above).find_map(|it| it.caller.as_ref());
    Ok(session.map(|session| session.scope().into()))
}

/// Refuses a tool call from a sandbox if `work` is an agent that may reach beyond that sandbox.
fn check_within_sandbox(call: &Call, work: &Execution) -> Result<()> {
    let is_within = match call.confinement() {
        Some(sandbox) => {
            let recipe = recipe_within(sandbox, work)?;
            // Only a launch finds out whether Codex has a proxy, so its flags may be for either case.
            let mut without_proxy = sandbox.clone();
            without_proxy.may_have_proxy = false;
            let has_flags_for = |it| recipe.args.ends_with(&flags_to_stay_within(it, recipe));
            has_flags_for(sandbox) || has_flags_for(&without_proxy)
        }
        // No agent can be held to the sandbox of a CLI that sends no policy.
        None => !call.client.as_ref().is_some_and(|client| client.is_sandboxed),
    };
    let refusal = || Error::OutsideSandbox("talking to an agent that runs outside it".into());
    if is_within { Ok(()) } else { Err(refusal()) }
}

/// Refuses a caller that may not allow a request of `id` which takes the access `needed`.
///
/// What is allowed runs in the other agent, so never inside the caller's sandbox. As when it raises a
/// session's level, an agent that states no level counts as one that has `coding`.
pub(crate) fn check_allowance(
    call: &Call,
    snapshot: &Snapshot<'_>,
    id: ExecutionId,
    needed: Access,
) -> Result<()> {
    let refuse = |why| Err(Error::NotAnswered { id, why });
    let mut is_sandboxed = Sandbox::detect(&call.environment).is_some()
        || call.client.as_ref().is_some_and(|client| client.is_sandboxed);
    if let Some(agent) = calling_agent(call, snapshot)? {
        let own = agent.settings().access.unwrap_or(Access::Coding);
        if needed > own {
            return refuse(NotAnswered::BeyondAccess { own, needed });
        }
        let client = AgentCli::named(agent.adapter.as_str()).and_then(|cli| cli.mcp.as_ref());
        is_sandboxed |= own < Access::Full && client.is_some_and(|it| it.sends_sandbox_policy);
    }
    if is_sandboxed { refuse(NotAnswered::BeyondSandbox) } else { Ok(()) }
}

/// A caller that is sandboxed or has no shell cannot signal other processes itself. So it may
/// cancel only the work that it is responsible for.
pub(crate) fn check_cancel(call: &Call, id: ExecutionId) -> Result<()> {
    check_responsible(call, id, "a cancel of")
}

/// A caller in a sandbox decides only on the worktrees of its own work.
pub(crate) fn check_decision(call: &Call, id: ExecutionId) -> Result<()> {
    match &call.client {
        Some(client) if client.is_sandboxed => check_responsible(call, id, "a decision on"),
        _ => Ok(()),
    }
}

/// `deed` is what the caller is refused, up to the ID.
fn check_responsible(call: &Call, id: ExecutionId, deed: &str) -> Result<()> {
    let is_sandboxed = call.client.as_ref().is_some_and(|client| client.is_sandboxed);
    if !is_sandboxed && check_unconfined_tool(call).is_ok() {
        return Ok(());
    }
    call.read(|snapshot| {
        let collector = Caller::identify(call, snapshot)?.collector();
        let mut work = snapshot.execution(id)?;
        for _ in 0..work.depth {
            if collector.is_launcher_of(&work) {
                return Ok(());
            }
            let Some(parent) = work.parent else { break };
            work = snapshot.execution(parent)?;
        }
        Err(Error::OutsideSandbox(format!("{deed} {id}, which another caller launched")))
    })
}
