//! What launched work finds in its environment.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use agentctl_journal::internal::{Digest, Execution, create_private_dir};

use crate::call::Call;
use crate::call::config::{CONFIG_VARIABLE, PROFILE_VARIABLE};
use crate::call::environment::EXECUTION_VARIABLE;
use crate::call::program::OWN_NAME;
use crate::workspace::LOCATION_VARIABLES;

/// A command that runs in `cwd`, and whose launches become the children of `work`.
pub(super) fn command(call: &Call, work: &Execution, program: &OsStr, cwd: &Path) -> Command {
    let mut command = call.unattributed_command(program, cwd);
    command.env(EXECUTION_VARIABLE, work.id.to_string()).env_remove(PROFILE_VARIABLE);
    if work.workspace.is_some() {
        for name in LOCATION_VARIABLES {
            command.env_remove(name);
        }
    }
    command.envs(call.runtime.config.path().map(|path| (CONFIG_VARIABLE, path)));
    command.envs(call.runtime.config.profile.iter().map(|name| (PROFILE_VARIABLE, name)));
    command.envs(path_with_this_binary(call).map(|path| ("PATH", path)));
    command
}

/// A `PATH` on which `agentctl` is this binary and no other program changes its meaning.
/// `None` if the present one will do.
fn path_with_this_binary(call: &Call) -> Option<OsString> {
    let (own, programs) = (&call.programs().own(), call.programs());
    let mut path = programs.search_path();
    match programs.on_path(OWN_NAME) {
        Some(found) if found.is_absolute() && programs.is_own(&found) => return None,
        None if own.ends_with(OWN_NAME) => path.push(own.parent()?.into()),
        _ => path.insert(0, directory_with_only(call, own)?),
    }
    env::join_paths(path).ok()
}

fn directory_with_only(call: &Call, own: &Path) -> Option<PathBuf> {
    let digest = Digest::of(own.as_os_str().as_encoded_bytes()).to_string();
    let directory = call.journal().side_files().root().join("bin").join(digest.get(7..23)?);
    create_private_dir(&directory).ok()?;
    let link = directory.join(OWN_NAME);
    // It fails if an earlier launch made the link, which is just as good.
    let _ = symlink(own, &link);
    call.programs().is_own(&link).then_some(directory)
}
