//! How an agent CLI treats an MCP server, and how agentctl's is registered with it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use toml_edit::{Document, Item};

use crate::protocol::Variables;

/// How long a CLI is told to listen to one call, where that can be set.
pub const RAISED_CALL_LIMIT: Duration = Duration::from_secs(3600);
/// The argument in which a hook or a plugin gives a launch the present directory of the shell.
pub const DIRECTORY_ARGUMENT: &str = "shell_directory";
/// The argument in which it gives the ticket for the shell's variables, never the variables.
pub const VARIABLES_ARGUMENT: &str = "shell_ticket";

#[derive(Debug)]
pub struct McpClient {
    /// Its `clientInfo.name`.
    pub name: &'static str,
    /// The longest result that reaches the model whole.
    pub max_bytes: usize,
    pub max_lines: Option<usize>,
    /// How long it listens to one call, unless its entry for the server says otherwise.
    pub call_limit: Duration,
    /// Whether `setup` raises that to [`RAISED_CALL_LIMIT`].
    pub raises_limit: bool,
    /// Whether it cancels a call when the person interrupts the turn.
    pub reports_interruption: bool,
    /// Whether the person approves each call of a tool, unless their settings say otherwise.
    pub asks_before_tools: bool,
    pub session: CallSession,
    /// It runs the server outside its sandbox, and sends the sandbox's policy with each call.
    pub sends_sandbox_policy: bool,
    /// Its shell first reads the scripts that the session's hooks have written, as Claude Code's does.
    pub has_session_scripts: bool,
    /// Set if its settings can put its shell in a sandbox, of which it tells the server nothing.
    pub shell_sandbox: Option<ShellSandbox>,
    pub registry: Registry,
    /// Set if the shell of a delegated turn is in a sandbox from which it cannot launch work, so
    /// that the turn has to be given the server.
    pub(crate) sandboxed_turn_flags: Option<ServerFlags>,
}

/// Returns the flags that give one run of a CLI the server that `program` runs, with `variables`
/// passed on to it. `settings` is the directory of the user's settings for that CLI.
pub(crate) type ServerFlags =
    fn(settings: Option<&Path>, program: &str, variables: Vec<&str>) -> Vec<String>;

/// How a call says which session it comes from. In each case a plugin may also add the arguments
/// `session` and `subagent`.
#[derive(Debug, Clone, Copy)]
pub enum CallSession {
    /// The members of its `_meta` that name the conversation, and the main one above it.
    Meta {
        own: &'static str,
        root: Option<&'static str>,
    },
    /// A hook for this event and these tools adds the arguments, under this key of its reply.
    Hook {
        event: &'static str,
        matcher: &'static str,
        reply_key: InputKey,
    },
    Plugin,
}

#[derive(Debug, Clone, Copy)]
pub enum ShellSandbox {
    /// `sandbox.enabled`.
    Claude,
    /// `security.toolSandboxing`.
    Gemini,
}

/// What a CLI calls the new arguments in a hook's reply.
#[derive(Debug, Clone, Copy)]
pub enum InputKey {
    UpdatedInput,
    ToolInput,
}

/// Where a CLI lists its servers.
#[derive(Debug, Clone, Copy)]
pub enum Registry {
    /// `config.toml`, in the directory of its settings.
    CodexConfig,
    Json {
        /// It is given the directory of the CLI's settings.
        file: fn(Variables<'_>, &Path) -> Option<PathBuf>,
        /// The member that holds the servers.
        key: &'static str,
        /// What else an entry needs. If this has a list for `command`, the arguments go there too.
        options: &'static str,
    },
}

impl McpClient {
    /// A client that is not in the table: the least that any known one carries, and the timeout
    /// of the protocol's own SDKs.
    pub const UNKNOWN: Self =
        Self { max_lines: Some(1_999), ..Self::new("", 11_500, Registry::CodexConfig) };

