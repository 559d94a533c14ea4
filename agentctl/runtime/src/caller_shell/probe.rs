//! Learns a set of variables by running a program that ends in `env -0`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{parse_variables, unavailable};
use crate::call::Call;
use crate::environment::{Environment, Variables};
use crate::error::Result;
use crate::remote::subprocess::Subprocess;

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
    let source = format!(r#"for _script do . "$_script"; done >/dev/null 2>&1; exec {print}"#);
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
    let run = || {
        let mut process = Subprocess::start(command, Vec::new())?;
        let mut keep_going = || call.interrupt.raised().is_none();
        let variables = parse_variables(process.output(&mut keep_going)?);
        match process.exit_code() {
            Some(0) => Ok(variables),
            Some(code) => Err(io::Error::other(format!("it exited with status {code}"))),
            None => Err(io::Error::other("it was killed")),
        }
    };
    run().map_err(|error| unavailable(format_args!("{program}: {error}")))
}
