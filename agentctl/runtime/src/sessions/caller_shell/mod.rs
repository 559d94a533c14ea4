//! Gives a tool call the variables that its caller's shell has, and holds it to that shell's limits.
//!
//! The MCP server's own variables will not do. Codex and Gemini withhold many from it that their
//! shells have, OMP gives it a project's `.env` that its shell does not get, and OpenCode 2 leaves it
//! those of the first session. Variables hold secrets, so they are only ever passed in memory.

mod claude;
mod claude_sandbox;
mod claude_settings;
mod codex;
pub mod holder;
mod probe;
mod rules;
mod sandbox;
mod turn_context;

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentctl_guard::internal::CALLER_VARIABLES;
use agentctl_harness::AgentCli;

use self::codex::CodexProcess;
pub use self::rules::check_codex_rules;
pub use self::sandbox::adopt_sandbox;
pub use self::turn_context::recorded_profile;
use crate::call::Call;
use crate::call::config::{CONFIG_VARIABLE, PROFILE_VARIABLE};
use crate::call::environment::{
    CAPTURE_VARIABLE, EXECUTION_VARIABLE, Environment, JOURNAL_VARIABLE, Variables,
};
use crate::call::error::{Error, Result};
use crate::documents::{Code, Problem};

/// These tie work to its journal and its parent, so no policy for the shell applies to them.
const OWN_VARIABLES: [&str; 5] =
    [CAPTURE_VARIABLE, CONFIG_VARIABLE, EXECUTION_VARIABLE, JOURNAL_VARIABLE, PROFILE_VARIABLE];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Launch {
    Command,
    Agent,
}

/// Takes the variables that a hook or a plugin of `cli` has left with a [`holder`].
pub fn adopt_held(
    call: &mut Call,
    ticket: &str,
    cli: Option<&AgentCli>,
    session: Option<&str>,
) -> Result<()> {
    let mut variables = holder::claim(ticket)?;
    if cli.and_then(|cli| cli.mcp.as_ref()).is_some_and(|client| client.has_session_scripts) {
        let of_hook = Environment::new(variables, call.environment.directory.clone());
        variables = claude::shell_variables(call, &of_hook, session)?;
    }
    adopt(call, variables);
    Ok(())
}

/// Takes the variables of the Codex that runs as `launcher`, and completes the call's confinement
/// with what Codex does not send. `threads` are the calling conversation and the main one above it.
///
/// If that Codex cannot be seen, the call keeps the server's few variables, and gets no network.
pub fn adopt_codex(
    call: &mut Call,
    launcher: &Path,
    threads: &[&str],
    launch: Launch,
) -> Result<()> {
    let Some(codex) = CodexProcess::find(launcher) else { return Ok(()) };
    let mut variables = codex.shell_variables(call, threads)?;
    let confinement = call.client.as_mut().and_then(|client| client.confinement.as_mut());
    let is_confined = confinement.is_some();
    if let Some(confinement) = confinement {
        confinement.may_have_proxy = codex.may_have_proxy();
        let names = variables.keys().filter_map(|name| name.to_str()).chain(OWN_VARIABLES);
        confinement.launcher_flags = codex.flags_that_pass_only(names);
    }
    // An agent CLI needs its home and the keys that the user has listed for the server. So does the
    // launcher, whose flags keep them from the command.
    if is_confined || launch == Launch::Agent {
        for (name, value) in call.environment.variables() {
            variables.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
    if launch == Launch::Agent {
        append_search_path(&mut variables, &call.environment);
    }
    adopt(call, variables);
    Ok(())
}

/// A login shell may reset `PATH`, and so lose the agent CLIs that a version manager has installed.
fn append_search_path(variables: &mut Variables, server: &Environment) {
    let (Some(path), Some(of_server)) = (variables.get_mut(OsStr::new("PATH")), server.get("PATH"))
    else {
        return;
    };
    if *path != of_server {
        path.push(":");
        path.push(of_server);
    }
}

/// The variables that say who is calling stay the server's, so that a launch has the same caller as
/// the call that collects it.
fn adopt(call: &mut Call, mut variables: Variables) {
    for name in OWN_VARIABLES.into_iter().chain(CALLER_VARIABLES) {
        match call.environment.get(name) {
            Some(value) => variables.insert(name.into(), value),
            None => variables.remove(OsStr::new(name)),
        };
    }
    call.environment = Environment::new(variables, call.environment.directory.clone());
}

/// Reads `NAME=VALUE` entries, each of which ends with a NUL.
fn parse_variables(block: &[u8]) -> Variables {
    let text = |bytes| OsString::from(OsStr::from_bytes(bytes));
    let entries = block.split(|&byte| byte == 0).filter_map(|entry| {
        let equals = entry.iter().position(|&byte| byte == b'=').filter(|&at| at > 0)?;
        Some((text(&entry[..equals]), text(&entry[equals + 1..])))
    });
    entries.collect()
}

/// `cause` goes to the model, so it must not quote a variable or a file that may hold one.
fn unavailable(cause: impl Display) -> Error {
    let message = format!(
        "the variables of your shell could not be read ({cause}), so nothing was started. Call the \
         tool again. If that fails too, ask the user to run `agentctl doctor`"
    );
    Problem::new(Code::DependencyUnavailable, "shell_variables_unavailable", message).into()
}