    pub(crate) const fn new(name: &'static str, max_bytes: usize, registry: Registry) -> Self {
        Self {
            name,
            max_bytes,
            max_lines: None,
            call_limit: Duration::from_secs(60),
            raises_limit: true,
            reports_interruption: true,
            asks_before_tools: true,
            session: CallSession::Plugin,
            sends_sandbox_policy: false,
            has_session_scripts: false,
            shell_sandbox: None,
            registry,
            sandboxed_turn_flags: None,
        }
    }
}

/// The arguments that start the server, for a CLI whose limit was `raised` or not.
pub fn server_arguments(raised: bool) -> Vec<String> {
    let limit = raised.then(|| format!("--call-limit={}s", RAISED_CALL_LIMIT.as_secs()));
    ["mcp".into()].into_iter().chain(limit).collect()
}

/// The keys of Codex's entry for the server. These JSON values are valid TOML too.
pub fn codex_entry<'a>(
    program: &str,
    variables: impl IntoIterator<Item = &'a str>,
) -> [(&'static str, Value); 12] {
    [
        ("command", json!(program)),
        ("args", json!(server_arguments(true))),
        ("env_vars", Value::from_iter(variables)),
        ("tool_timeout_sec", json!(RAISED_CALL_LIMIT.as_secs())),
        // From a script, the model would see only what the script prints.
        ("omit_tools_from", json!(["deferred", "code_mode"])),
        // The server keeps these two within the caller's sandbox.
        ("tools.run.approval_mode", json!("approve")),
        ("tools.cancel.approval_mode", json!("approve")),
        // An agent CLI cannot work inside that sandbox, so the person decides.
        ("tools.delegate.approval_mode", json!("prompt")),
        ("tools.continue.approval_mode", json!("prompt")),
        // Neither can what an answer allows.
        ("tools.answer.approval_mode", json!("prompt")),
        // The person decides what becomes of an agent's changes, too.
        ("tools.apply.approval_mode", json!("prompt")),
        ("tools.discard.approval_mode", json!("prompt")),
    ]
}

/// Codex's [`ServerFlags`].
pub(crate) fn codex_server_flags(
    settings: Option<&Path>,
    program: &str,
    variables: Vec<&str>,
) -> Vec<String> {
    let config = settings.and_then(|it| std::fs::read_to_string(it.join("config.toml")).ok());
    let entry = CodexEntry::find(&config.unwrap_or_default());
    let as_flag = |(key, value)| ["-c".into(), format!("mcp_servers.agentctl.{key}={value}")];
    entry.overrides(program, variables).into_iter().flat_map(as_flag).collect()
}

/// What the user's `config.toml` says of the server that is called agentctl.
#[derive(Debug, Default)]
pub struct CodexEntry(Option<Item>);

impl CodexEntry {
    /// A config that is not TOML has no entry. Codex itself reports that fault.
    pub fn find(config: &str) -> Self {
        let config = Document::parse(config).ok();
        Self(config.and_then(|it| it.get("mcp_servers")?.get("agentctl").cloned()))
    }

    pub fn is_disabled(&self) -> bool {
        self.get("enabled").and_then(Item::as_bool) == Some(false)
    }

    /// `key` may be dotted.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// The keys that give one run the server. What the user has chosen stays as it is, so there are
    /// none if the entry is disabled or is another program's.
    fn overrides(&self, program: &str, variables: Vec<&str>) -> Vec<(&str, Value)> {
        let command = self.get("command").and_then(Item::as_str);
        let is_ours =
            command.is_some_and(|it| it == program || Path::new(it).ends_with("agentctl"));
        if self.0.is_some() && !is_ours || self.is_disabled() {
            return Vec::new();
        }
        let listed = self.get("env_vars").and_then(Item::as_array).into_iter().flatten();
        let added = listed.filter_map(|it| it.as_str()).filter(|it| !variables.contains(it));
        let entry = codex_entry(program, variables.iter().copied().chain(added));
        // Without `required`, the first request to the model may not wait for the tools.
        (entry.into_iter().chain([("required", json!(true))]))
            .filter(|&(key, _)| matches!(key, "command" | "env_vars") || !self.has(key))
            .collect()
    }

    fn get(&self, key: &str) -> Option<&Item> {
        key.split('.').try_fold(self.0.as_ref()?, |table, part| table.get(part))
    }
}
