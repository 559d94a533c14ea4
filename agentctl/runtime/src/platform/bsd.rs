//! What macOS tells through `ps`, having no `/proc`.

use std::process::{Command, Stdio};

use nix::unistd::Pid;

use super::processes::Process;

fn ps(args: &[&str]) -> Option<String> {
    let mut command = Command::new("/bin/ps");
    let output =
        command.args(args).env_clear().env("TZ", "UTC").stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// When a process started, to the second.
pub(super) fn start_time(pid: u32) -> Option<String> {
    ps(&["-o", "lstart=", "-p", &pid.to_string()]).map(|started| started.trim().to_owned())
}

/// A start time on macOS does not say which boot it belongs to, so we cannot prove that the process
/// is ours, and do not signal it.
pub(super) fn is_of_this_boot(_start_time: &str) -> bool {
    false
}

pub(super) fn processes() -> Option<Vec<Process>> {
    let read = |line: &str| {
        let mut fields = line.split_whitespace();
        let is_zombie = fields.next()?.starts_with('Z');
        let mut next_id = || fields.next()?.parse().ok().map(Pid::from_raw);
        Some(Process { pid: next_id()?, parent: next_id()?, group: next_id()?, is_zombie })
    };
    let table = ps(&["-A", "-o", "stat=", "-o", "pid=", "-o", "ppid=", "-o", "pgid="])?;
    Some(table.lines().filter_map(read).collect())
}

/// macOS does not show other processes' environments without more privileges.
pub fn head_start_of_shell(_variable: &str, _value: &str) -> Option<std::time::Duration> {
    None
}
