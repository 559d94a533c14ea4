//! Chooses executions by what a person remembers of them.

use std::fs;
use std::path::{Path, PathBuf};

use agentctl_journal::internal::{Execution, Label, State};

/// An execution must meet every condition that is set.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Filter {
    /// It has all of these.
    pub labels: Vec<Label>,
    /// It is in one of these.
    pub states: Vec<State>,
    pub name: Option<String>,
    pub here: Option<Here>,
}

/// The place that a directory stands for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Here {
    /// A Git repository with all its worktrees, named by the Git directory that they share.
    Repository(PathBuf),
    /// A directory outside any repository, and all that is under it.
    Directory(PathBuf),
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn matches(&self, execution: &Execution) -> bool {
        let is_in = |here: &Here| {
            // A worktree may not be made yet, or be gone again.
            let repository = execution.workspace.as_ref().and_then(|it| it.worktree_of.as_ref());
            let repository = repository.or(execution.repository.as_ref());
            repository.is_some_and(|it| *here == Here::Repository(it.into()))
                || execution.directory().is_some_and(|it| here.holds(it.as_ref()))
        };
        self.labels.iter().all(|label| execution.labels.contains(label))
            && (self.states.is_empty() || self.states.contains(&execution.state))
            && self.name.as_ref().is_none_or(|name| *name == execution.name)
            && self.here.as_ref().is_none_or(is_in)
    }
}

impl Here {
    /// `directory` must be canonical, as the directory of an execution is.
    pub fn of(directory: PathBuf) -> Self {
        git_directory(&directory).map_or(Self::Directory(directory), Self::Repository)
    }

    fn holds(&self, directory: &Path) -> bool {
        match self {
            Self::Repository(own) => git_directory(directory).as_ref() == Some(own),
            Self::Directory(own) => directory.starts_with(own),
        }
    }
}

/// The top of the Git checkout that `directory` is in.
pub fn checkout_of(directory: &Path) -> Option<&Path> {
    // Codex's sandbox leaves an empty `.git` in directories that are no repository.
    let is_top = |above: &&Path| above.join(".git").is_file() || above.join(".git/HEAD").exists();
    directory.ancestors().find(is_top)
}

/// The directory that has the `HEAD` and index of the checkout at `top`. In a linked worktree or a
/// submodule, `.git` is a file that names it.
pub fn git_dir_of(top: &Path) -> PathBuf {
    let link = fs::read_to_string(top.join(".git")).unwrap_or_default();
    top.join(link.strip_prefix("gitdir:").map_or(".git", str::trim))
}

/// In a linked worktree, `.git` is a file that names a directory, which names the shared one.
pub fn git_directory(directory: &Path) -> Option<PathBuf> {
    let own = git_dir_of(checkout_of(directory)?);
    let shared = fs::read_to_string(own.join("commondir")).unwrap_or_default();
    own.join(shared.trim()).canonicalize().ok()
}

/// As [`git_directory`], but only if the checkout can be removed while the repository stays.
pub fn repository_of_worktree(directory: &Path) -> Option<PathBuf> {
    if checkout_of(directory)?.join(".git").is_file() { git_directory(directory) } else { None }
}
