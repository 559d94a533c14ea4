//! Who is calling? The answer decides whose child a launch is.

use agentctl_guard::Parent;
use agentctl_guard::internal::Collector;
use agentctl_harness::{AgentCli, CLIS, has_resume_route};
use agentctl_journal::internal::{
    Digest, Execution, ExecutionId, Name, Scope, SessionIdentity, Snapshot, State,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::call::environment::{
    EXECUTION_VARIABLE, Environment, PROVIDER_VARIABLE, SESSION_VARIABLE,
    SUBAGENT_SESSIONS_VARIABLE, SUBAGENT_VARIABLE,
};
use crate::call::error::{Error, Result};
use crate::call::{Call, NamedCaller};
use crate::documents::Warning;

#[derive(Debug, Clone)]
pub struct Caller {
    kind: Kind,
    /// The hash of the subagent that is calling. `None` for the main conversation.
    subagent: Option<Digest>,
    /// For a session, the execution that its environment names.
    within: Option<ExecutionId>,
    /// For a session, the running command inside which it was started.
    host: Option<ExecutionId>,
}

#[derive(Debug, Clone)]
enum Kind {
    /// Work that agentctl launched.
    Managed(Box<Execution>),
    Session(SessionIdentity, Source),
    /// Holds the session variables that were set, if there were several.
    Unknown(Vec<&'static str>),
}

/// How the caller was identified.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Flags,
    CallerVariables,
    ExecutionVariable,
    SessionVariable,
    Unknown,
}

impl Caller {
    fn new(kind: Kind) -> Self {
        Self { kind, subagent: None, within: None, host: None }
    }

    /// The main conversation of a session whose environment names the execution `within`.
    pub fn of_session(identity: SessionIdentity, within: Option<ExecutionId>) -> Self {
        Self { within, ..Self::new(Kind::Session(identity, Source::Flags)) }
    }

    pub fn of_execution(execution: Execution) -> Self {
        Self::new(Kind::Managed(Box::new(execution)))
    }

    pub fn identify(call: &Call, snapshot: &Snapshot<'_>) -> Result<Self> {
        let environment = &call.environment;
        let named = match from_request(&call.named)? {
            Some(identity) => Some(Kind::Session(identity, Source::Flags)),
            None => from_caller_variables(environment)?
                .map(|identity| Kind::Session(identity, Source::CallerVariables)),
        };
        let execution = managed(environment, snapshot)?;
        let within = execution.as_ref().map(|execution| execution.id);
        let command =
            execution.as_ref().filter(|it| is_plain_command(it) && !it.state.is_terminal());
        let host = command.map(|command| command.id);
        let kind = named.unwrap_or_else(|| {
            let native = from_native_variables(environment);
            match execution {
                Some(execution) if !is_merely_inherited(&execution, &native) => {
                    Kind::Managed(Box::new(execution))
                }
                _ => native,
            }
        });
        let mut caller = Self::new(kind);
        if let Some(session) = caller.session() {
            // A script that only names a session is not running inside that session's CLI.
            let cli = AgentCli::named(session.provider.as_str());
            let mut signs = cli.into_iter().flat_map(AgentCli::variables);
            let is_in_cli =
                call.client.is_some() || signs.any(|name| environment.variable(name).is_some());
            caller.within = within;
            caller.host = if is_in_cli { host } else { None };
        }
        caller.subagent = call.named.subagent.or_else(|| caller.subagent_in(environment));
        Ok(caller)
    }

    /// Whose children are meant: those of the execution that was named, or else the caller's.
    pub fn named_or_calling(
        call: &Call,
        snapshot: &Snapshot<'_>,
        named: Option<Execution>,
    ) -> Result<Self> {
        let caller = Self::identify(call, snapshot);
        let Some(named) = named else {
            return caller.and_then(|caller| match caller.kind {
                Kind::Unknown(_) => Err(Error::CallerUnknown),
                _ => Ok(caller),
            });
        };
        let named = Self::of_execution(named);
        // A subagent that names its own turn is still only a subagent.
        let own = caller.ok().filter(|caller| caller.scope() == named.scope());
        Ok(Self { subagent: call.named.subagent.or(own.and_then(|own| own.subagent)), ..named })
    }

    /// The subagent that the environment names, unless it is another session's.
    fn subagent_in(&self, environment: &Environment) -> Option<Digest> {
        let natives = native_sessions(environment);
        let marked = environment.variable(SUBAGENT_VARIABLE);
        let id = match &self.kind {
            Kind::Unknown(_) => None,
            Kind::Managed(_) => marked.or_else(|| natives.into_iter().find_map(|it| it.subagent)),
            Kind::Session(identity, _) => {
                let exported = from_caller_variables(environment).ok().flatten();
                match natives.into_iter().find(|native| native.identity == *identity) {
                    Some(native) => native.subagent.or(marked),
                    None if exported.as_ref() == Some(identity) => marked,
                    None => None,
                }
            }
        };
        id.map(|id| hash_subagent(&id))
    }

    pub fn subagent(&self) -> Option<Digest> {
        self.subagent
    }

    /// The execution that becomes the parent of what this caller launches.
    pub fn parent_id(&self) -> Option<ExecutionId> {
        self.execution().map(|execution| execution.id).or(self.host)
    }

    /// Whose work this caller's queries are about.
    pub fn collector(&self) -> Collector {
        Collector { subagent: self.subagent, within: self.within, ..self.scope().into() }
    }

    /// This caller as the guard's functions take it.
    pub fn as_parent(&self) -> Parent {
        let main = match &self.kind {
            Kind::Managed(execution) => execution.id.into(),
            Kind::Session(identity, _) => {
                Parent::Session { identity: identity.clone(), within: self.within, host: self.host }
            }
            Kind::Unknown(_) => Parent::Unattributed,
        };
        match self.subagent {
            Some(subagent) => Parent::Subagent(Box::new(main), subagent),
            None => main,
        }
    }

    /// The scope that names this caller.
    pub fn scope(&self) -> Scope {
        match &self.kind {
            Kind::Managed(execution) => execution.children_scope(),
            Kind::Session(identity, _) => identity.scope(),
            Kind::Unknown(_) => Scope::Unattributed,
        }
    }

    /// As [`Self::scope`], but names this turn instead of the first turn of its session.
    pub fn turn_scope(&self) -> Scope {
        self.execution().map_or(self.scope(), |execution| Scope::Execution(execution.id))
    }

    pub fn execution(&self) -> Option<&Execution> {
        if let Kind::Managed(execution) = &self.kind { Some(execution) } else { None }
    }

    /// Whether the caller is an agent that may end its turn, because a held turn will collect its
    /// children. A subagent gets none, because it must answer when it returns. Nor does an
    /// automatic turn, which is never followed by another.
    pub fn gets_held_turn(&self, call: &Call) -> bool {
        let can_be_resumed = |turn: &Execution| {
            !turn.state.is_terminal()
                && turn.automatic_predecessor().is_none()
                && turn.recipe.as_deref().is_some_and(has_resume_route)
                && turn.session.as_ref().is_none_or(|session| session.unresumable.is_none())
        };
        self.subagent.is_none()
            && self.execution().is_some_and(can_be_resumed)
            && call.settings().is_ok_and(|settings| {
                let delegation = &settings.profile.delegation;
                delegation.child_exit_auto_continue && !delegation.hold().is_zero()
            })
    }

    /// Whether the caller is an agent itself, and neither a person nor a command.
    pub(crate) fn is_agent(&self, call: &Call) -> bool {
        self.session().is_some()
            || self.execution().is_some_and(|own| !is_plain_command(own))
            || is_from_agent_cli(call)
    }

    pub fn session(&self) -> Option<&SessionIdentity> {
        if let Kind::Session(identity, _) = &self.kind { Some(identity) } else { None }
    }

    /// The flags that name this caller to `children` and `await --children`, from anywhere.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = match &self.kind {
            Kind::Managed(execution) => vec!["--execution".into(), execution.id.to_string()],
            Kind::Session(SessionIdentity { provider, digest }, _) => {
                vec![
                    "--provider".into(),
                    provider.to_string(),
                    "--caller".into(),
                    digest.to_string(),
                ]
            }
            Kind::Unknown(_) => Vec::new(),
        };
        flags.extend(self.subagent.iter().flat_map(|it| ["--subagent".into(), it.to_string()]));
        flags
    }

    pub fn source(&self) -> Source {
        match &self.kind {
            Kind::Managed(_) => Source::ExecutionVariable,
            Kind::Session(_, source) => *source,
            Kind::Unknown(_) => Source::Unknown,
        }
    }

    pub fn warning(&self) -> Option<Warning> {
        let Kind::Unknown(variables) = &self.kind else { return None };
        let message = format!(
            "{} are all set, so the caller is unknown and no guard covers its work: pass \
             --provider and --native-session-id",
            variables.join(", ")
        );
        (!variables.is_empty())
            .then(|| Warning::new("caller_ambiguous", message).detail("variables", variables))
    }
}

