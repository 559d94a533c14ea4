//! What macOS tells through `ps`, having no `/proc`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::unistd::Pid;

use super::description::Description;
use super::processes::Process;

fn ps(args: &[&str]) -> Option<String> {
    output_of("/bin/ps", args)
}

fn output_of(program: &str, args: &[&str]) -> Option<String> {
    let mut command = Command::new(program);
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

/// macOS has no pid namespaces.
pub(super) fn is_out_of_sight(_start_time: &str) -> bool {
    false
}

/// `ps` joins the arguments with spaces, so one that holds a space is taken for several.
fn descriptions(selection: &[&str]) -> Vec<Description> {
    let read = |line: &str| {
        let mut fields = line.split_whitespace();
        fields.next().filter(|state| !state.starts_with('Z'))?;
        let (pid, parent) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let has_terminal = !fields.next()?.starts_with('?');
        Some(Description { pid, parent, has_terminal, argv: fields.map(Into::into).collect() })
    };
    let columns = ["-ww", "-o", "stat=", "-o", "pid=", "-o", "ppid=", "-o", "tty=", "-o", "args="];
    ps(&[selection, &columns].concat()).unwrap_or_default().lines().filter_map(read).collect()
}

pub(super) fn describe(pid: u32) -> Option<Description> {
    descriptions(&["-p", &pid.to_string()]).pop().filter(|it| it.pid != it.parent)
}

pub(super) fn describe_all() -> Vec<Description> {
    descriptions(&["-A"])
}

pub(super) fn directory(pid: u32) -> Option<PathBuf> {
    let fields = output_of("/usr/sbin/lsof", &["-a", "-d", "cwd", "-Fn", "-p", &pid.to_string()])?;
    fields.lines().find_map(|line| line.strip_prefix('n')).map(PathBuf::from)
}

pub(super) fn executable(pid: u32) -> Option<PathBuf> {
    ps(&["-o", "comm=", "-p", &pid.to_string()]).map(|path| path.trim().into())
}

/// `lsof` fails if it finds nothing.
pub(super) fn has_open(pid: u32, file: &Path) -> bool {
    output_of("/usr/sbin/lsof", &["-a", "-p", &pid.to_string(), "--", &file.to_string_lossy()])
        .is_some()
}

pub(super) fn variable(_pid: u32, _name: &str) -> Option<String> {
    None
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
