//! What macOS tells about processes, having no `/proc`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use jiff::Timestamp;
use nix::libc::{SZOMB, proc_bsdshortinfo};
use nix::unistd::Pid;

use super::description::Description;
use super::processes::ProcessRow;
use super::{libproc, procargs};

fn output_of(program: &str, args: &[&str]) -> Option<String> {
    let mut command = Command::new(program);
    let output = command.args(args).env_clear().stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// When a process started, to the second. Earlier releases stored what `ps` prints in UTC, so this
/// has the same form.
pub(super) fn start_time(pid: u32) -> Option<String> {
    let seconds: i64 = libproc::start_time(pid.try_into().ok()?)?.try_into().ok()?;
    Some(Timestamp::from_second(seconds).ok()?.strftime("%a %b %e %H:%M:%S %Y").to_string())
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

/// The arguments are empty if macOS does not show them.
pub(super) fn describe(pid: u32) -> Option<Description> {
    let id: i32 = pid.try_into().ok()?;
    let it: proc_bsdshortinfo = libproc::summary(id)?;
    // The kernel's own process is its own parent.
    (it.pbsi_status != SZOMB && it.pbsi_ppid != pid).then(|| Description {
        pid,
        parent: it.pbsi_ppid,
        has_terminal: it.pbsi_flags & libproc::HAS_TERMINAL != 0,
        argv: procargs::argv(&libproc::arguments(id).unwrap_or_default()),
    })
}

pub(super) fn describe_all() -> Vec<Description> {
    let pids = libproc::pids().into_iter().flatten();
    pids.filter_map(|pid| describe(pid.try_into().ok()?)).collect()
}

pub(super) fn directory(pid: u32) -> Option<PathBuf> {
    let fields = output_of("/usr/sbin/lsof", &["-a", "-d", "cwd", "-Fn", "-p", &pid.to_string()])?;
    fields.lines().find_map(|line| line.strip_prefix('n')).map(PathBuf::from)
}

pub(super) fn executable(pid: u32) -> Option<PathBuf> {
    libproc::executable(pid.try_into().ok()?)
}

/// `lsof` fails if it finds nothing.
pub(super) fn has_open(pid: u32, file: &Path) -> bool {
    output_of("/usr/sbin/lsof", &["-a", "-p", &pid.to_string(), "--", &file.to_string_lossy()])
        .is_some()
}

pub(super) fn variable(_pid: u32, _name: &str) -> Option<String> {
    None
}

pub(super) fn processes() -> Option<Vec<ProcessRow>> {
    let read = |pid: i32| {
        let it: proc_bsdshortinfo = libproc::summary(pid)?;
        let [parent, group] = [it.pbsi_ppid, it.pbsi_pgid].map(|id| Pid::from_raw(id as i32));
        Some(ProcessRow {
            pid: Pid::from_raw(pid),
            parent,
            group,
            is_zombie: it.pbsi_status == SZOMB,
        })
    };
    let table: Vec<ProcessRow> = libproc::pids()?.into_iter().filter_map(read).collect();
    // If even this process is not shown, an empty table must not pass for "all have ended".
    (!table.is_empty()).then_some(table)
}

/// macOS does not show other processes' environments without more privileges.
pub fn head_start_of_shell(_variable: &str, _value: &str) -> Option<std::time::Duration> {
    None
}
