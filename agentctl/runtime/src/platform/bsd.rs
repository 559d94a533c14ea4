//! What macOS tells about processes, having no `/proc`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use nix::libc::{SZOMB, proc_bsdshortinfo};
use nix::unistd::Pid;

use super::description::Description;
use super::helper::{Finished, Setup};
use super::processes::ProcessRow;
use super::{libproc, procargs};

/// When a process started, to the second. Earlier releases stored what `ps` prints in UTC, so this
/// has the same form.
pub(super) fn start_time(pid: u32) -> Option<String> {
    let seconds: i64 = libproc::start_time(pid.try_into().ok()?)?.as_secs().try_into().ok()?;
    Some(Timestamp::from_second(seconds).ok()?.strftime("%a %b %e %H:%M:%S %Y").to_string())
}

/// A sandbox may hide it.
pub(super) fn boot() -> Option<String> {
    libproc::boot_session()
}

pub(super) fn is_of_this_boot(_start_time: &str, its_boot: Option<&str>) -> bool {
    its_boot.is_some() && its_boot == boot().as_deref()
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

pub(super) fn pids() -> impl Iterator<Item = u32> {
    libproc::pids().into_iter().flatten().filter_map(|pid| pid.try_into().ok())
}

pub(super) fn directory(pid: u32) -> Option<PathBuf> {
    libproc::directory(pid.try_into().ok()?)
}

pub(super) fn executable(pid: u32) -> Option<PathBuf> {
    libproc::executable(pid.try_into().ok()?)
}

/// `lsof` fails if it finds nothing.
pub(super) fn has_open(pid: u32, file: &Path) -> bool {
    let mut lsof = Command::new("/usr/sbin/lsof");
    lsof.args(["-a", "-p", &pid.to_string(), "--"]).arg(file).env_clear();
    run_lsof(lsof).is_some_and(|finished| finished.status.success())
}

/// `lsof` can hang on a network mount that has gone away.
pub(super) fn run_lsof(lsof: Command) -> Option<Finished> {
    Setup::within(Duration::from_secs(25)).run(lsof).ok()
}

pub(super) fn environment(pid: u32) -> Option<Vec<String>> {
    Some(procargs::environment(&libproc::arguments(pid.try_into().ok()?)?))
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

/// How long before this process the oldest of its ancestors started that had the variable `name` set
/// to `value`, with no ancestor in between that had not.
pub fn head_start_of_shell(name: &str, value: &str) -> Option<Duration> {
    let started = |pid: u32| libproc::start_time(pid.try_into().ok()?);
    let has_it = |process: &Description| process.variable(name).is_some_and(|it| it == value);
    let oldest = Description::of_ancestors().take_while(has_it).last()?;
    started(std::process::id())?.checked_sub(started(oldest.pid)?)
}
