//! Which files a check has run on, and whether the work's directory still has them.

use std::path::Path;
use std::time::Duration;

use agentctl_guard::internal::git_directory;
use agentctl_journal::internal::{Execution, GitObjectId};

use super::changes::{FileTree, Scan};
use super::git::{Checkout, Limit};
use super::worktree::Site;
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::documents::{Warning, stale_check_warning};

/// Every uncommitted file is read, and one may be huge.
const READING_TIME: Duration = Duration::from_secs(60);
/// The same, while somebody waits for `status` or `diff`.
const QUERY_TIME: Duration = Duration::from_secs(10);

/// The files as they were when a check began.
#[derive(Debug)]
pub(crate) struct CheckedFiles(FileTree);

/// What has happened to the files while a check ran.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FilesAfterCheck {
    Same,
    /// There are new ones, and this is the tree of them all.
    Added(GitObjectId),
    Changed,
}

impl CheckedFiles {
    /// `None` outside Git, or if Git cannot say.
    pub(crate) fn note(
        call: &Call,
        work: &Execution,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Option<Self> {
        present_tree(call, work, Limit::new(READING_TIME, is_cancelled)).ok().flatten().map(Self)
    }

    pub(crate) fn tree(&self) -> &GitObjectId {
        &self.0.id
    }

    /// Files that can no longer be read count as changed.
    pub(crate) fn compare(&self, call: &Call, work: &Execution) -> FilesAfterCheck {
        match present_tree(call, work, Limit::new(READING_TIME, &|| false)) {
            Ok(Some(after)) if after.id == self.0.id => FilesAfterCheck::Same,
            Ok(Some(after)) if self.0.is_part_of(&after) => FilesAfterCheck::Added(after.id),
            _ => FilesAfterCheck::Changed,
        }
    }
}

/// Warns if the files of local work are no longer those that its check ran on. This runs Git.
pub fn changed_since_check(call: &Call, work: &Execution) -> Option<Warning> {
    let verification = work.verification.as_deref()?;
    if work.remote.is_some() || verification.tree.is_none() {
        return None;
    }
    match present_tree(call, work, Limit::new(QUERY_TIME, &|| false)) {
        Ok(Some(now)) if !verification.ran_on(&now.id) => {
            Some(stale_check_warning(work.id, "the files have changed since its check began"))
        }
        // Once the directory has gone, nobody can take its files for verified ones.
        Ok(_) => None,
        Err(error) => {
            let message =
                format!("whether the files have changed since its check is unknown: {error}");
            Some(Warning::new("verification_not_compared", message).detail("execution_id", work.id))
        }
    }
}

/// `None` if the work's directory is gone, is outside Git, or is ignored by it.
fn present_tree(call: &Call, work: &Execution, limit: Limit<'_>) -> Result<Option<FileTree>> {
    let Some(directory) = work.directory().map(Path::new) else { return Ok(None) };
    let worktree = work.workspace.as_deref().filter(|it| it.is_worktree()).map(Site::of);
    let is_there = match worktree {
        Some(site) => site.is_whole(),
        None => directory.is_dir() && git_directory(directory).is_some(),
    };
    if !is_there {
        return Ok(None);
    }
    let scratch =
        tempfile::tempdir().map_err(|error| Error::system("make a temporary directory", error))?;
    let scan = Scan { call, scratch: scratch.path(), limit };
    if let Some(site) = worktree {
        return FileTree::of_worktree(&scan, &site.checkout(call, limit)?).map(Some);
    }
    let checkout = Checkout::around(&call.environment, directory, limit)?;
    if scan.is_ignored(&checkout)? {
        return Ok(None);
    }
    FileTree::of_checkout(&scan, &checkout, work.recipe.as_deref()).map(Some)
}
