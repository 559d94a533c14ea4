//! How each CLI's terminal UI is started, so that it shows no dialog and runs commands unasked.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Launcher, codex};
use crate::RealCli;
use crate::real_cli::API_KEY;

/// A CLI's terminal UI, in one of the ways in which it can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tui {
    /// Claude Code.
    Claude,
    /// Codex, running its threads in its own process.
    Codex,
    /// Codex, running its threads in a daemon that outlives the terminal.
    CodexDaemon,
    /// OpenCode 1.
    OpenCode1,
    /// OpenCode 2, running its sessions in a shared service that outlives the terminal.
    OpenCode2,
    /// Oh My Pi.
    Omp,
}

impl Tui {
    /// The CLI to [configure](RealCli::configure) for it.
    pub fn cli(self) -> RealCli {
        match self {
            Self::Claude => RealCli::Claude,
            Self::Codex | Self::CodexDaemon => RealCli::Codex,
            Self::OpenCode1 => RealCli::OpenCode1,
            Self::OpenCode2 => RealCli::OpenCode2,
            Self::Omp => RealCli::Omp,
        }
    }

    /// Records the answers to the CLI's first-run questions, and returns the command to start it.
    pub(super) fn prepare(self, launcher: &Launcher) -> Command {
        let cli = self.cli();
        let mut command = launcher.command(cli);
        command.env("TERM", "xterm-256color").env("LANG", "C.UTF-8");
        match self {
            Self::Claude => {
                onboard_claude(&launcher.home, &launcher.directory);
                // Root may not bypass permissions, so the tools are allowed by name.
                command.args(["--allowedTools", "Bash,Agent", "--permission-mode", "dontAsk"]);
                command.args(["--model", cli.model()]);
                // A suggestion for the next prompt would be a model request after every turn.
                command.env("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION", "false");
            }
            Self::Codex | Self::CodexDaemon => {
                codex::trust_directory_and_hooks(launcher);
                command.args(["--sandbox", "danger-full-access"]);
                if self == Self::CodexDaemon {
                    codex::start_daemon(launcher);
                } else {
                    command.arg("--no-daemon");
                }
            }
            Self::OpenCode1 => {
                command.arg("--auto");
            }
            Self::OpenCode2 => {
                choose_service_port(&launcher.home);
                command.arg("--auto");
            }
            Self::Omp => {
                command.args(["--model", cli.model()]).env("OMP_SKIP_SETUP", "1");
            }
        }
        command
    }

    /// Text that is on the screen once the CLI takes prompts.
    pub(super) fn ready_text(self) -> &'static str {
        match self {
            Self::Claude => "don't ask on",
            _ => "mock-model",
        }
    }

    /// Text that is on the screen only while a turn runs.
    pub(super) fn busy_text(self) -> &'static str {
        match self {
            Self::Claude | Self::Codex | Self::CodexDaemon => "esc to interrupt",
            Self::OpenCode1 | Self::OpenCode2 => "esc interrupt",
            Self::Omp => "⎋",
        }
    }
}

/// Claude Code keeps its own state in the same file, which a second terminal must not lose.
fn onboard_claude(home: &Path, directory: &Path) {
    let file = home.join(".claude.json");
    let known = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let mut state: Value = known.unwrap_or_default();
    state["hasCompletedOnboarding"] = json!(true);
    state["customApiKeyResponses"] = json!({"approved": [API_KEY], "rejected": []});
    state["projects"][&*directory.to_string_lossy()]["hasTrustDialogAccepted"] = json!(true);
    fs::write(file, state.to_string()).expect("write Claude Code's state");
}

/// OpenCode 2's service has a fixed port by default, which tests that run at once cannot share.
fn choose_service_port(home: &Path) {
    let file = home.join(".config/opencode/service.json");
    // A second terminal must find the first one's service.
    if !file.exists() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind a loopback port");
        let port = listener.local_addr().expect("read the bound address").port();
        fs::write(file, json!({"port": port}).to_string()).expect("write the service's settings");
    }
}
