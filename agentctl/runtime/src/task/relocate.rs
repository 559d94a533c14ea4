//! Finds a program again when the path in a record leads nowhere, as after an upgrade by a version
//! manager. While that path works, it is used, whatever `PATH` and the config say now.

use std::process::Command;

use agentctl_journal::internal::{Fleet, Recipe};

use crate::call::Call;
use crate::call::config::Profile;
use crate::call::error::{PathError, Result};
use crate::call::program::is_executable;

/// The recipe, with its program where it is now.
pub(crate) fn recipe(call: &Call, recipe: &Recipe) -> Result<Recipe> {
    let setting = format!("adapters.{}.executable", recipe.harness);
    let configured = |mut profile: Profile| profile.adapters.remove(&recipe.harness)?.executable;
    let executable = program(call, &recipe.executable, &setting, configured)?;
    Ok(Recipe { executable, ..recipe.clone() })
}

/// Makes the CLI look for its sessions where the first turn left them.
pub(crate) fn restore_store(command: &mut Command, recipe: &Recipe) {
    for (name, value) in &recipe.store_variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}

/// Where the fleet's `multica` is now.
pub(crate) fn multica(call: &Call, fleet: &Fleet) -> Result<String> {
    program(call, &fleet.executable, "multica.executable", |profile| profile.multica.executable)
}

/// What the config names comes before `PATH`, so that a wrapper is not replaced by what it wraps.
fn program(
    call: &Call,
    recorded: &str,
    setting: &str,
    configured: impl FnOnce(Profile) -> Option<String>,
) -> Result<String> {
    if is_executable(recorded.as_ref()) {
        return Ok(recorded.into());
    }
    let configured = configured(call.settings()?.profile);
    let file_name = recorded.rsplit_once('/').map_or(recorded, |(_, name)| name);
    let name = configured.as_deref().unwrap_or(file_name);
    let found = call.locate_configured(name, setting)?;
    Ok(found.into_os_string().into_string().map_err(PathError::NotUtf8)?)
}
