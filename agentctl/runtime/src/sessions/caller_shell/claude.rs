//! How the variables of Claude Code's shell differ from those of its hooks.

use std::fs;
use std::path::{Path, PathBuf};

use super::{claude_settings, probe};
use crate::call::Call;
use crate::call::environment::{Environment, Variables};
use crate::call::error::Result;

/// The events whose hooks may write a script for the shell, in the order in which it reads them.
const SCRIPT_EVENTS: [&str; 4] = ["setup", "sessionstart", "cwdchanged", "filechanged"];

pub(super) fn shell_variables(
    call: &Call,
    of_hook: &Environment,
    session: Option<&str>,
) -> Result<Variables> {
    let home = claude_settings::home(of_hook);
    let mut scripts = Vec::from_iter(of_hook.path("CLAUDE_ENV_FILE").filter(|it| it.is_file()));
    if let (Some(home), Some(session)) = (&home, session.filter(|id| !id.contains(['/', '.']))) {
        scripts.extend(session_scripts(&home.join("session-env").join(session)));
    }
    if scripts.is_empty() {
        return Ok(of_hook.variables().clone());
    }
    let named = of_hook.path("SHELL").filter(|it| it.ends_with("zsh") || it.ends_with("bash"));
    probe::after_scripts(call, &named.unwrap_or("bash".into()), of_hook, &scripts)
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
