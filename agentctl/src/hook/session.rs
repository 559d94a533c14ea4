//! Which session a hook speaks for, and what its CLI can do.

use agentctl_guard::internal::{Limits, QueryError, liveness, offer_tool};
use agentctl_harness::{AgentCli, CLIS, Capacity, Hooks, Integration, WakeRoute};
use agentctl_journal::internal::{Execution, Liveness, Name, SessionIdentity};
use agentctl_runtime::call::caller;
use agentctl_runtime::call::caller::Caller;
use agentctl_runtime::call::environment::{
    EXECUTION_VARIABLE, PROVIDER_VARIABLE, SESSION_VARIABLE,
};
use agentctl_runtime::call::program::OWN_NAME;
use agentctl_runtime::sessions::Session;
use agentctl_runtime::{Call, Result};

use super::Payload;
use crate::setup::Guardable;

#[derive(Debug)]
pub struct HookSession {
    identity: SessionIdentity,
    /// Whom the session's own commands take for their caller.
    pub caller: Caller,
    /// Whether an inherited variable outranks the CLI's own, and names another caller.
    is_misnamed: bool,
}

/// How a session's shell commands learn which session they are in.
#[derive(Debug, Clone, Copy)]
pub(super) enum Naming {
    OwnVariable,
    Plugin,
    Flags,
}

impl HookSession {
    /// `None` inside a live managed agent, whose owner is its guard.
    pub fn find(call: &Call, provider: Name, id: &str) -> Result<Option<Self>> {
        let identity = SessionIdentity::new(provider, id);
        let execution = named_by_environment(call)?;
        let mut caller = Caller::of_session(identity.clone(), execution.as_ref().map(|it| it.id));
        let mut is_misnamed = caller_variables_name_another(call, &identity);
        if let Some(execution) = execution {
            let is_its_session = execution.session.as_ref().map(|own| own.identity() == identity);
            let inherited =
                is_its_session == Some(false) && holds(&identity, |cli| cli.shared_daemon);
            let is_alive = liveness(call.journal().side_files(), &execution) == Liveness::Alive;
            let is_host =
                is_alive && caller::is_plain_command(&execution) && is_its_session != Some(true);
            if is_alive && !inherited && !is_host {
                return Ok(None);
            }
            if is_its_session == Some(true) && !caller::has_ended_cancelled(&execution) {
                caller = Caller::of_execution(execution);
            } else {
                is_misnamed |= !execution.state.is_terminal() && !is_host;
            }
        }
        Ok(Some(Self { identity, caller, is_misnamed }))
    }

    /// Where it runs. `None` if it goes on from a delegated turn, whose children stay that turn's.
    pub(super) fn locate(&self, call: &Call, payload: &Payload) -> Option<Session> {
        let directory = payload.cwd.as_deref();
        let transcript = payload.transcript_path.as_deref();
        Some(Session::find(call, self.caller.session()?, directory, transcript))
    }

    pub(super) fn provider(&self) -> &str {
        self.identity.provider.as_str()
    }

    pub(super) fn wake_route(&self) -> Option<WakeRoute> {
        AgentCli::named(self.provider())?.integration.as_ref()?.wake
    }

    /// Whether it may be in a sandbox, which a hook cannot see, and has the MCP server for that.
    pub(super) fn may_need_tools(&self, call: &Call) -> bool {
        self.cli().is_some_and(|cli| cli.has_sandbox() && cli.mcp_server(call).is_some())
    }

    pub(super) fn cli(&self) -> Option<Guardable> {
        Guardable::all().iter().copied().find(|cli| cli.name == self.provider())
    }

    /// The name for agentctl that `setup` has put in the CLI's permission rules. Behind a version
    /// manager's shim, that is not the path of this binary.
    pub(super) fn allowed_program(&self, call: &Call) -> String {
        let own_name = call.programs().own_name();
        match self.cli() {
            Some(cli) if own_name != OWN_NAME && cli.integration.allow_list.is_some() => {
                cli.program_of_hooks(call).unwrap_or(own_name)
            }
            _ => own_name,
        }
    }

    /// What goes before an offer of commands.
    pub(super) fn tool_advice(&self, call: &Call, only_ready: bool) -> String {
        if self.may_need_tools(call) { offer_tool(only_ready) } else { String::new() }
    }