/// Whether an agent CLI is making this call. That can be known even if its session is not: because
/// several are named, or because this CLI names none.
fn is_from_agent_cli(call: &Call) -> bool {
    let nameless = CLIS.iter().filter(|cli| cli.session_variable.is_none());
    let mut markers = nameless.flat_map(AgentCli::variables);
    call.client.is_some()
        || !native_sessions(&call.environment).is_empty()
        || markers.any(|name| call.environment.variable(name).is_some())
}

/// The flags by which `call` named its caller, with a hash in place of a session's id. A suggested
/// command needs them if it chooses work by a label, or it would choose as somebody else.
pub fn naming_flags(call: &Call) -> Vec<String> {
    let kind = match from_request(&call.named) {
        Ok(Some(identity)) => Kind::Session(identity, Source::Flags),
        Ok(None) | Err(_) => Kind::Unknown(Vec::new()),
    };
    Caller { subagent: call.named.subagent, ..Caller::new(kind) }.flags()
}

/// The hash by which records name the subagent that its CLI calls `id`.
pub fn hash_subagent(id: &str) -> Digest {
    Digest::of_fields(["agentctl.identity.v1", "subagent", id].map(str::as_bytes))
}

/// Whether `execution` runs a program that is not known to be an agent. An agent CLI that runs
/// inside it, as in a tmux server or a script, is a session of its own.
pub fn is_plain_command(execution: &Execution) -> bool {
    !execution.embedded
        && execution.recipe.is_none()
        && AgentCli::named(execution.adapter.as_str()).is_none()
}

