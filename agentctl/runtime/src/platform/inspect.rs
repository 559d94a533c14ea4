//! The environment and the ports of another process of the same user.

#[cfg(target_os = "linux")]
use std::fs;

/// The variables that a process started with, as `NAME=VALUE` entries that each end with a NUL.
#[cfg(target_os = "linux")]
pub(crate) fn environment_block(pid: u32) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/environ")).ok()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn environment_block(pid: u32) -> Option<Vec<u8>> {
    Some(super::procargs::environment_block(&super::libproc::arguments(pid.try_into().ok()?)?))
}

/// How many TCP ports a process listens on. `None` if the system does not say.
#[cfg(target_os = "linux")]
pub(crate) fn listening_ports(pid: u32) -> Option<usize> {
    const STATE_COLUMN: usize = 3;
    const INODE_COLUMN: usize = 9;
    const LISTENING: &str = "0A";

    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    let open: Vec<_> = descriptors.filter_map(|it| fs::read_link(it.path()).ok()).collect();
    let mut table = fs::read_to_string(format!("/proc/{pid}/net/tcp")).ok()?;
    // A kernel without IPv6 has no such file.
    table += &fs::read_to_string(format!("/proc/{pid}/net/tcp6")).unwrap_or_default();
    let is_its_listener = |row: &&str| {
        let columns: Vec<_> = row.split_whitespace().collect();
        let socket = columns.get(INODE_COLUMN).map(|inode| format!("socket:[{inode}]").into());
        columns.get(STATE_COLUMN) == Some(&LISTENING) && socket.is_some_and(|it| open.contains(&it))
    };
    Some(table.lines().filter(is_its_listener).count())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn listening_ports(pid: u32) -> Option<usize> {
    // Asked only for listeners, `lsof` would fail in the same way for "none" as for "cannot tell".
    let mut lsof = std::process::Command::new("/usr/sbin/lsof");
    lsof.args(["-n", "-P", "-Ts", "-FfT", "-p", &pid.to_string()]).env_clear();
    let fields = String::from_utf8(super::os::run_lsof(lsof)?.stdout).ok()?;
    let lists_files = fields.lines().any(|field| field.starts_with('f'));
    lists_files.then(|| fields.lines().filter(|&field| field == "TST=LISTEN").count())
}
