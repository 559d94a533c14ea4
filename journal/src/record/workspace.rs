use std::path::Path;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::value::{BranchName, GitObjectId, keywords};

/// The list of changed files stops at either of these, so that a record stays small.
const MAX_LISTED_FILES: usize = 100;
const MAX_LISTED_BYTES: usize = 4 << 10;

keywords! {
    /// What has been done with a worktree's changes.
    Disposition {
        Applied = "applied",
        Discarded = "discarded",
    }
}

/// The Git checkout in which work runs, and once it has ended, what changed there.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Workspace {
    /// The top of the checkout.
    pub path: String,
    /// For a worktree that agentctl makes, the Git directory of the repository that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree_of: Option<String>,
    /// For such a worktree, the top of the checkout from which it was launched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub made_from: Option<String>,
    /// A sandboxed caller launched it, so Git makes the worktree without running hooks.
    #[serde(skip_serializing_if = "is_default")]
    pub hooks_skipped: bool,
    /// How the `post-checkout` hook failed. The work ran all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook_failure: Option<String>,
    /// What `.worktreeinclude` lists and was not copied into the worktree, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_included: Option<String>,
    /// Once the work has ended, the branch that it was on. Null if it was on none.
    pub branch: Option<BranchName>,
    /// The commit from which a worktree's patch starts, or that the checkout was on when the turn started.
    pub base: Option<GitObjectId>,
    /// The commit that it was on at the end.
    pub head: Option<GitObjectId>,
    /// What `diff` covers: the first 100, relative to `path`.
    pub changed_files: Vec<String>,
    /// How many there are. Null until the work has ended, or if Git could not say.
    pub changed_count: Option<usize>,
    /// The paths with changes that `diff` leaves out, wholly or in part: the first 100.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_in_diff: Vec<String>,
    /// How many more of those there are.
    #[serde(skip_serializing_if = "is_default")]
    pub more_not_in_diff: usize,
    /// Why its changes could not be found, or their patch not be kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_followed: Option<String>,
    /// Whether it had uncommitted changes at the end, whoever made them.
    pub dirty: Option<bool>,
    /// The worktree had no changes at the end, but something still ran in it, the turn has taken
    /// back changes that were applied before, or its commits were not checked out. So it counts as having pending changes.
    #[serde(skip_serializing_if = "is_default")]
    pub may_have_changes: bool,
    /// The worktree held nothing new, so it and its branch are gone.
    #[serde(skip_serializing_if = "is_default")]
    pub removed: bool,
    /// It was removed although it had new ignored files, so it can be brought back for seven days.
    #[serde(skip_serializing_if = "is_default")]
    pub set_aside: bool,
    /// For a worktree, whether its changes have been applied or discarded. Absent until then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disposition: Option<Disposition>,
}

impl Workspace {
    pub fn is_worktree(&self) -> bool {
        self.worktree_of.is_some()
    }

    /// The same worktree, for a later turn that runs in `directory`. `None` if that is elsewhere.
    pub fn for_next_turn(&self, directory: Option<&str>) -> Option<Box<Self>> {
        if !self.is_worktree() || !Path::new(directory?).starts_with(&self.path) {
            return None;
        }
        let Self { path, worktree_of, made_from, hooks_skipped, branch, base, .. } = self.clone();
        let lasting = Self { path, worktree_of, made_from, hooks_skipped, ..Self::default() };
        Some(Box::new(Self { branch, base, ..lasting }))
    }

    pub fn set_changed_files(&mut self, files: Vec<String>) {
        self.changed_count = Some(files.len());
        self.changed_files = listed(files);
    }

    pub fn set_not_in_diff(&mut self, paths: Vec<String>) {
        let count = paths.len();
        self.not_in_diff = listed(paths);
        self.more_not_in_diff = count - self.not_in_diff.len();
    }

    /// How many files there are to apply. `None` if only Git can tell.
    pub fn known_changed_count(&self) -> Option<usize> {
        if self.may_have_changes { None } else { self.changed_count }
    }

    pub fn left_out_count(&self) -> usize {
        self.not_in_diff.len().saturating_add(self.more_not_in_diff)
    }

    /// Whether a result should mention it: it is a worktree, or something in it has changed.
    pub fn is_worth_showing(&self) -> bool {
        self.is_worktree() || self.changed_count > Some(0) || self.left_out_count() > 0
    }
}

fn listed(mut paths: Vec<String>) -> Vec<String> {
    let mut bytes = 0;
    paths.truncate(MAX_LISTED_FILES);
    paths.retain(|path| {
        bytes += path.len();
        bytes <= MAX_LISTED_BYTES
    });
    paths
}