/// Whether `execution` was cancelled and has ended. It starts no more work, so a caller that still
/// has its ID in the environment is not that execution.
pub fn has_ended_cancelled(execution: &Execution) -> bool {
    execution.state == State::Cancelled
        || (execution.state.is_terminal() && execution.cancel_requested_at.is_some())
}

/// Whether the execution ID in the environment was merely inherited, so that the caller is not that
/// execution.
fn is_merely_inherited(execution: &Execution, native: &Kind) -> bool {
    // Launched work inherits no session variable, so this one was set inside it.
    let Kind::Session(named, _) = native else { return has_ended_cancelled(execution) };
    let is_another = execution.session.as_ref().is_none_or(|own| own.identity() != *named);
    // A daemon, such as the one behind Codex's terminal UI, hands the variables of its first
    // launch to every later session.
    has_ended_cancelled(execution)
        || (is_another && (execution.state.is_terminal() || is_plain_command(execution)))
}

fn from_request(named: &NamedCaller) -> Result<Option<SessionIdentity>> {
    match (named.provider.clone(), named.session_id.as_deref(), named.digest) {
        (None, None, None) => Ok(None),
        (Some(provider), Some(session), None) if !session.is_empty() => {
            Ok(Some(SessionIdentity::new(provider, session)))
        }
        (Some(provider), None, Some(digest)) => Ok(Some(SessionIdentity { provider, digest })),
        _ => Err(Error::CallerIncomplete(
            "pass --provider together with either --native-session-id or --caller".into(),
        )),
    }
}

/// The execution that the environment names, if this journal has it.
pub fn managed(environment: &Environment, snapshot: &Snapshot<'_>) -> Result<Option<Execution>> {
    match environment.variable(EXECUTION_VARIABLE).and_then(|id| id.parse().ok()) {
        Some(id) => Ok(snapshot.find(id)?),
        None => Ok(None),
    }
}

fn from_caller_variables(environment: &Environment) -> Result<Option<SessionIdentity>> {
    let refuse = |problem| Err(Error::CallerIncomplete(problem));
    let provider = environment.variable(PROVIDER_VARIABLE).map(|name| name.parse());
    match (provider, environment.variable(SESSION_VARIABLE)) {
        (None, None) => Ok(None),
        (Some(Ok(provider)), Some(session)) => Ok(Some(SessionIdentity::new(provider, &session))),
        (Some(Err(expected)), _) => refuse(format!("{PROVIDER_VARIABLE}: {expected}")),
        _ => refuse(format!("set both {PROVIDER_VARIABLE} and {SESSION_VARIABLE}, or neither")),
    }
}

/// A session that its CLI's own variables name.
struct NativeSession {
    variable: &'static str,
    /// The main conversation, which is the one that the CLI's hooks guard.
    identity: SessionIdentity,
    subagent: Option<String>,
}

fn native_sessions(environment: &Environment) -> Vec<NativeSession> {
    let listed = environment.variable(SUBAGENT_SESSIONS_VARIABLE).unwrap_or_default();
    let session = |cli: &AgentCli| {
        let variable = cli.session_variable?;
        let own = environment.variable(variable)?;
        let mut pairs = listed.split(' ').filter_map(|pair| pair.split_once('='));
        let root = (cli.root_session_variable.and_then(|name| environment.variable(name)))
            .or_else(|| pairs.find(|(subagent, _)| *subagent == own).map(|(_, root)| root.into()))
            .filter(|root| *root != own);
        let identity =
            SessionIdentity::new(Name::builtin(cli.name()), root.as_ref().unwrap_or(&own));
        Some(NativeSession { variable, identity, subagent: root.and(Some(own)) })
    };
    CLIS.iter().filter_map(session).collect()
}

fn from_native_variables(environment: &Environment) -> Kind {
    match &native_sessions(environment)[..] {
        [only] => Kind::Session(only.identity.clone(), Source::SessionVariable),
        all => Kind::Unknown(all.iter().map(|session| session.variable).collect()),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The guard does not depend on the table of CLIs, so it keeps a copy of these names.
    #[test]
    fn launched_work_inherits_no_variable_that_names_a_session() {
        let known = CLIS.iter().flat_map(|cli| cli.variables().chain(cli.root_session_variable));
        let known: BTreeSet<_> =
            known.chain([PROVIDER_VARIABLE, SESSION_VARIABLE, SUBAGENT_VARIABLE]).collect();
        assert_eq!(known, agentctl_guard::internal::CALLER_VARIABLES.into());
    }
}
