//! Runs the programs that tell us about a shell. Those that tell of its variables end in `env -0`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::{parse_variables, unavailable};
use crate::call::Call;
use crate::call::environment::{Environment, Variables};
use crate::call::error::Result;
use crate::platform::helper::Setup;

pub(super) const TIMEOUT: Duration = Duration::from_secs(25);
pub(super) const PRINT_VARIABLES: [&str; 2] = ["/usr/bin/env", "-0"];

/// The variables that `shell` exports after it has started in `environment` and read `scripts`.
pub(super) fn after_scripts(
    call: &Call,
    shell: &Path,
    environment: &Environment,
    scripts: &[PathBuf],
) -> Result<Variables> {
    // As in the CLIs themselves, a script that fails does not stop the others.
    let print = PRINT_VARIABLES.join(" ");
    let source =
        format!(r#"for _script in "$@"; do . "$_script"; done >/dev/null 2>&1; exec {print}"#);
    let mut command = environment.command(shell);
    if shell.ends_with("zsh") {
        // Otherwise it would read the user's `.zshenv`, whose variables no policy has filtered.
        command.arg("-f");
    }
    command.args(["-c", &source]).arg(shell).args(scripts);
    printed_by(call, command)
}

pub(super) fn printed_by(call: &Call, command: Command) -> Result<Variables> {
    let program = command.get_program().display().to_string();
    match output_of(call, command) {
        Ok(block) => Ok(parse_variables(&block)),
        Err(error) => Err(unavailable(format_args!("{program}: {error}"))),
    }
}

/// The error leaves out the program's stderr, which may quote a secret.
pub(super) fn output_of(call: &Call, command: Command) -> io::Result<Vec<u8>> {
    let mut helper = Setup { ends_with_thread: true, ..Setup::within(TIMEOUT) }.start(command)?;
    let finished = helper.finish(&mut || call.interrupt.raised().is_none())?;
    match finished.status.code() {
        Some(0) => Ok(finished.stdout),
        Some(code) => Err(io::Error::other(format!("it exited with status {code}"))),
        None => Err(io::Error::other("it was killed")),
    }
}