    pub(super) fn has_plugin(&self) -> bool {
        holds(&self.identity, |cli| matches!(cli.hooks, Hooks::Plugin(_)))
    }

    pub(super) fn is_woken_by_its_waiters(&self) -> bool {
        holds(&self.identity, |cli| cli.woken_by_waiters)
    }

    /// How much one of its CLI's hooks carries to the model.
    pub(super) fn capacity(&self, hook: fn(&Integration) -> Capacity) -> Capacity {
        let cli = AgentCli::named(self.identity.provider.as_str());
        cli.and_then(|cli| cli.integration.as_ref()).map_or(Capacity::TIGHTEST, hook)
    }

    /// Whether the start hook carries `text` after the paragraphs that come `before` it.
    pub(super) fn has_room_at_start(&self, before: &[String], text: &str) -> bool {
        self.capacity(|cli| cli.start_context).holds(&[before, &[text.into()]].concat().join("\n"))
    }

    /// Whether the hook can see that the session's commands need no flags to say whose they are.
    pub(super) fn is_named_by_environment(&self, call: &Call) -> bool {
        let provider = &self.identity.provider;
        let variable = AgentCli::named(provider.as_str()).and_then(|cli| cli.session_variable);
        let id = variable.and_then(|name| call.environment.variable(name));
        self.caller.execution().is_none()
            && matches!(self.naming(call), Naming::OwnVariable)
            && id.is_some_and(|id| SessionIdentity::new(provider.clone(), &id) == self.identity)
    }

    /// The start of a command line that reaches this journal from the session's shell.
    fn agentctl<'a>(&self, call: &'a Call) -> &'a [String] {
        let needs_no_flags = holds(&self.identity, |cli| cli.denies_repeated_paths)
            && call.environment.journal().is_some_and(|path| path == call.journal().path());
        if needs_no_flags { &call.suggest().agentctl()[..1] } else { call.suggest().agentctl() }
    }

    /// As [`Self::agentctl`], with the flags without which a waiter would not be this session's.
    pub(super) fn agentctl_as_itself(&self, call: &Call) -> Vec<String> {
        let flags = matches!(self.naming(call), Naming::Flags).then(|| self.caller.flags());
        [self.agentctl(call), &flags.unwrap_or_default()].concat()
    }

    pub(super) fn naming(&self, call: &Call) -> Naming {
        let provider = self.identity.provider.as_str();
        let has_variable =
            AgentCli::named(provider).is_some_and(|cli| cli.session_variable.is_some());
        // A CLI that was started from another one's shell passes that one's variable on too.
        let others = CLIS.iter().filter(|cli| cli.name() != provider);
        let ambiguous = others
            .filter_map(|cli| cli.session_variable)
            .any(|name| call.environment.variable(name).is_some());
        match () {
            () if self.caller.execution().is_some() => Naming::OwnVariable,
            () if has_variable && (ambiguous || self.is_misnamed) => Naming::Flags,
            () if self.has_plugin() => Naming::Plugin,
            () if has_variable => Naming::OwnVariable,
            () => Naming::Flags,
        }
    }
}

/// Whether a fact is true of the session's CLI. Of an unknown CLI, none is.
fn holds(session: &SessionIdentity, fact: fn(&Integration) -> bool) -> bool {
    AgentCli::named(session.provider.as_str())
        .and_then(|cli| cli.integration.as_ref())
        .is_some_and(fact)
}

fn caller_variables_name_another(call: &Call, identity: &SessionIdentity) -> bool {
    let variable = |name| call.environment.variable(name);
    match (variable(PROVIDER_VARIABLE), variable(SESSION_VARIABLE)) {
        (None, None) => false,
        (Some(provider), Some(session)) if provider == identity.provider.as_str() => {
            SessionIdentity::new(identity.provider.clone(), &session) != *identity
        }
        _ => true,
    }
}

fn named_by_environment(call: &Call) -> Result<Option<Execution>> {
    if call.environment.variable(EXECUTION_VARIABLE).is_none() {
        return Ok(None);
    }
    let deadline = Limits::default().start().deadline();
    call.journal().read(deadline, |snapshot| {
        Ok::<_, QueryError>(caller::managed(&call.environment, snapshot))
    })?
}
