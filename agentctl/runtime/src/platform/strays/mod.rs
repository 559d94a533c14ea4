//! Finds the processes that work has left behind, and what they have open.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod os;

use std::collections::{HashMap, HashSet};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use nix::libc;
use nix::unistd::{Pid, getpgid, getsid};

pub(crate) use self::os::{
    inherit_orphans, is_subreaper, leads_namespace, listening_ports, orphans, standard_streams,
};

/// Of a larger tree, only this many of the topmost processes are looked at.
const MAX_TREE_PROCESSES: usize = 64;
/// In the path of each socket by which Python's `multiprocessing` reaches its own workers. Many test
/// suites have one, and it does not make them servers.
const PYTHON_WORKERS_SOCKET: &str = "/pymp-";

/// What one of a process's standard streams is connected to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Endpoint {
    /// A pipe or a socket, with its [`super::file_identity`] if the system shows that.
    Channel(Option<String>),
    /// A regular file. `open_as` leads to it even if it has been deleted, where the system allows.
    File {
        path: PathBuf,
        open_as: PathBuf,
    },
    Other,
}

/// Who is whose child, as of one reading of the process table.
#[derive(Debug, Default)]
pub(crate) struct ProcessTrees(HashMap<u32, Vec<u32>>);

impl ProcessTrees {
    pub(crate) fn read() -> Self {
        let mut trees = Self::default();
        for process in super::os::processes().iter().flatten().filter(|it| !it.is_zombie) {
            let children = trees.0.entry(process.parent.as_raw() as u32).or_default();
            children.push(process.pid.as_raw() as u32);
        }
        trees
    }

    pub(crate) fn children(&self, parent: u32) -> &[u32] {
        self.0.get(&parent).map_or(&[], Vec::as_slice)
    }

    /// `root` and its descendants, the topmost first.
    pub(crate) fn tree(&self, root: u32) -> Vec<u32> {
        let mut tree = vec![root];
        // The table is not read at one instant, so a reused id could make a loop.
        let mut seen = HashSet::from([root]);
        let mut next = 0;
        while let Some(&parent) = tree.get(next)
            && tree.len() < MAX_TREE_PROCESSES
        {
            tree.extend(self.children(parent).iter().filter(|&&child| seen.insert(child)));
            next += 1;
        }
        tree.truncate(MAX_TREE_PROCESSES);
        tree
    }
}

/// Whether any of these processes listens on a TCP port or a Unix socket.
///
/// `ssh-agent` and `gpg-agent` hide their descriptors even from their own user. A process that does
/// so is taken for a listener if it leads a session, as a daemon does and a `sudo` does not.
pub(crate) fn listens(tree: &[u32]) -> bool {
    tree.iter().any(|&pid| os::listens(pid).unwrap_or_else(|| leads_session(pid)))
}

fn leads_session(pid: u32) -> bool {
    let id = Pid::from_raw(pid as i32);
    getsid(Some(id)) == Ok(id) && super::os::describe(pid).is_some()
}

pub(crate) fn group_of(pid: u32) -> Option<u32> {
    Some(getpgid(Some(Pid::from_raw(pid as i32))).ok()?.as_raw() as u32)
}

/// Takes the status of a child that has ended: `own_child`, or an inherited orphan. Only the main
/// thread may call this. The children of other threads are left for those threads to wait for.
pub(crate) fn reap(own_child: Option<u32>) -> Option<(u32, ExitStatus)> {
    let which = if is_subreaper() { -1 } else { own_child? as libc::pid_t };
    let mut status = 0;
    // `nix` would drop the status of a process that a real-time signal has killed.
    // SAFETY: it writes one integer, to `status`.
    let pid = unsafe { libc::waitpid(which, &raw mut status, os::WAIT_FLAGS) };
    (pid > 0).then(|| (pid as u32, ExitStatus::from_raw(status)))
}
