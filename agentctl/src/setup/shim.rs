//! Finds the path by which agentctl will still be reached after an upgrade.
//!
//! A version manager puts a *shim* on `PATH`: a script, or a link to the manager itself, which starts
//! the chosen version from a directory that the next upgrade deletes.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use agentctl_runtime::Call;
use agentctl_runtime::call::program::OWN_NAME;
use serde_json::Value;

use crate::probe;

const PATIENCE: Duration = Duration::from_secs(15);

/// The shim that starts this binary, or else the binary's own most lasting path. It runs the other
/// programs on `PATH` that are called agentctl, so it is too slow for a hook.
pub fn lasting_program(call: &Call) -> PathBuf {
    static SHIM: OnceLock<Option<PathBuf>> = OnceLock::new();
    let programs = call.programs();
    let shim = SHIM.get_or_init(|| {
        // The shim need not come first, since it may have put the version's directory before it.
        let mut candidates = programs.all_on_path(OWN_NAME.as_ref());
        candidates
            .find(|it| it.is_absolute() && !programs.is_own(it) && starts_this_binary(call, it))
    });
    shim.clone().unwrap_or_else(|| programs.own())
}

/// Whether the command `agentctl` runs this binary, be it through a shim.
pub fn is_on_path(call: &Call) -> bool {
    let programs = call.programs();
    programs.own_name() == OWN_NAME || programs.on_path(OWN_NAME) == Some(lasting_program(call))
}

fn starts_this_binary(call: &Call, program: &Path) -> bool {
    let executable = |line: &str| {
        line.parse::<Value>().ok()?["result"]["executable"].as_str().map(PathBuf::from)
    };
    let deadline = Instant::now() + PATIENCE;
    let answer = probe::ask(program, &["version", "--output", "json"], "", deadline, executable);
    answer.is_ok_and(|executable| call.programs().is_own(&executable))
}
