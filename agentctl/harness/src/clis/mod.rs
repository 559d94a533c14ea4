//! What agentctl needs to know about an agent CLI. The answers for each one are in [`CLIS`].

mod table;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

pub use self::table::{CLIS, TRUST_IN_CODEX};
use crate::adapter::Harness;
use crate::args::MAX_ARGUMENT_BYTES;
use crate::mcp::{CallSession, McpClient};
use crate::protocol::Variables;
use crate::settings::{AllowList, SettingsLayers};

pub struct AgentCli {
    pub(crate) adapter: &'static Harness,
    /// The versions that the test suite runs.
    pub tested: &'static [&'static str],
    /// The variable in which it tells its shell commands the id of their session.
    pub session_variable: Option<&'static str>,
    /// The variable that names the main conversation, if a subagent is a session of its own.
    pub root_session_variable: Option<&'static str>,
    /// The variables that move the place where it keeps its sessions. Their values are stored in
    /// the recipe, so list only those that hold a path or a name, never a credential.
    pub store_variables: &'static [&'static str],
    /// The longest prompt that agentctl writes for one of its turns.
    pub prompt: Capacity,
    pub shell_tool: Option<ShellTool>,
    pub sandbox: Option<SandboxSigns>,
    pub mcp: Option<McpClient>,
    /// `None` if `setup` cannot guard its sessions.
    pub integration: Option<Integration>,
}

/// How much text a route carries to the model whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Capacity {
    Bytes(usize),
    /// As JavaScript counts them, in UTF-16 code units.
    Characters(usize),
}

impl Capacity {
    /// For a route that cuts nothing. The tests send this much, which is about half of what a
    /// model's context holds.
    pub const UNCUT: Self = Self::Bytes(400_000);
    /// For a hook of a CLI that is not in the table: the least that any known one carries.
    pub const TIGHTEST: Self = Self::Bytes(10_000);
    const ARGUMENT: Self = Self::Bytes(MAX_ARGUMENT_BYTES);

    pub fn holds(self, text: &str) -> bool {
        match self {
            Self::Bytes(most) => text.len() <= most,
            Self::Characters(most) => text.encode_utf16().count() <= most,
        }
    }
}

/// How the tool that runs the model's shell commands treats them.
#[derive(Debug)]
pub struct ShellTool {
    /// Variables that it sets in the commands that it runs. Any one of them shows the tool.
    pub markers: &'static [&'static str],
    /// Another tool's markers that it sets too.
    pub imitates: &'static [&'static str],
    /// The most output that reaches the model whole, with stdout and stderr together.
    pub max_bytes: usize,
    /// The same, if it is less for a command whose exit status is not 0.
    pub max_bytes_on_failure: Option<usize>,
    pub max_line_bytes: Option<usize>,
    pub max_lines: Option<usize>,
    /// After this long it kills a command that prints nothing.
    pub kills_after: Option<Duration>,
    /// After this long it stops listening to a command, but lets the command run on.
    pub listens_for: Option<Duration>,
    /// A variable that replaces `listens_for`, in milliseconds.
    pub timeout_variable: Option<&'static str>,
    /// When a wait must give up, for a CLI that does not tell the model of a late result.
    pub longest_wait: Option<Duration>,
    /// A variable whose value is different in each call of the tool.
    pub call_variable: Option<&'static str>,
    /// Its shell runs filters such as `tail` inside the CLI's own process.
    pub has_filters: bool,
}

/// How a process can tell that it runs inside the CLI's sandbox.
#[derive(Debug)]
pub struct SandboxSigns {
    /// The CLI's name in a sentence.
    pub title: &'static str,
    /// On Linux, the programs that may be pid 1 of a sandboxed command's pid namespace.
    pub init_programs: &'static [&'static str],
    /// Other sandboxes use those programs too, so the variable must be set as well.
    pub shares_init_programs: bool,
    /// A variable that only sandboxed commands have. On macOS it is the only sign.
    pub variable: &'static str,
    /// Only the user may decide to leave the sandbox, so no reply offers these as a next action.
    pub ways_out: &'static str,
}

