//! Holds a call to the sandbox of a CLI that sends no policy, and so has to be judged by its settings.

use std::ffi::OsStr;

use agentctl_harness::{AgentCli, ShellSandbox};
use serde_json::Value;

use super::claude_sandbox::ClaudeSandbox;
use super::claude_settings::settings_text;
use super::{Launch, adopt};
use crate::call::Call;
use crate::call::bubblewrap::Bubblewrap;
use crate::call::environment::Environment;
use crate::call::error::{Error, Result};
use crate::documents::{Code, Problem};

/// If the shell of `cli` is in a sandbox, this marks the call as sandboxed, and either narrows its
/// launch or refuses it. `server` is the environment in which the CLI started this server.
pub fn adopt_sandbox(
    call: &mut Call,
    server: &Environment,
    cli: &AgentCli,
    launch: Option<Launch>,
) -> Result<()> {
    let bubblewrap = match cli.mcp.as_ref().and_then(|client| client.shell_sandbox) {
        Some(ShellSandbox::Claude) => {
            let project = call.environment.path("CLAUDE_PROJECT_DIR");
            let project = project.as_ref().unwrap_or(&server.directory);
            let Some(sandbox) = ClaudeSandbox::find(server, project) else { return Ok(()) };
            let mut variables = call.environment.variables().clone();
            for name in sandbox.withheld_variables() {
                variables.remove(OsStr::new(name));
            }
            adopt(call, variables);
            if sandbox.exempts_agentctl() {
                return Ok(());
            }
            launch.map(|launch| narrow(call, &sandbox, launch)).transpose()?
        }
        Some(ShellSandbox::Gemini) if gemini_sandboxes_tools(cli, server) => {
            if launch.is_some() {
                return Err(refusal(
                    "launched work would run outside the sandbox of Gemini's security.toolSandboxing",
                    "turn that setting off and start Gemini with --sandbox, which holds launched \
                     work too",
                ));
            }
            None
        }
        _ => return Ok(()),
    };
    if let Some(client) = &mut call.client {
        client.is_sandboxed = true;
        client.bubblewrap = bubblewrap;
    }
    Ok(())
}

fn narrow(call: &Call, sandbox: &ClaudeSandbox<'_>, launch: Launch) -> Result<Bubblewrap> {
    let narrowed = match launch {
        Launch::Command => sandbox.policy(&call.environment.directory).and_then(Bubblewrap::new),
        Launch::Agent => Err("an agent needs the network and its home".into()),
    };
    narrowed.map_err(|cause| {
        refusal(
            &format!("this work cannot be kept within Claude Code's sandbox ({cause})"),
            "add \"agentctl *\" to sandbox.excludedCommands in ~/.claude/settings.json, which lets \
             all launched work out of the sandbox",
        )
    })
}

/// Any file that turns it on counts, because Gemini ignores some files that we cannot tell from the
/// rest, such as those of a project that is not trusted.
fn gemini_sandboxes_tools(cli: &AgentCli, server: &Environment) -> bool {
    let variables = |name: &str| server.get(name);
    let Some(integration) = &cli.integration else { return false };
    let Some(layers) = &integration.layers else { return false };
    let home = (integration.directory)(&variables).unwrap_or_default();
    let mut files = (layers.defaults)(&variables, &home);
    files.push(home.join(integration.file));
    files.extend(layers.project.iter().map(|file| server.directory.join(file)));
    files.extend(layers.managed_files(&variables, &home));
    files.iter().map(|file| settings_text(file)).any(|text| {
        let mut json = text.clone();
        let is_stripped = json_strip_comments::strip(&mut json).is_ok();
        match json.parse::<Value>() {
            // A string here names a variable, which Gemini expands.
            Ok(settings) if is_stripped => {
                !matches!(settings["security"]["toolSandboxing"], Value::Null | Value::Bool(false))
            }
            // Gemini does not start with such a file, so it has read an earlier version of it.
            _ => text.contains("toolSandboxing"),
        }
    })
}

fn refusal(cause: &str, users_step: &str) -> Error {
    let message =
        format!("{cause}, so nothing was started. Use your shell, or ask the user to {users_step}");
    Problem::new(Code::AuthorizationDenied, "access_exceeds_caller", message).into()
}
