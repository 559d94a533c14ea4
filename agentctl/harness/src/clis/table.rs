//! The one table of what is known about each agent CLI.
//!
//! The facts were observed in the versions that each row lists as tested.

use std::path::PathBuf;
use std::time::Duration;

use super::{
    AgentCli, Capacity, Hooks, Integration, Processes, RESTART, SandboxSigns, ShellTool,
    SubagentHook, Unloading, WakeRoute,
};
use crate::mcp::{CallSession, InputKey, McpClient, Registry, ShellSandbox, codex_server_flags};
use crate::protocol::Variables;
use crate::settings;
use crate::{acp, claude, codex, cursor, devin, gemini, hermes, omp, openclaw, opencode, zcode};

pub const TRUST_IN_CODEX: &str =
    "start codex, type /hooks and trust agentctl's hooks. Until then Codex skips them silently";

pub static CLIS: [AgentCli; 11] = [
    AgentCli {
        tested: &["2.1.358"],
        store_variables: &["CLAUDE_CONFIG_DIR"],
        session_variable: Some("CLAUDE_CODE_SESSION_ID"),
        shell_tool: Some(ShellTool {
            // The limit is 10,000 characters, of which a line with the exit status takes some.
            max_bytes_on_failure: Some(9_950),
            listens_for: Some(Duration::from_secs(120)),
            timeout_variable: Some("BASH_DEFAULT_TIMEOUT_MS"),
            ..ShellTool::new(&["CLAUDE_CODE_SESSION_ID", "CLAUDECODE"], 28_000)
        }),
        sandbox: Some(SandboxSigns {
            title: "Claude Code",
            // The last two apply its seccomp filter, in a namespace inside bubblewrap's.
            init_programs: &["bwrap", "apply-seccomp", "/proc/self/fd/3"],
            shares_init_programs: true,
            variable: "SANDBOX_RUNTIME",
            ways_out: "Call agentctl's MCP tools instead: `run` launches work that outlives your \
                command, and `await` collects. If they are not offered, the user can run \
                `agentctl setup claude --mcp` in a terminal and restart Claude Code",
        }),
        mcp: Some(McpClient {
            // It gives up on a silent call after this long, and does not say so.
            call_limit: Duration::from_secs(1800),
            raises_limit: false,
            has_session_scripts: true,
            shell_sandbox: Some(ShellSandbox::Claude),
            session: CallSession::Hook {
                event: "PreToolUse",
                matcher: "mcp__agentctl__.*",
                reply_key: InputKey::UpdatedInput,
            },
            ..McpClient::new(
                "claude-code",
                49_000,
                Registry::Json {
                    file: |variables, _| {
                        Some(
                            named_or_in_home(variables, "CLAUDE_CONFIG_DIR", "")?
                                .join(".claude.json"),
                        )
                    },
                    key: "mcpServers",
                    options: r#"{"type": "stdio", "alwaysLoad": true}"#,
                },
            )
        }),
        integration: Some(Integration {
            directory: |variables| named_or_in_home(variables, "CLAUDE_CONFIG_DIR", ".claude"),
            steps: &[
                RESTART,
                "approve agentctl's launches when Claude Code asks. A rule for `agentctl run *` \
                 allows every command",
            ],
            layers: Some(settings::CLAUDE_LAYERS),
            allow_list: Some(settings::CLAUDE_ALLOW_LIST),
            // The first two are Cursor's, and the others are VS Code's and Copilot's.
            foreign_members: &["cursor_version", "conversation_id", "sessionId", "timestamp"],
            wake: Some(WakeRoute::Rewake),
            start_context: Capacity::Characters(10_000),
            stop_reason: Capacity::Characters(50_000),
            woken_by_waiters: true,
            processes: Processes {
                pid_variable: Some("CLAUDE_PID"),
                attended_variable: Some("CLAUDE_CODE_SESSION_ATTENDED"),
                ..Processes::USUAL
            },
            subagent_hook: Some(SubagentHook {
                event: "PreToolUse",
                tool: "Bash",
                condition: "Bash(*agentctl*)",
                script_variable: "CLAUDE_ENV_FILE",
            }),
            ..Integration::USUAL
        }),
        ..AgentCli::new(&claude::HARNESS)
    },
    AgentCli {
        tested: &["0.177.3"],
        store_variables: &["CODEX_HOME", "CODEX_SQLITE_HOME"],
        session_variable: Some("CODEX_THREAD_ID"),
        root_session_variable: Some("CODEX_SESSION_ID"),
        shell_tool: Some(ShellTool {
            listens_for: Some(Duration::from_secs(10)),
            longest_wait: Some(Duration::from_secs(8)),
            call_variable: Some("CODEX_TOOL_CALL_ID"),
            ..ShellTool::new(&["CODEX_THREAD_ID", "CODEX_TOOL_CALL_ID"], 10_000)
        }),
        sandbox: Some(SandboxSigns {
            title: "Codex",
            init_programs: &["codex-linux-sandbox"],
            shares_init_programs: false,
            variable: "CODEX_SANDBOX",
            ways_out: "Call agentctl's MCP tools instead: `run` launches under the same sandbox, and \
                `await` collects. If they are not offered, the user can run `agentctl setup codex` in \
                a terminal and restart Codex. With --allow-unsandboxed, that also lets a plain \
                agentctl command (no pipe, redirection, $(...) or here-document) run outside the sandbox",
        }),
        // The limit is 12,000 bytes for a model that it does not know, with the lines that it adds.
        mcp: Some(McpClient {
            call_limit: Duration::from_secs(300),
            session: CallSession::Meta { own: "threadId", root: Some("sessionId") },
            sends_sandbox_policy: true,
            sandboxed_turn_flags: Some(codex_server_flags),
            ..McpClient::new("codex-mcp-client", 11_500, Registry::CodexConfig)
        }),
        integration: Some(Integration {
            directory: |variables| named_or_in_home(variables, "CODEX_HOME", ".codex"),
            file: "hooks.json",
            wake: Some(WakeRoute::Queue),
            start_context: Capacity::Bytes(10_000),
            stop_reason: Capacity::Bytes(10_000),
            trusts_hooks_by_position: true,
            allow_rule: Some("rules/agentctl.rules"),
            steps: &[TRUST_IN_CODEX],
            processes: Processes {
                headless: &["exec", "e", "review"],
                server: &["app-server", "mcp-server"],
                writes_rollout: true,
                unloading: Some(Unloading {
                    after: Duration::from_secs(60),
                    locks: "thread-writer-locks",
                }),
                ..Processes::USUAL
            },
            shared_daemon: true,
            ..Integration::USUAL
        }),
        ..AgentCli::new(&codex::HARNESS)
    },
    AgentCli {
        tested: &["1.19.5", "2.2.5"],
        store_variables: &["XDG_DATA_HOME", "OPENCODE_DB", "OPENCODE_DISABLE_CHANNEL_DB"],
        session_variable: Some("OPENCODE_SESSION_ID"),
        shell_tool: Some(ShellTool {
            // It counts what follows the last newline as a line.
            max_lines: Some(1_999),
            kills_after: Some(Duration::from_secs(120)),
            ..ShellTool::new(&["OPENCODE_SESSION_ID", "OPENCODE"], 50 << 10)
        }),
        mcp: Some(McpClient {
            max_lines: Some(1_999),
            asks_before_tools: false,
            session: CallSession::Meta { own: "ai.opencode/sessionID", root: None },
            ..McpClient::new(
                "opencode",
                50_000,
                Registry::Json {
                    file: |_, directory| Some(directory.join("opencode.json")),
                    key: "mcp",
                    options: r#"{"type": "local", "command": [], "codemode": false}"#,
                },
            )
        }),
        integration: Some(Integration {
            directory: |variables| {
                path(variables, "OPENCODE_CONFIG_DIR").or_else(|| {
                    Some(
                        named_or_in_home(variables, "XDG_CONFIG_HOME", ".config")?.join("opencode"),
                    )
                })
            },
            file: "plugins/agentctl.js",
            hooks: Hooks::Plugin(include_str!("../plugins/opencode.js")),
            wake: Some(WakeRoute::Plugin),
            processes: Processes {
                headless: &["run", "acp"],
                server: &["serve", "web"],
                private_server: &["--stdio"],
                background_server: &["--service"],
                headless_uses_server: true,
                ..Processes::USUAL
            },
            reminds_in_new_turn: true,
            shared_daemon: true,
            ..Integration::USUAL
        }),
        ..AgentCli::new(&opencode::HARNESS)
    },
    AgentCli {
        tested: &["18.2.3", "18.3.4"],
        store_variables: &[
            "PI_CONFIG_DIR",
            "PI_CODING_AGENT_DIR",
            "PI_CODING_AGENT_SESSION_DIR",
            "OMP_PROFILE",
            "PI_PROFILE",
            "XDG_DATA_HOME",
        ],
        shell_tool: Some(ShellTool {
            imitates: &["CLAUDECODE"],
            max_line_bytes: Some(768),
            listens_for: Some(Duration::from_secs(60)),
            longest_wait: Some(Duration::from_secs(50)),
            has_filters: true,
            // The limit is 50 KiB, with the lines that it adds.
            ..ShellTool::new(&["OMPCODE"], 51_000)
        }),
        mcp: Some(McpClient {
            call_limit: Duration::from_secs(30),
            asks_before_tools: false,
            reports_interruption: false,
            ..McpClient::new(
                "omp-coding-agent",
                50_000,
                Registry::Json {
                    file: |_, directory| Some(directory.join("mcp.json")),
                    key: "mcpServers",
                    options: "{}",
                },
            )
        }),
        integration: Some(Integration {
            directory: omp_directory,
            file: "extensions/agentctl.js",
            hooks: Hooks::Plugin(include_str!("../plugins/omp.js")),
            wake: Some(WakeRoute::Plugin),
            processes: Processes {
                headless: &["-p", "--print", "--mode", "acp"],
                ..Processes::USUAL
            },
            ..Integration::USUAL
        }),
        ..AgentCli::new(&omp::HARNESS)
    },
    AgentCli {
        tested: &["0.72.0"],
        store_variables: &["GEMINI_CLI_HOME"],
        // The limit is 40,000 characters, with the lines that it adds. A Gemini that inherits the
        // second marker refuses to start.
        shell_tool: Some(ShellTool {
            kills_after: Some(Duration::from_secs(300)),
            ..ShellTool::new(&["GEMINI_CLI", "GEMINI_CLI_IN_SHELL"], 39_500)
        }),
        mcp: Some(McpClient {
            call_limit: Duration::from_secs(600),
            reports_interruption: false,
            shell_sandbox: Some(ShellSandbox::Gemini),
            session: CallSession::Hook {
                event: "BeforeTool",
                matcher: "mcp_agentctl_.*",
                reply_key: InputKey::ToolInput,
            },
            ..McpClient::new(
                "gemini-cli-mcp-client",
                39_000,
                Registry::Json {
                    file: |_, directory| Some(directory.join("settings.json")),
                    key: "mcpServers",
                    options: "{}",
                },
            )
        }),
        integration: Some(Integration {
            directory: |variables| {
                Some(named_or_in_home(variables, "GEMINI_CLI_HOME", "")?.join(".gemini"))
            },
            // Not SessionStart: Gemini does not send it after compaction, and on resuming it drops
            // a first prompt to which that hook has added anything.
            hooks: Hooks::Settings {
                start: "BeforeAgent",
                stop: "AfterAgent",
                blocks_on_failure: true,
            },
            steps: &[
                RESTART,
                "approve agentctl's commands when Gemini asks. A rule for `agentctl run *` allows \
                 every command",
            ],
            layers: Some(settings::GEMINI_LAYERS),
            reads_comments: true,
            denies_repeated_paths: true,
            ..Integration::USUAL
        }),
        ..AgentCli::new(&gemini::HARNESS)
    },
    AgentCli {
        store_variables: &["CURSOR_CONFIG_DIR", "CURSOR_DATA_DIR", "XDG_CONFIG_HOME"],
        ..AgentCli::new(&cursor::HARNESS)
    },
    AgentCli {
        prompt: Capacity::ARGUMENT,
        store_variables: &["ZCODE_STORAGE_DIR", "ZCODE_SESSION_DB_PATH", "ZCODE_SESSION_DB"],
        ..AgentCli::new(&zcode::HARNESS)
    },
    AgentCli {
        prompt: Capacity::ARGUMENT,
        store_variables: &["XDG_DATA_HOME"],
        ..AgentCli::new(&devin::HARNESS)
    },
    AgentCli::new(&acp::HARNESS),
    AgentCli {
        tested: &["0.19.0"],
        prompt: Capacity::ARGUMENT,
        store_variables: &["HERMES_HOME"],
        ..AgentCli::new(&hermes::HARNESS)
    },
    AgentCli {
        tested: &["2026.9.6"],
        store_variables: &["OPENCLAW_STATE_DIR", "OPENCLAW_PROFILE"],
        ..AgentCli::new(&openclaw::HARNESS)
    },
];

fn path(variables: Variables<'_>, name: &str) -> Option<PathBuf> {
    variables(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn named_or_in_home(variables: Variables<'_>, name: &str, default: &str) -> Option<PathBuf> {
    path(variables, name).or_else(|| Some(path(variables, "HOME")?.join(default)))
}

fn omp_directory(variables: Variables<'_>) -> Option<PathBuf> {
    let root = || {
        let name = path(variables, "PI_CONFIG_DIR").unwrap_or_else(|| ".omp".into());
        Some(path(variables, "HOME")?.join(name.strip_prefix("/").unwrap_or(&name)))
    };
    let profile = variables("OMP_PROFILE").or_else(|| variables("PI_PROFILE"));
    match profile.filter(|name| !name.is_empty() && name != "default") {
        Some(profile) => Some(root()?.join("profiles").join(profile).join("agent")),
        None => path(variables, "PI_CODING_AGENT_DIR").or_else(|| Some(root()?.join("agent"))),
    }
}
