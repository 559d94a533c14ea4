//! What Linux tells through `/proc`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::Pid;

use super::description::{Description, variable};
use super::processes::ProcessRow;

/// The place of a process's start time among the fields after its name.
const START_TIME_FIELD: usize = 19;

/// Linux reports start times in hundredths of a second, whatever the kernel's own clock rate.
const TICK: Duration = Duration::from_millis(10);

/// The fields of `/proc/PID/stat` after the name, which may itself hold spaces and brackets.
fn stat(pid: u32) -> Option<String> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = memchr::memrchr(b')', &line)? + 1;
    Some(String::from_utf8_lossy(&line[after_name..]).into_owned())
}

/// When a process started, with the boot and the pid namespace to which its id belongs.
pub(super) fn start_time(pid: u32) -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
    let stat = stat(pid)?;
    let started = stat.split_whitespace().nth(START_TIME_FIELD)?;
    Some(format!("{} {} {started}", boot.trim(), namespace.display()))
}

/// Nothing need be kept beside a start time, which names the boot itself.
pub(super) fn boot() -> Option<String> {
    None
}

/// Whether a start time belongs to this boot and to this process's pid namespace.
pub(super) fn is_of_this_boot(other: &str, _its_boot: Option<&str>) -> bool {
    let epoch = |start_time: &str| start_time.rsplit_once(' ').map(|(epoch, _)| epoch.to_owned());
    start_time(std::process::id()).is_some_and(|own| epoch(&own) == epoch(other))
}

/// Whether a start time belongs to this boot but to another pid namespace, which cannot be seen.
pub(super) fn is_out_of_sight(other: &str) -> bool {
    let boot = |start_time: &str| start_time.split(' ').next().map(str::to_owned);
    !is_of_this_boot(other, None)
        && start_time(std::process::id()).is_some_and(|own| boot(&own) == boot(other))
}

/// The entries of a file in which a NUL ends each.
fn entries(pid: u32, file: &str) -> Option<Vec<String>> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).split_terminator('\0').map(Into::into).collect())
}

pub(super) fn describe(pid: u32) -> Option<Description> {
    let stat = stat(pid)?;
    let fields: Vec<_> = stat.split_whitespace().take(5).collect();
    let [state, parent, _group, _session, terminal] = fields[..] else { return None };
    let parent = parent.parse().ok()?;
    let has_terminal = terminal != "0";
    let argv = entries(pid, "cmdline")?;
    (state != "Z").then_some(Description { pid, parent, has_terminal, argv })
}

pub(super) fn pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub(super) fn directory(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

pub(super) fn executable(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

pub(super) fn has_open(pid: u32, file: &Path) -> bool {
    let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.any(|descriptor| fs::read_link(descriptor.path()).is_ok_and(|it| it == file))
}

pub(super) fn environment(pid: u32) -> Option<Vec<String>> {
    entries(pid, "environ")
}

/// A `/proc` that was mounted for another namespace speaks of other processes.
pub(super) fn is_own_proc() -> bool {
    fs::read_link("/proc/self").is_ok_and(|it| it.as_os_str() == &*std::process::id().to_string())
}

pub(super) fn processes() -> Option<Vec<ProcessRow>> {
    if !is_own_proc() {
        return None;
    }
    let read = |entry: fs::DirEntry| {
        let pid: u32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = stat(pid)?;
        let mut fields = stat.split_whitespace();
        let is_zombie = fields.next()? == "Z";
        let mut next_id = || fields.next()?.parse().ok().map(Pid::from_raw);
        Some(ProcessRow {
            pid: Pid::from_raw(pid as i32),
            parent: next_id()?,
            group: next_id()?,
            is_zombie,
        })
    };
    Some(fs::read_dir("/proc").ok()?.flatten().filter_map(read).collect())
}

/// How long before this process the oldest of its ancestors started that had the variable `name` set
/// to `value`, with no ancestor in between that had not.
pub fn head_start_of_shell(name: &str, value: &str) -> Option<Duration> {
    let field = |pid, place| stat(pid)?.split_whitespace().nth(place)?.parse::<u64>().ok();
    let has_it = |&pid: &u32| variable(pid, name).is_some_and(|it| it == value);
    // `/proc` may number processes as another namespace does.
    let own = fs::read_link("/proc/self").ok()?.to_str()?.parse().ok()?;
    let parent = |&pid: &u32| u32::try_from(field(pid, 1)?).ok().filter(has_it);
    let oldest = std::iter::successors(Some(own), parent).last()?;
    let ticks = field(own, START_TIME_FIELD)?.checked_sub(field(oldest, START_TIME_FIELD)?)?;
    TICK.checked_mul(ticks.try_into().ok()?)
}
