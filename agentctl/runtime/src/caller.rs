//! Who is calling? The answer decides whose child a launch is.

use agentctl_guard::Parent;
use agentctl_harness::CLIS;
use agentctl_journal::internal::{Execution, IdPrefix, Name, Scope, SessionIdentity, Snapshot};
use schemars::JsonSchema;
use serde::Serialize;

use crate::call::{Call, NamedCaller};
use crate::documents::Warning;
use crate::environment::{EXECUTION_VARIABLE, Environment, PROVIDER_VARIABLE, SESSION_VARIABLE};
use crate::error::{Error, Result};
use crate::lookup;

#[derive(Debug, Clone)]
pub enum Caller {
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
    /// Applies the rules in order. The first that matches wins.
    pub fn identify(call: &Call, snapshot: &Snapshot<'_>) -> Result<Self> {
        if let Some(identity) = from_request(&call.named)? {
            return Ok(Self::Session(identity, Source::Flags));
        }
        if let Some(identity) = from_caller_variables(&call.environment)? {
            return Ok(Self::Session(identity, Source::CallerVariables));
        }
        let native = from_native_variables(&call.environment);
        let Some(execution) = managed(&call.environment, snapshot)? else { return Ok(native) };
        // A daemon, such as the one behind Codex's terminal UI, hands the variables of its first
        // launch to every later session.
        let stale = execution.state.is_terminal()
            && native.session().is_some_and(|named| {
                execution.session.as_ref().is_none_or(|own| own.identity() != *named)
            });
        Ok(if stale { native } else { Self::Managed(Box::new(execution)) })
    }

    /// Whose children are meant: those of the execution that was named, or else the caller's.
    pub fn or_named(
        call: &Call,
        snapshot: &Snapshot<'_>,
        named: Option<&IdPrefix>,
    ) -> Result<Self> {
        match named {
            Some(prefix) => Ok(Self::Managed(Box::new(lookup::by_prefix(snapshot, prefix)?))),
            None => match Self::identify(call, snapshot)? {
                Self::Unknown(_) => Err(Error::CallerUnknown),
                known => Ok(known),
            },
        }
    }

    pub fn as_parent(&self) -> Option<Parent> {
        match self {
            Self::Managed(execution) => Some(execution.id.into()),
            Self::Session(identity, _) => Some(Parent::Session(identity.clone())),
            Self::Unknown(_) => None,
        }
    }

    /// The scope of what this caller launches.
    pub fn scope(&self) -> Scope {
        match self {
            Self::Managed(execution) => execution.children_scope(),
            Self::Session(identity, _) => identity.scope(),
            Self::Unknown(_) => Scope::Unattributed,
        }
    }

    /// As [`Self::scope`], but names this turn instead of the first turn of its session.
    pub fn exactly(&self) -> Scope {
        self.execution().map_or(self.scope(), |execution| Scope::Execution(execution.id))
    }

    pub fn execution(&self) -> Option<&Execution> {
        if let Self::Managed(execution) = self { Some(execution) } else { None }
    }

    pub fn session(&self) -> Option<&SessionIdentity> {
        if let Self::Session(identity, _) = self { Some(identity) } else { None }
    }

    /// The flags that name this caller to `children` and `await --children`, from anywhere.
    pub fn flags(&self) -> Vec<String> {
        match self {
            Self::Managed(execution) => vec!["--execution".into(), execution.id.to_string()],
            Self::Session(SessionIdentity { provider, digest }, _) => {
                vec![
                    "--provider".into(),
                    provider.to_string(),
                    "--caller".into(),
                    digest.to_string(),
                ]
            }
            Self::Unknown(_) => Vec::new(),
        }
    }

    pub fn source(&self) -> Source {
        match self {
            Self::Managed(_) => Source::ExecutionVariable,
            Self::Session(_, source) => *source,
            Self::Unknown(_) => Source::Unknown,
        }
    }

    pub fn warning(&self) -> Option<Warning> {
        let Self::Unknown(variables) = self else { return None };
        let message = format!(
            "{} are all set, so the caller is unknown and no guard covers its work: pass \
             --provider and --native-session-id",
            variables.join(", ")
        );
        (!variables.is_empty())
            .then(|| Warning::new("caller_ambiguous", message).detail("variables", variables))
    }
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

fn from_native_variables(environment: &Environment) -> Caller {
    let set: Vec<_> = (CLIS.iter().filter_map(|cli| Some((cli.name(), cli.session_variable?))))
        .filter_map(|(provider, name)| Some((provider, name, environment.variable(name)?)))
        .collect();
    match &set[..] {
        [(provider, _, session)] => {
            let identity = SessionIdentity::new(Name::builtin(provider), session);
            Caller::Session(identity, Source::SessionVariable)
        }
        _ => Caller::Unknown(set.iter().map(|(_, name, _)| *name).collect()),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The guard does not depend on the table of CLIs, so it keeps a copy of these names.
    #[test]
    fn launched_work_inherits_no_variable_that_names_a_session() {
        let known = CLIS.iter().flat_map(|cli| cli.variables());
        let known: BTreeSet<_> = known.chain([PROVIDER_VARIABLE, SESSION_VARIABLE]).collect();
        assert_eq!(known, agentctl_guard::internal::CALLER_VARIABLES.into());
    }
}
