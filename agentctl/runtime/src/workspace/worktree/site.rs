//! The place of one worktree, and the files that agentctl keeps beside it.
//!
//! | Path | What it is |
//! |---|---|
//! | `ID/` | The worktree. |
//! | `ID.json` | Its `workspace` as it was first made. It can outlive the records of its executions. |
//! | `ID.making/` | There from before Git begins until the checkout is whole. Its maker locks it. |
//! | `ID.baseline/` | Its files as Git checked them out. |
//! | `ID.claim/` | Locked by whoever is applying, discarding or moving the worktree. |
//! | `ID.parked/` | The worktree, while a copy with merged files has its place for a check. |
//! | `ID.aside/` | The worktree, once it has been set aside. |
//! | `ID.removed/` | The worktree, on its way to being deleted. |

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{GitObjectId, Workspace};

use crate::call::Call;
use crate::call::error::Result;
use crate::workspace::changes::{Baseline, Scan};
use crate::workspace::disk::{real, write_whole};
use crate::workspace::git::{Checkout, Git, Limit, Writable, git_dir_of};

#[derive(Debug, Clone, Copy)]
pub(in crate::workspace) struct Site<'a>(&'a Path);

impl<'a> Site<'a> {
    pub fn of(worktree: &'a Workspace) -> Self {
        Self(Path::new(&worktree.path))
    }

    pub fn at(path: &'a Path) -> Self {
        Self(path)
    }

    pub fn path(self) -> &'a Path {
        self.0
    }

    pub(super) fn description_path(self) -> PathBuf {
        self.0.with_extension("json")
    }

    pub(super) fn making(self) -> PathBuf {
        self.0.with_extension("making")
    }

    pub fn baseline_directory(self) -> PathBuf {
        self.0.with_extension("baseline")
    }

    pub(super) fn removed(self) -> PathBuf {
        self.0.with_extension("removed")
    }

    pub(super) fn claim(self) -> PathBuf {
        self.0.with_extension("claim")
    }

    pub(super) fn parked(self) -> PathBuf {
        self.0.with_extension("parked")
    }

    pub(super) fn aside(self) -> PathBuf {
        self.0.with_extension("aside")
    }

    /// Whether the worktree is being moved, or is somewhere from where it can come back.
    pub(super) fn may_be_elsewhere(self) -> bool {
        self.claim().exists() || self.parked().exists() || self.aside().exists()
    }

    pub(super) fn is_vacant(self) -> bool {
        !self.0.exists() && !self.making().exists() && !self.may_be_elsewhere()
    }

    pub fn description(self) -> Option<Workspace> {
        let described = serde_json::from_slice(&fs::read(self.description_path()).ok()?).ok()?;
        // The state directory may have been moved or copied since.
        Some(Workspace { path: self.0.to_str()?.into(), ..described })
    }

    pub(super) fn describe(self, worktree: &Workspace) -> io::Result<()> {
        write_whole(&self.description_path(), &serde_json::to_vec(worktree)?)
    }

    /// Git writes the index once it has written every file.
    pub(super) fn is_checked_out(self) -> bool {
        git_dir_of(self.0).join("index").exists()
    }

    /// Whether Git has finished making it. Until then, its missing files would look deleted.
    pub fn is_whole(self) -> bool {
        // The marker is read last, because it is made before the checkout and removed after it.
        let is_there =
            self.0.exists() && (self.baseline_directory().exists() || self.is_checked_out());
        is_there && !self.making().exists() && !self.parked().exists()
    }

    /// A worktree of an earlier release has no baseline, so Git is asked what is unchanged.
    pub fn baseline(self, scan: &Scan<'_>, base: &GitObjectId) -> Result<Baseline> {
        if let Some(baseline) = Baseline::load(&self.baseline_directory()) {
            return Ok(baseline);
        }
        Baseline::of_used_worktree(scan, &self.checkout(scan.call, scan.limit)?, base)
    }

    pub fn checkout(self, call: &Call, limit: Limit<'_>) -> Result<Checkout> {
        let by_caller = Writable::by_caller_of(&self.description().unwrap_or_default());
        Checkout::at(&call.environment, self.0, by_caller, limit)
    }
}

/// Git for the repository that `worktree` belongs to.
pub(super) fn repository<'a>(call: &'a Call, worktree: &Workspace, limit: Limit<'a>) -> Git<'a> {
    let git_dir = worktree.worktree_of.as_deref().unwrap_or_default();
    Git::for_repository(&call.environment, git_dir.as_ref(), limit)
        .without_programs_in(&Writable::by_caller_of(worktree))
}

/// It has no symbolic link in it, as the directory of an execution has none.
pub(in crate::workspace) fn directory(call: &Call) -> PathBuf {
    real(&call.journal().side_files().worktrees())
}

/// The worktree that was made for `id`, if it is there.
pub(super) fn kept_worktree(call: &Call, id: ExecutionId) -> Option<Workspace> {
    let path = directory(call).join(id.to_string());
    if !path.exists() {
        return None;
    }
    let described = Site(&path).description().unwrap_or_default();
    Some(Workspace { path: path.to_str()?.into(), ..described })
}

/// The worktrees that are there, each with the execution for which it was made.
pub fn kept_worktrees(call: &Call) -> Vec<(ExecutionId, Workspace)> {
    let read = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        Some((id, kept_worktree(call, id)?))
    };
    let mut kept: Vec<_> =
        fs::read_dir(directory(call)).into_iter().flatten().flatten().filter_map(read).collect();
    kept.sort_by(|(_, one), (_, other)| one.path.cmp(&other.path));
    kept
}
