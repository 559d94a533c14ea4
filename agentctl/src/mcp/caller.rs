//! Who is calling, from where, and under which limits. One server outlives many sessions, so this
//! is settled for each call.

use std::time::Duration;

use agentctl_guard::internal::Interrupt;
use agentctl_harness::{
    AgentCli, CLIS, CallSession, DIRECTORY_ARGUMENT, McpClient, VARIABLES_ARGUMENT,
};
use agentctl_journal::internal::Name;
use agentctl_runtime::call::caller::{Caller, Source, hash_subagent};
use agentctl_runtime::sessions::caller_shell;
use agentctl_runtime::sessions::caller_shell::Launch;
use agentctl_runtime::{Call, Client, Result, ToolLimits, query};
use serde_json::{Map, Value};

use super::policy::Policy;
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

    /// Puts a call that starts or stops work under its caller's sandbox, and gives a launch the
    /// directory and the variables of the caller's shell. If no hook or plugin has described that
    /// shell, the launch keeps those of the server.
    pub(super) fn enter_shell(&self, call: &mut Call, launch: Option<Launch>) -> Result<()> {
        let (main, subagent) = self.conversation();
        // No hook rewrites a call from Codex, so any added arguments in it are the model's own.
        if self.facts().sends_sandbox_policy || !self.meta["codex/sandbox-state"].is_null() {
            let policy = Policy::of_call(&self.meta, &call.environment)?;
            call.environment.directory = policy.directory;
            if let Some(client) = &mut call.client {
                client.is_sandboxed = policy.confinement.is_some();
                client.confinement = policy.confinement;
            }
            let (Some(launcher), Some(launch)) = (policy.launcher, launch) else { return Ok(()) };
            if let Some(argv) = self.arguments.get("argv").and_then(Value::as_array) {
                let argv = Vec::from_iter(argv.iter().filter_map(Value::as_str));
                caller_shell::check_codex_rules(call, &launcher, &argv)?;
            }
            if let Some(line) = text(self.arguments.get("verify")) {
                caller_shell::check_codex_rules(call, &launcher, &["sh", "-c", line])?;
            }
            let threads = Vec::from_iter(subagent.into_iter().chain(main));
            return caller_shell::adopt_codex(call, &launcher, &threads, launch);
        }
        let server = call.environment.clone();
        if launch.is_some() {
            if let Some(directory) = text(self.arguments.get(DIRECTORY_ARGUMENT)) {
                call.environment.directory = directory.into();
            }
            if let Some(ticket) = text(self.arguments.get(VARIABLES_ARGUMENT)) {
                caller_shell::adopt_held(call, ticket, self.cli(), main)?;
            }
        }
        self.cli().map_or(Ok(()), |cli| caller_shell::adopt_sandbox(call, &server, cli, launch))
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
        (main, if own == main { None } else { own })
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
        call.client =
            Some(Client { limits, is_sandboxed: false, confinement: None, bubblewrap: None });
        call.named = self.server.named.clone();
        call.interrupt = request.interrupt.clone();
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
            call.named.provider = Some(provider);
            call.named.session_id = Some(id);
        }
        Ok(())
    }
}

fn text(value: Option<&Value>) -> Option<&str> {
    value?.as_str().filter(|text| !text.is_empty())
}