/// How `setup` puts the CLI's sessions under the guard.
#[derive(Debug)]
pub struct Integration {
    /// Where the CLI looks for the user's settings.
    pub directory: fn(Variables<'_>) -> Option<PathBuf>,
    /// The file in that directory that holds the hooks or the plugin.
    pub file: &'static str,
    pub hooks: Hooks,
    /// `None` if nothing can start a turn in one of its idle sessions.
    pub wake: Option<WakeRoute>,
    /// What reaches the model of the context that the start hook adds.
    pub start_context: Capacity,
    /// What reaches the model of the reason for which the stop hook blocks.
    pub stop_reason: Capacity,
    /// Its JSON settings may have comments.
    pub reads_comments: bool,
    /// `None` if its settings are not JSON files that can switch the hooks off.
    pub layers: Option<SettingsLayers>,
    /// `None` if a woken session collects without asking, or if none is woken.
    pub allow_list: Option<AllowList>,
    /// Other programs run the hooks in its settings too. Only they put these members in a hook's input.
    pub foreign_members: &'static [&'static str],
    /// It runs a hook only once the user has trusted it, and records that by the hook's position.
    pub trusts_hooks_by_position: bool,
    /// The file in that directory whose rule lets agentctl out of its sandbox.
    pub allow_rule: Option<&'static str>,
    /// What the user still has to do after `setup`.
    pub steps: &'static [&'static str],
    /// It starts a turn when a background command ends, so the model sees what a waiter printed.
    pub woken_by_waiters: bool,
    /// Nothing can hold its turn back, so a reminder starts a new one.
    pub reminds_in_new_turn: bool,
    /// One daemon runs the hooks of all sessions, with the environment of its first launch.
    pub shared_daemon: bool,
    /// It denies a command that repeats a path from earlier output, such as a launch's receipt.
    pub denies_repeated_paths: bool,
    /// `None` if a variable or the plugin names its subagents, or if nothing does.
    pub subagent_hook: Option<SubagentHook>,
    pub processes: Processes,
}

/// How to tell a subagent's commands apart, in a CLI that names the subagent only to its hooks.
#[derive(Debug)]
pub struct SubagentHook {
    /// The event before a tool call, whose hook may rewrite the call.
    pub event: &'static str,
    /// The name of the shell tool.
    pub tool: &'static str,
    /// The CLI starts the hook only for a call that matches this permission rule.
    pub condition: &'static str,
    /// Tells the start hook of a file that the shell runs before each command.
    pub script_variable: &'static str,
}

/// How to find the process that runs a session, and tell whether a person is looking at it.
#[derive(Debug)]
pub struct Processes {
    /// The variable that holds the id of the process, which runs one session at a time. Without
    /// one, the process is the nearest ancestor that has the CLI's name.
    pub pid_variable: Option<&'static str>,
    /// A variable that is 1 only while a person is using the process.
    pub attended_variable: Option<&'static str>,
    /// Arguments with which it does a task and exits, even on a terminal.
    pub headless: &'static [&'static str],
    /// Arguments with which it runs sessions for other processes, its clients.
    pub server: &'static [&'static str],
    /// Arguments of a server whose only client is its parent.
    pub private_server: &'static [&'static str],
    /// Arguments of a server that the first client starts by itself, and that all clients share.
    pub background_server: &'static [&'static str],
    /// Whether a headless run may be a server's client, instead of running its session itself.
    pub headless_uses_server: bool,
    /// It records how a session began in a transcript of Codex's format.
    pub writes_rollout: bool,
    pub unloading: Option<Unloading>,
}

/// How a CLI disposes of a session that no terminal shows any more. That kills the session's hooks.
#[derive(Debug)]
pub struct Unloading {
    pub after: Duration,
    /// The directory, among its settings, in which each session makes a lock file as it is loaded.
    pub locks: &'static str,
}

