//! The sandbox policy that Codex sends with each call.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use agentctl_runtime::Confinement;
use agentctl_runtime::call::environment::Environment;
use agentctl_runtime::documents::{Code, Problem};
use agentctl_runtime::sessions::caller_shell;
use serde_json::Value;

#[derive(Debug)]
pub(super) struct Policy {
    pub directory: PathBuf,
    /// Codex itself. It names it only to a server that runs on the same machine as its shell.
    pub launcher: Option<PathBuf>,
    /// `None` if Codex does not confine its own commands.
    pub confinement: Option<Confinement>,
}

impl Policy {
    /// Reads it from a call's `_meta`, and corrects it by what Codex has recorded of the turn.
    pub(super) fn of_call(meta: &Value, environment: &Environment) -> Result<Self, Problem> {
        let turn = &meta["x-codex-turn-metadata"];
        let launcher = meta["codex/sandbox-launcher"]["codexExecutable"].as_str();
        let launcher = launcher.map(PathBuf::from).filter(|path| path.is_absolute());
        let mut state = meta["codex/sandbox-state"].clone();
        let directory = state["sandboxCwd"].as_str().and_then(path_of_url).ok_or_else(missing)?;
        if let (Some(thread), Some(id)) = (meta["threadId"].as_str(), turn["turn_id"].as_str())
            && let Some(profile) = caller_shell::recorded_profile(environment, thread, id)
        {
            state["permissionProfile"] = profile;
        }

        let profile = &state["permissionProfile"];
        let mode = turn["sandbox_mode"].as_str();
        if mode.is_some_and(|mode| is_wider_than(mode, profile)) {
            return Err(outdated());
        }
        let is_external = profile["type"] == "external" || mode == Some("external-sandbox");
        let confinement = match &launcher {
            _ if profile["type"] == "disabled" => None,
            // Codex relies on a sandbox around itself, and this server is inside that one too.
            Some(_) if is_external => None,
            Some(launcher) if profile.is_object() => {
                Some(Confinement::new(launcher.clone(), state, directory.clone()))
            }
            _ => return Err(missing()),
        };
        Ok(Self { directory, launcher, confinement })
    }
}

/// Whether `profile` allows more than a turn in `mode` can have. The mode is always up to date.
fn is_wider_than(mode: &str, profile: &Value) -> bool {
    let is_unconfined = profile["type"] == "disabled" || profile["type"] == "external";
    let mut entries = profile["file_system"]["entries"].as_array().into_iter().flatten();
    let writes = entries.any(|entry| entry["access"] == "write");
    match mode {
        "read-only" => is_unconfined || writes,
        "workspace-write" => is_unconfined,
        _ => false,
    }
}

fn missing() -> Problem {
    let message =
        "Codex did not send its sandbox policy with this call, so nothing was done. Upgrade Codex";
    Problem::new(Code::AuthorizationDenied, "sandbox_policy_missing", message)
}

fn outdated() -> Problem {
    let message = "Codex sent the sandbox policy of an earlier turn, which allows more than the \
                   present one, so nothing was done. Ask the user to start a new thread";
    Problem::new(Code::AuthorizationDenied, "sandbox_policy_outdated", message)
}

fn path_of_url(url: &str) -> Option<PathBuf> {
    let encoded = url.strip_prefix("file://").filter(|path| path.starts_with('/'))?;
    Some(OsString::from_vec(percent_encoding::percent_decode_str(encoded).collect()).into())
}
