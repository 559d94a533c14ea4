//! What is kept of an order, so that `resume` can give it to another owner.
//!
//! It is one line of JSON, and then the prompt. The record has everything else.

use std::collections::BTreeSet;

use agentctl_guard::internal::CALLER_VARIABLES;
use serde::{Deserialize, Serialize};

use super::handoff::CommandLine;
use crate::call::environment::Environment;
use crate::documents::json_line;

/// The variables that differ between any two terminals, logins or agents' sessions. A name that
/// ends in `*` stands for all that begin like it.
const PASSING_VARIABLES: &str = "_ COLORFGBG COLORTERM COLUMNS LINES OLDPWD PWD SHLVL STY TERM* \
    WINDOW* DISPLAY WAYLAND_DISPLAY XAUTHORITY GPG_TTY LC_TERMINAL* SSH_CLIENT SSH_CONNECTION \
    SSH_TTY XDG_SESSION_* XDG_SEAT XDG_VTNR DBUS_SESSION_* SESSION_MANAGER INVOCATION_ID \
    JOURNAL_STREAM SYSTEMD_EXEC_PID SECURITYSESSIONID XPC_* __CF* TMUX* ZELLIJ* ALACRITTY_* \
    GHOSTTY_* GNOME_TERMINAL_* ITERM_* KITTY_* KONSOLE_* VSCODE_* VTE_* WEZTERM_* WT_* NO_COLOR \
    PAGER GIT_PAGER GH_PAGER GIT_EDITOR AGENTCTL_EXECUTION_ID AGENTCTL_JOURNAL AGENTCTL_CONFIG \
    AGENTCTL_OUTPUT* AGENTCTL_SUBAGENT_* CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_SSE_PORT \
    CLAUDE_PROJECT_DIR CODEX_CI CODEX_MANAGED_* CODEX_SANDBOX*";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct KeptInput {
    pub command: Option<CommandLine>,
    /// The names of the variables that the launch had. Their values are never kept.
    pub variables: BTreeSet<String>,
    #[serde(skip)]
    pub prompt: Vec<u8>,
}

impl KeptInput {
    pub(crate) fn encode(
        command: Option<&CommandLine>,
        prompt: &[u8],
        environment: &Environment,
    ) -> Vec<u8> {
        let variables = lasting_variables(environment);
        let mut bytes =
            json_line(&Self { command: command.cloned(), variables, ..Self::default() });
        bytes.extend(prompt);
        bytes
    }

    pub(crate) fn decode(bytes: &[u8]) -> serde_json::Result<Self> {
        let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
        let head: Self = serde_json::from_slice(parts.next().unwrap_or_default())?;
        Ok(Self { prompt: parts.next().unwrap_or_default().into(), ..head })
    }
}

/// The names of the variables that work may depend on.
fn lasting_variables(environment: &Environment) -> BTreeSet<String> {
    let is_passing = |name: &str| {
        let mut patterns = PASSING_VARIABLES.split_whitespace().chain(CALLER_VARIABLES);
        patterns.any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == pattern,
        })
    };
    let names = environment.variables().keys().filter_map(|name| name.to_str());
    names.filter(|name| !is_passing(name)).map(String::from).collect()
}