#[derive(Debug, Clone, Copy)]
pub enum Hooks {
    /// Commands in a JSON settings file, under the names of these two events.
    Settings {
        start: &'static str,
        stop: &'static str,
        /// It takes the shell's "not found" for a block, so a binary that has been removed would
        /// refuse every prompt.
        blocks_on_failure: bool,
    },
    /// A JavaScript plugin with this source, which imports [`PLUGIN_PRELUDE`].
    Plugin(&'static str),
}

/// How `hook wake` starts a turn in an idle session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WakeRoute {
    /// It runs as an `asyncRewake` hook, and exits 2 with the message on stderr.
    Rewake,
    /// It runs as an `async` hook, and passes the message to the CLI's `queue` command.
    Queue,
    /// The plugin runs it, and sends the message that it prints.
    Plugin,
}

/// The code that all plugins share.
pub const PLUGIN_PRELUDE: &str = include_str!("../plugins/call-hook.js");
const RESTART: &str = "restart the sessions that are open";

impl AgentCli {
    /// A CLI that agentctl can delegate to, and knows nothing else about.
    const fn new(adapter: &'static Harness) -> Self {
        Self {
            adapter,
            tested: &[],
            session_variable: None,
            root_session_variable: None,
            store_variables: &[],
            prompt: Capacity::UNCUT,
            shell_tool: None,
            sandbox: None,
            mcp: None,
            integration: None,
        }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        CLIS.iter().find(|cli| cli.name() == name)
    }

    /// The value of `--harness`, and the provider of its sessions.
    pub fn name(&self) -> &'static str {
        self.adapter.name
    }

    /// The variables that agentctl's MCP server needs in order to use the same journal and config as
    /// the hooks, and to find each CLI's sessions. Codex passes on only those that are listed.
    pub fn server_variables() -> BTreeSet<&'static str> {
        let own = [
            "AGENTCTL_CONFIG",
            "AGENTCTL_EXECUTION_ID",
            "AGENTCTL_JOURNAL",
            "AGENTCTL_PROFILE",
            "AGENTCTL_STATE_HOME",
            "AGENTCTL_SSH",
            "XDG_CONFIG_HOME",
            "XDG_STATE_HOME",
        ];
        own.into_iter().chain(CLIS.iter().flat_map(|cli| cli.store_variables).copied()).collect()
    }

    /// What it puts before the name of each of agentctl's MCP tools, if its hooks are told of them.
    pub fn mcp_tool_prefix(&self) -> Option<&'static str> {
        let CallSession::Hook { matcher, .. } = self.mcp.as_ref()?.session else { return None };
        matcher.strip_suffix(".*")
    }

    /// The variables by which a command can tell that this CLI is running it.
    pub fn variables(&self) -> impl Iterator<Item = &'static str> {
        self.session_variable
            .into_iter()
            .chain(self.shell_tool.iter().flat_map(|tool| tool.markers).copied())
    }
}

impl std::fmt::Debug for AgentCli {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl ShellTool {
    const fn new(markers: &'static [&'static str], max_bytes: usize) -> Self {
        Self {
            markers,
            imitates: &[],
            max_bytes,
            max_bytes_on_failure: None,
            max_line_bytes: None,
            max_lines: None,
            kills_after: None,
            listens_for: None,
            timeout_variable: None,
            longest_wait: None,
            call_variable: None,
            has_filters: false,
        }
    }
}

impl Integration {
    const USUAL: Self = Self {
        directory: |_| None,
        file: "settings.json",
        hooks: Hooks::Settings { start: "SessionStart", stop: "Stop", blocks_on_failure: false },
        wake: None,
        start_context: Capacity::UNCUT,
        stop_reason: Capacity::UNCUT,
        reads_comments: false,
        layers: None,
        allow_list: None,
        foreign_members: &[],
        trusts_hooks_by_position: false,
        allow_rule: None,
        steps: &[RESTART],
        woken_by_waiters: false,
        reminds_in_new_turn: false,
        shared_daemon: false,
        denies_repeated_paths: false,
        processes: Processes::USUAL,
        subagent_hook: None,
    };
}

impl Processes {
    const USUAL: Self = Self {
        pid_variable: None,
        headless: &[],
        server: &[],
        private_server: &[],
        background_server: &[],
        headless_uses_server: false,
        writes_rollout: false,
        attended_variable: None,
        unloading: None,
    };
}
