//! On macOS orphans go to `launchd`. They are known by their environment, `lsof` shows what they
//! have open, and their exit status cannot be had.

use std::ffi::c_int;
use std::process::Command;

use nix::libc::WNOHANG;

use super::{Endpoint, PYTHON_WORKERS_SOCKET};
use crate::platform::description::variable;
use crate::platform::libproc;
use crate::platform::os::{pids, run_lsof};

pub(super) const WAIT_FLAGS: c_int = WNOHANG;
const LAUNCHD: u32 = 1;

/// One descriptor, as `lsof` describes it.
#[derive(Debug, Default)]
struct OpenFile {
    descriptor: String,
    kind: String,
    name: String,
    is_listening_port: bool,
}

pub(crate) fn inherit_orphans() {}

/// Whether orphans become this process's children, so that it learns their exit status.
pub(crate) fn is_subreaper() -> bool {
    false
}

/// The orphans that were started with this value of the variable `name`.
pub(crate) fn orphans(name: &'static str, value: String) -> impl Iterator<Item = u32> {
    let started = |pid: u32| libproc::start_time(pid as c_int);
    let own_start = started(std::process::id());
    // Reading an environment is slow, so the cheap tests come first.
    pids()
        .filter(|&pid| libproc::summary(pid as c_int).is_some_and(|it| it.pbsi_ppid == LAUNCHD))
        .filter(move |&pid| started(pid) > own_start)
        .filter(move |&pid| variable(pid, name).is_some_and(|it| it == value))
}

/// macOS has no process namespaces.
pub(crate) fn leads_namespace(_pid: u32) -> bool {
    false
}

pub(crate) fn standard_streams(pid: u32) -> [Endpoint; 3] {
    let files = open_files(pid).unwrap_or_default();
    ["0", "1", "2"].map(|number| match files.iter().find(|file| file.descriptor == number) {
        Some(file) if file.kind == "PIPE" || file.kind == "unix" => Endpoint::Channel(None),
        Some(OpenFile { kind, name, .. }) if kind == "REG" => {
            Endpoint::File { path: name.into(), open_as: name.into() }
        }
        _ => Endpoint::Other,
    })
}

/// `None` if the process hides its descriptors.
pub(super) fn listens(pid: u32) -> Option<bool> {
    // `lsof` names a bound Unix socket by its path, and a connected one by its peer.
    let is_bound = |file: &OpenFile| {
        file.kind == "unix"
            && !file.name.starts_with("->")
            && !file.name.contains(PYTHON_WORKERS_SOCKET)
    };
    Some(open_files(pid)?.iter().any(|file| file.is_listening_port || is_bound(file)))
}

/// How many TCP ports a process listens on. `None` if the system does not say.
pub(crate) fn listening_ports(pid: u32) -> Option<usize> {
    Some(open_files(pid)?.iter().filter(|file| file.is_listening_port).count())
}

fn open_files(pid: u32) -> Option<Vec<OpenFile>> {
    let mut lsof = Command::new("/usr/sbin/lsof");
    lsof.args(["-n", "-P", "-Ts", "-FftnT", "-p", &pid.to_string()]).env_clear();
    let mut files: Vec<OpenFile> = Vec::new();
    // Each line is one field, named by its first letter. A descriptor's fields begin with `f`.
    for field in String::from_utf8_lossy(&run_lsof(lsof)?.stdout).lines() {
        match (field.split_at_checked(1), files.last_mut()) {
            (Some(("f", number)), _) => {
                files.push(OpenFile { descriptor: number.into(), ..OpenFile::default() });
            }
            (Some(("t", kind)), Some(file)) => file.kind = kind.into(),
            (Some(("n", name)), Some(file)) => file.name = name.into(),
            (Some(("T", "ST=LISTEN")), Some(file)) => file.is_listening_port = true,
            _ => {}
        }
    }
    (!files.is_empty()).then_some(files)
}
