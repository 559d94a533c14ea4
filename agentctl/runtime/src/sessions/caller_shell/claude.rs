//! How the variables of Claude Code's shell differ from those of its hooks.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::probe;
use crate::call::Call;
use crate::call::environment::{Environment, Variables};
use crate::call::error::Result;

/// The events whose hooks may write a script for the shell, in the order in which it reads them.
const SCRIPT_EVENTS: [&str; 4] = ["setup", "sessionstart", "cwdchanged", "filechanged"];
const MANAGED_SETTINGS: [&str; 2] = [
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
];

pub(super) fn shell_variables(
    call: &Call,
    of_hook: &Environment,
    session: Option<&str>,
) -> Result<Variables> {
    let home =
        of_hook.path("CLAUDE_CONFIG_DIR").or_else(|| Some(of_hook.path("HOME")?.join(".claude")));
    let mut scripts = Vec::from_iter(of_hook.path("CLAUDE_ENV_FILE").filter(|it| it.is_file()));
    if let (Some(home), Some(session)) = (&home, session.filter(|id| !id.contains(['/', '.']))) {
        scripts.extend(session_scripts(&home.join("session-env").join(session)));
    }
    let mut variables = if scripts.is_empty() {
        of_hook.variables().clone()
    } else {
        let named = of_hook.path("SHELL").filter(|it| it.ends_with("zsh") || it.ends_with("bash"));
        probe::after_scripts(call, &named.unwrap_or("bash".into()), of_hook, &scripts)?
    };
    for name in withheld_by_sandbox(home.as_deref(), of_hook) {
        variables.remove(OsStr::new(&name));
    }
    Ok(variables)
}

/// The scripts that hooks have written through `CLAUDE_ENV_FILE`, named `EVENT-hook-NUMBER.sh`.
fn session_scripts(directory: &Path) -> Vec<PathBuf> {
    let with_rank = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let (event, number) = name.strip_suffix(".sh")?.split_once("-hook-")?;
        let event = SCRIPT_EVENTS.iter().position(|&known| known == event)?;
        Some((event, number.parse::<u32>().ok()?, entry.path()))
    };
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut scripts: Vec<_> = entries.filter_map(with_rank).collect();
    scripts.sort();
    scripts.into_iter().map(|(_, _, path)| path).collect()
}

/// The names under `sandbox.credentials.envVars`, which a sandboxed shell lacks or sees masked.
fn withheld_by_sandbox(home: Option<&Path>, of_hook: &Environment) -> Vec<String> {
    let project = of_hook.path("CLAUDE_PROJECT_DIR").map(|it| it.join(".claude"));
    // From the weakest file to the strongest.
    let mut files = Vec::from_iter(home.map(|it| it.join("settings.json")));
    if let Some(project) = project {
        files.extend([project.join("settings.json"), project.join("settings.local.json")]);
    }
    files.extend(MANAGED_SETTINGS.map(PathBuf::from));

    let mut is_enabled = false;
    let mut names = Vec::new();
    for settings in files.iter().filter_map(|file| read_settings(file)) {
        is_enabled = settings["sandbox"]["enabled"].as_bool().unwrap_or(is_enabled);
        let listed = settings["sandbox"]["credentials"]["envVars"].as_array().into_iter().flatten();
        names.extend(listed.filter_map(|entry| entry["name"].as_str()).map(String::from));
    }
    if is_enabled { names } else { Vec::new() }
}

/// Claude Code itself skips a file that is not JSON.
fn read_settings(file: &Path) -> Option<Value> {
    fs::read_to_string(file).ok()?.trim_start_matches('\u{feff}').parse().ok()
}
