//! The patch of a worktree that was last applied. A later turn's changes are measured from it.

use std::fs;
use std::io;
use std::path::PathBuf;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{GitObjectId, Workspace, create_private_dir};
use serde::{Deserialize, Serialize};

use super::site::Site;
use crate::workspace::disk::write_whole;

/// In its file, the patch follows this header.
#[derive(Debug, Serialize, Deserialize)]
struct Header {
    turn: ExecutionId,
    base: GitObjectId,
}

#[derive(Debug)]
pub(in crate::workspace) struct AppliedPatch {
    /// The turn whose changes it has.
    pub turn: ExecutionId,
    pub bytes: Vec<u8>,
}

impl AppliedPatch {
    /// `None` if nothing was applied, or if the work has been rebased since.
    pub fn load(worktree: &Workspace) -> Option<Self> {
        let content = fs::read(file(worktree)).ok()?;
        let (Header { turn, base }, bytes) = postcard::take_from_bytes(&content).ok()?;
        (worktree.base == Some(base)).then(|| Self { turn, bytes: bytes.into() })
    }

    pub fn save(worktree: &Workspace, turn: ExecutionId, patch: &[u8]) -> io::Result<()> {
        let site = Site::of(worktree);
        let Some(base) = worktree.base.clone() else { return Ok(()) };
        if !site.is_whole() {
            return Ok(());
        }
        create_private_dir(&site.baseline_directory())?;
        let header =
            postcard::to_extend(&Header { turn, base }, Vec::new()).map_err(io::Error::other)?;
        write_whole(&file(worktree), &[&header, patch].concat())
    }

    /// Whether the checkout has been given changes that an empty patch would take back.
    pub fn has_changes(worktree: &Workspace) -> bool {
        Self::load(worktree).is_some_and(|applied| !applied.bytes.is_empty())
    }
}

fn file(worktree: &Workspace) -> PathBuf {
    Site::of(worktree).baseline_directory().join("applied")
}
