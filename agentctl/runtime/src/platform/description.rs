//! What another process is running, and where.

use std::path::{Path, PathBuf};

use super::os;

/// A process that has not ended.
#[derive(Debug, Clone)]
pub struct Description {
    pub pid: u32,
    pub parent: u32,
    /// Whether it has a controlling terminal.
    pub has_terminal: bool,
    pub argv: Vec<String>,
}

impl Description {
    pub fn of(pid: u32) -> Option<Self> {
        os::describe(pid)
    }

    pub fn of_all() -> Vec<Self> {
        os::pids().filter_map(os::describe).collect()
    }

    /// Those that were started with this value of a variable.
    pub fn of_all_with(name: &str, value: &str) -> Vec<Self> {
        let has_it = |&pid: &u32| variable(pid, name).is_some_and(|it| it == value);
        os::pids().filter(has_it).filter_map(os::describe).collect()
    }

    /// The ancestors of this process, from its parent upwards.
    pub fn of_ancestors() -> impl Iterator<Item = Self> {
        std::iter::successors(Self::of(std::os::unix::process::parent_id()), |it| {
            Self::of(it.parent)
        })
    }

    /// `None` for a process of another user.
    pub fn directory(&self) -> Option<PathBuf> {
        os::directory(self.pid)
    }

    /// `None` if the file is gone, as after an upgrade.
    pub fn executable(&self) -> Option<PathBuf> {
        os::executable(self.pid).filter(|path| path.is_absolute() && path.is_file())
    }

    pub fn has_open(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|file| os::has_open(self.pid, &file))
    }

    /// A variable that it started with. `None` for a process of another user.
    pub fn variable(&self, name: &str) -> Option<String> {
        variable(self.pid, name)
    }
}

pub(super) fn variable(pid: u32, name: &str) -> Option<String> {
    let value = |entry: &String| Some(entry.strip_prefix(name)?.strip_prefix('=')?.into());
    os::environment(pid)?.iter().find_map(value)
}

/// The present directory of each of this user's processes.
pub(crate) fn directories_in_use() -> impl Iterator<Item = PathBuf> {
    os::pids().filter_map(os::directory)
}
