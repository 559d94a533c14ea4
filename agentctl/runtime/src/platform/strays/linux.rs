//! On Linux an owner inherits every orphan of its work, and `/proc` shows what each has open.

use std::collections::HashSet;
use std::ffi::c_int;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::libc::{__WNOTHREAD, STDERR_FILENO, WNOHANG};

use super::{Endpoint, PYTHON_WORKERS_SOCKET, ProcessTrees};
use crate::platform::description::variable;
use crate::platform::os::is_own_proc;

/// A sandbox or an emulator may refuse to make this process a subreaper.
static WAS_REFUSED: AtomicBool = AtomicBool::new(false);
/// The kernel hands orphans to the main thread.
pub(super) const WAIT_FLAGS: c_int = WNOHANG | __WNOTHREAD;

/// One of the kernel's tables of sockets, and how a row of it says that a socket listens.
struct SocketTable {
    file: &'static str,
    state_column: usize,
    listening: &'static str,
    inode_column: usize,
}

const TCP: SocketTable =
    SocketTable { file: "tcp", state_column: 3, listening: "0A", inode_column: 9 };
const TCP6: SocketTable = SocketTable { file: "tcp6", ..TCP };
const UNIX: SocketTable =
    SocketTable { file: "unix", state_column: 3, listening: "00010000", inode_column: 6 };

pub(crate) fn inherit_orphans() {
    WAS_REFUSED.store(nix::sys::prctl::set_child_subreaper(true).is_err(), Ordering::Relaxed);
}

/// Whether orphans become this process's children, so that it learns their exit status.
pub(crate) fn is_subreaper() -> bool {
    !WAS_REFUSED.load(Ordering::Relaxed)
}

/// The main thread's children, oldest first, apart from those that were started with another value
/// of the variable `name`. One that has cleared its environment is therefore among them.
pub(crate) fn orphans(name: &'static str, value: String) -> impl Iterator<Item = u32> {
    let own = std::process::id();
    let children: Vec<u32> = match fs::read_to_string(format!("/proc/self/task/{own}/children")) {
        _ if !is_subreaper() => orphans_of_others(name, &value),
        Ok(list) if list.is_empty() || !is_own_proc() => Vec::new(),
        Ok(list) => list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect(),
        // A kernel can be built without that file.
        Err(_) => ProcessTrees::read().children(own).to_vec(),
    };
    children.into_iter().filter(move |&pid| variable(pid, name).is_none_or(|it| it == value))
}

/// The processes that have this value of the variable `name`, and a parent that has not. The work
/// itself is none of them, since its parent is this process.
fn orphans_of_others(name: &'static str, value: &str) -> Vec<u32> {
    let is_of_the_work = |pid| variable(pid, name).is_some_and(|it| it == value);
    let trees = ProcessTrees::read().0.into_iter();
    trees
        .filter(|&(parent, _)| parent != std::process::id() && !is_of_the_work(parent))
        .flat_map(|(_, children)| children)
        .filter(|&pid| is_of_the_work(pid))
        .collect()
}

/// Whether it is process 1 of a namespace, as the first process in a sandbox is.
pub(crate) fn leads_namespace(pid: u32) -> bool {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let is_first = |line: &str| line.starts_with("NSpid:") && line.ends_with("\t1");
    String::from_utf8_lossy(&status).lines().any(is_first)
}

pub(crate) fn standard_streams(pid: u32) -> [Endpoint; 3] {
    [0, 1, 2].map(|descriptor| {
        let link = PathBuf::from(format!("/proc/{pid}/fd/{descriptor}"));
        match (fs::metadata(&link), fs::read_link(&link)) {
            (Ok(file), _) if file.file_type().is_fifo() || file.file_type().is_socket() => {
                Endpoint::Channel(Some(format!("{}:{}", file.dev(), file.ino())))
            }
            (Ok(file), Ok(path)) if file.is_file() => Endpoint::File { path, open_as: link },
            _ => Endpoint::Other,
        }
    })
}

/// `None` if the process hides its descriptors.
pub(super) fn listens(pid: u32) -> Option<bool> {
    let sockets = socket_inodes(pid)?;
    let has_listener = |table| count_listeners(pid, table, &sockets).is_some_and(|count| count > 0);
    Some(!sockets.is_empty() && [&UNIX, &TCP, &TCP6].into_iter().any(has_listener))
}

/// How many TCP ports a process listens on. `None` if the system does not say.
pub(crate) fn listening_ports(pid: u32) -> Option<usize> {
    let sockets = socket_inodes(pid)?;
    // A kernel without IPv6 has no table for it.
    Some(count_listeners(pid, &TCP, &sockets)? + count_listeners(pid, &TCP6, &sockets).unwrap_or(0))
}

/// The standard streams are left out: they are often sockets, and never ones that listen.
fn socket_inodes(pid: u32) -> Option<HashSet<String>> {
    let inode = |entry: fs::DirEntry| {
        let descriptor: c_int = entry.file_name().to_str()?.parse().ok()?;
        let target = fs::read_link(entry.path()).ok()?;
        let inode = target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?;
        (descriptor > STDERR_FILENO).then(|| inode.to_owned())
    };
    Some(fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().filter_map(inode).collect())
}

/// The table is read through the process, which may have a network namespace of its own.
fn count_listeners(pid: u32, table: &SocketTable, sockets: &HashSet<String>) -> Option<usize> {
    let rows = fs::read(format!("/proc/{pid}/net/{}", table.file)).ok()?;
    let is_its_listener = |row: &&str| {
        let column = |place| row.split_whitespace().nth(place);
        column(table.state_column) == Some(table.listening)
            && column(table.inode_column).is_some_and(|inode| sockets.contains(inode))
            && !row.contains(PYTHON_WORKERS_SOCKET)
    };
    Some(String::from_utf8_lossy(&rows).lines().filter(is_its_listener).count())
}
