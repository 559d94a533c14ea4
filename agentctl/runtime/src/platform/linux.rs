//! What Linux tells through `/proc`.

use std::fs;
use std::time::Duration;

use nix::unistd::Pid;

use super::processes::Process;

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

/// Whether a start time belongs to this boot and to this process's pid namespace.
pub(super) fn is_of_this_boot(other: &str) -> bool {
    let epoch = |start_time: &str| start_time.rsplit_once(' ').map(|(epoch, _)| epoch.to_owned());
    start_time(std::process::id()).is_some_and(|own| epoch(&own) == epoch(other))
}

pub(super) fn processes() -> Option<Vec<Process>> {
    // A `/proc` that was mounted for another namespace speaks of other processes.
    if fs::read_link("/proc/self").ok()?.to_str()? != std::process::id().to_string() {
        return None;
    }
    let read = |entry: fs::DirEntry| {
        let pid: u32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = stat(pid)?;
        let mut fields = stat.split_whitespace();
        let is_zombie = fields.next()? == "Z";
        let mut next_id = || fields.next()?.parse().ok().map(Pid::from_raw);
        Some(Process {
            pid: Pid::from_raw(pid as i32),
            parent: next_id()?,
            group: next_id()?,
            is_zombie,
        })
    };
    Some(fs::read_dir("/proc").ok()?.flatten().filter_map(read).collect())
}

/// How long before this process the oldest of its ancestors started that had `variable` set to
/// `value`, with no ancestor in between that had not.
pub fn head_start_of_shell(variable: &str, value: &str) -> Option<Duration> {
    let field = |pid, place| stat(pid)?.split_whitespace().nth(place)?.parse::<u64>().ok();
    let setting = format!("{variable}={value}");
    let has_it = |pid: &u32| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == setting.as_bytes())
    };
    // `/proc` may number processes as another namespace does.
    let own = fs::read_link("/proc/self").ok()?.to_str()?.parse().ok()?;
    let parent = |&pid: &u32| u32::try_from(field(pid, 1)?).ok().filter(has_it);
    let oldest = std::iter::successors(Some(own), parent).last()?;
    let ticks = field(own, START_TIME_FIELD)?.checked_sub(field(oldest, START_TIME_FIELD)?)?;
    TICK.checked_mul(ticks.try_into().ok()?)
}
