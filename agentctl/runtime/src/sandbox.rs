//! What a launch may do inside a sandbox that ends all of a command's processes with it.

use std::path::Path;

use agentctl_harness::CLIS;

use crate::environment::Environment;
use crate::platform;

/// Only the user may decide to leave the sandbox, so no reply offers these as a next action.
pub const WAYS_OUT: &str = "The user can run `agentctl setup codex --allow-unsandboxed` in a \
    terminal, which lets anything launched through agentctl run outside the sandbox, or start Codex \
    with `--sandbox danger-full-access`. That rule matches only a plain agentctl command, with no \
    pipe, redirection, $(...) or here-document";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sandbox {
    /// Linux: each command has its own pid namespace, so all that it starts dies with it.
    Namespace,
    /// macOS: only files and the network are restricted.
    Seatbelt,
}

impl Sandbox {
    /// On Linux no variable shows the sandbox: a command that a rule lets out has the same ones.
    pub fn detect(environment: &Environment) -> Option<Self> {
        let mut known = CLIS.iter().filter_map(|cli| cli.sandbox.as_ref());
        if cfg!(target_os = "linux") {
            let command_line = platform::init_command_line()?;
            let init = Path::new(command_line.split('\0').next()?);
            known.any(|signs| init.ends_with(signs.init_program)).then_some(Self::Namespace)
        } else {
            known.find_map(|signs| environment.variable(signs.variable)).map(|_| Self::Seatbelt)
        }
    }
}

/// The next step for a journal that cannot be written, if a sandbox is the likely cause.
pub fn unwritable_journal_remedy(environment: &Environment) -> Option<String> {
    Sandbox::detect(environment).map(|_| {
        format!(
            "Codex's sandbox forbids writing there, unless Codex is started with `--sandbox \
             workspace-write --add-dir` and the journal's directory. {WAYS_OUT}"
        )
    })
}
