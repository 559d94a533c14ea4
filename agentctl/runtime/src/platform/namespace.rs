//! Finds the first process of this pid namespace. Its command line shows which sandbox, if any,
//! created the namespace.

use std::fs;
use std::path::Path;

/// Far more ancestors than a command has inside its namespace.
const MAX_ANCESTORS: usize = 64;

/// The command line of pid 1. When that process exits, the kernel kills all others in the namespace.
pub fn init_command_line() -> Option<String> {
    let is_own_proc =
        fs::read_link("/proc/self").ok()? == Path::new(&std::process::id().to_string());
    let init = if is_own_proc { "1".into() } else { init_among_ancestors()? };
    let bytes = fs::read(format!("/proc/{init}/cmdline")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// A sandbox inside a container may be unable to mount its own `/proc`. The one that it keeps lists
/// processes by their outer ids, so our pid 1 is the ancestor whose innermost id is 1.
fn init_among_ancestors() -> Option<String> {
    let mut pid = String::from("self");
    for _ in 0..MAX_ANCESTORS {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let last_of = |field: &str| {
            status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next_back()
        };
        if last_of("NSpid:")? == "1" {
            return Some(pid);
        }
        pid = last_of("PPid:")?.into();
    }
    None
}
