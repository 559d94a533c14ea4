//! Starts the process of a check.

use std::fs;
use std::path::Path;

use agentctl_harness::command_driver;
use agentctl_journal::internal::{Execution, Failure, FailureCode, Stream};

use super::environment;
use super::process::Process;
use crate::call::Call;

/// The check gets the variables that the agent got, and no input.
pub(super) fn spawn(call: &Call, work: &Execution) -> Result<Process, Failure> {
    let cannot_start = |why: String| Failure::new(FailureCode::SpawnFailed, why);
    let (Some(check), Some(directory)) = (work.check(), work.directory().map(Path::new)) else {
        return Err(cannot_start("there is no check to run".into()));
    };
    if !directory.is_dir() {
        return Err(cannot_start(format!("{} is gone", directory.display())));
    }
    let command = call.check_command(check, directory, |shell| {
        environment::command(call, work, &shell, directory)
    });
    let program = command.get_program().display().to_string();
    Process::spawn(work, command, Vec::new(), false, command_driver())
        .map_err(|error| cannot_start(format!("cannot start {program}: {error}")))
}

pub(super) fn remove_log(call: &Call, work: &Execution) {
    let _ = fs::remove_file(call.journal().side_files().log(work.id, Stream::Verify));
}
