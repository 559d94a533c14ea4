//! Which files a sandboxed agent may write, and so which programs and settings cannot be trusted.

use std::env;
use std::ffi::{OsStr, OsString};
use std::iter::successors;
use std::path::{Path, PathBuf};

use agentctl_guard::internal::{checkout_of, git_directory};
use agentctl_journal::internal::{Execution, Workspace};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(in crate::workspace) struct Writable {
    directories: Vec<PathBuf>,
    /// Sandboxes protect a project's own Git directory, but not that of a repository inside it.
    protected: Vec<PathBuf>,
}

impl Writable {
    /// The checkout that a worktree was launched from, if its caller was in a sandbox.
    pub fn by_caller_of(worktree: &Workspace) -> Self {
        let mut writable = Self::default();
        if worktree.hooks_skipped {
            writable.directories.extend(worktree.made_from.iter().map(PathBuf::from));
            writable.protected.extend(worktree.worktree_of.iter().map(PathBuf::from));
        }
        writable
    }

    /// Adds every checkout that `directory` is in. In a repository of dotfiles, which holds the
    /// whole `home`, an agent gets only `directory` itself.
    pub fn and_around(mut self, directory: &Path, home: Option<&Path>) -> Self {
        let holds_home = |top: &Path| home.is_some_and(|home| home.starts_with(top));
        let tops = successors(checkout_of(directory), |top| checkout_of(top.parent()?));
        let projects = Vec::from_iter(tops.take_while(|top| !holds_home(top)));
        match projects.last() {
            Some(outermost) => self.protected.extend(git_directory(outermost)),
            None if holds_home(directory) => {}
            None => self.directories.push(directory.into()),
        }
        self.directories.extend(projects.into_iter().map(PathBuf::from));
        self
    }

    /// `path` must have no symbolic link in it.
    pub(super) fn contains(&self, path: &Path) -> bool {
        let is_under = |directories: &[PathBuf]| directories.iter().any(|it| path.starts_with(it));
        is_under(&self.directories) && !is_under(&self.protected)
    }

    /// The entries of the search path `path` in which no program can have been written.
    pub(super) fn leave_out_of(&self, path: &OsStr) -> OsString {
        let is_outside = |entry: &PathBuf| {
            entry.is_absolute() && entry.canonicalize().is_ok_and(|it| !self.contains(&it))
        };
        env::join_paths(env::split_paths(path).filter(is_outside)).unwrap_or_default()
    }

    /// Looking for a directory's own name finds `/home/me/app/x`, `~/app/x` and `$HOME/app/x` alike.
    pub(super) fn is_named_in(&self, command: &str) -> bool {
        let mut names = self.directories.iter().filter_map(|it| it.file_name());
        names.any(|name| command.contains(&format!("/{}/", name.display())))
    }
}

/// The search path `path` without the directories that `work` could write, such as a project's
/// `node_modules/.bin`.
pub(crate) fn path_out_of_reach(work: &Execution, path: &OsStr, home: Option<&Path>) -> OsString {
    let mut writable = work.workspace.as_deref().map(Writable::by_caller_of).unwrap_or_default();
    if let Some(directory) = work.directory() {
        writable = writable.and_around(directory.as_ref(), home);
    }
    writable.leave_out_of(path)
}
