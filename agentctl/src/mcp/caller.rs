//! Who is calling, from where, and under which limits. One server outlives many sessions, so this
//! is settled for each call.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use agentctl_guard::internal::Interrupt;
use agentctl_harness::{AgentCli, CLIS, CallSession, McpClient};
use agentctl_journal::internal::Name;
use agentctl_runtime::caller::{Caller, Source, hash_subagent};
use agentctl_runtime::documents::{Code, Problem};
use agentctl_runtime::{Call, Client, Confinement, Result, ToolLimits, query};
use serde_json::{Map, Value};

use crate::hook::HookSession;

/// How long a script of Codex's waits for a tool. It drops a later answer without a word.
const SCRIPT_LIMIT: Duration = Duration::from_secs(30);

/// A tool call, as it arrived.
#[derive(Debug)]
pub(super) struct Request {
    pub client: String,
    pub meta: Value,
    pub arguments: Map<String, Value>,
    pub interrupt: Interrupt,
}

#[derive(Debug)]
pub(super) struct Callers {
    /// What the server itself was started with.
    server: Call,
    call_limit: Option<Duration>,
}

impl Request {
    fn cli(&self) -> Option<&'static AgentCli> {
        let is_codex = self.meta.get("x-codex-turn-metadata").is_some();
        let is_client = |it: &McpClient| {
            if is_codex { it.sends_sandbox_policy } else { it.name == self.client }
        };
        CLIS.iter().find(|cli| cli.mcp.as_ref().is_some_and(is_client))
    }

    pub(super) fn facts(&self) -> &'static McpClient {
        self.cli().and_then(|cli| cli.mcp.as_ref()).unwrap_or(&McpClient::UNKNOWN)
    }

    /// The caller's project and its sandbox. It fails if a policy should be there and is not.
    pub(super) fn policy(&self) -> Result<Option<(PathBuf, Option<Confinement>)>, Problem> {
        let state = &self.meta["codex/sandbox-state"];
        if state.is_null() && !self.facts().sends_sandbox_policy {
            return Ok(None);
        }
        let launcher = self.meta["codex/sandbox-launcher"]["codexExecutable"].as_str();
        let directory = state["sandboxCwd"].as_str().and_then(path_of_url);
        match (launcher.map(PathBuf::from).filter(|it| it.is_absolute()), directory) {
            (_, Some(directory)) if state["permissionProfile"]["type"] == "disabled" => {
                Ok(Some((directory, None)))
            }
            (Some(launcher), Some(directory)) if state["permissionProfile"].is_object() => {
                Ok(Some((
                    directory.clone(),
                    Some(Confinement::new(launcher, state.clone(), directory)),
                )))
            }
            _ => Err(Problem::new(
                Code::AuthorizationDenied,
                "sandbox_policy_missing",
                "Codex did not send its sandbox policy with this call, so nothing was done. Upgrade Codex",
            )),
        }
    }

    /// The ids of the main conversation and of the subagent that is calling, if they are known.
    fn conversation(&self) -> (Option<&str>, Option<&str>) {
        let added = (text(self.arguments.get("session")), text(self.arguments.get("subagent")));
        let (main, own) = match self.facts().session {
            CallSession::Meta { own, root: Some(root) } => {
                (text(self.meta.get(root)).or(text(self.meta.get(own))), text(self.meta.get(own)))
            }
            CallSession::Meta { own, root: None } if added.0.is_none() => {
                (text(self.meta.get(own)), None)
            }
            _ => added,
        };
        (main, own.filter(|_| own != main))
    }
}

impl Callers {
    pub(super) fn new(server: &Call, call_limit: Option<Duration>) -> Self {
        Self { server: server.clone(), call_limit }
    }

    /// Begins a call, whose caller is still to be identified.
    pub(super) fn call(&self, request: &Request) -> Call {
        let mut call = self.server.runtime.call(self.server.environment.clone());
        let facts = request.facts();
        let is_scripted = request.meta["callId"].as_str().is_some_and(|id| id.starts_with("exec-"));
        let limit = self.call_limit.unwrap_or(facts.call_limit);
        let limit = if is_scripted { limit.min(SCRIPT_LIMIT) } else { limit };
        let limits = ToolLimits {
            bytes: facts.max_bytes,
            bytes_on_failure: facts.max_bytes,
            line_bytes: None,
            lines: facts.max_lines,
            listens_for: Some(limit),
            longest_wait: Some(limit - limit / 6),
        };
        let (directory, confinement) = request.policy().ok().flatten().unzip();
        call.environment.directory = directory.unwrap_or_default();
        call.client = Some(Client { limits, confinement: confinement.flatten() });
        (call.named, call.interrupt) = (self.server.named.clone(), request.interrupt.clone());
        call
    }

    /// Names the caller as the session's hooks do, so that both mean the same children.
    pub(super) fn identify(&self, call: &mut Call, request: &Request) -> Result<()> {
        let provider = Name::builtin(request.cli().map_or("mcp", AgentCli::name));
        let (main, subagent) = request.conversation();
        call.named.subagent = subagent.map(hash_subagent).or(call.named.subagent);
        let session = match main {
            _ if call.named.provider.is_some() => None,
            // If this is a managed agent, its environment already names it.
            Some(id) => HookSession::find(call, provider.clone(), id)?
                .and_then(|session| session.caller.session().map(|_| (provider, id.into()))),
            // The server stands in for the session, so that such calls can collect their children.
            None => {
                let caller = call.read(|snapshot| Caller::identify(call, snapshot))?;
                (caller.source() == Source::Unknown)
                    .then(|| query::session_of_server(std::process::id()))
            }
        };
        if let Some((provider, id)) = session {
            (call.named.provider, call.named.session_id) = (Some(provider), Some(id));
        }
        Ok(())
    }
}

fn path_of_url(url: &str) -> Option<PathBuf> {
    let encoded = url.strip_prefix("file://").filter(|path| path.starts_with('/'))?;
    Some(OsString::from_vec(percent_encoding::percent_decode_str(encoded).collect()).into())
}

fn text(value: Option<&Value>) -> Option<&str> {
    value?.as_str().filter(|text| !text.is_empty())
}
