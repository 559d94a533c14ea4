//! What work has changed in its checkout: committed, uncommitted and new files alike.
//!
//! A [`Baseline`] notes each file's size, times and inode, and which blob has its content. Later,
//! only the files for which those differ are read. The patch is made from those files alone, and
//! every change that it cannot carry exactly is named instead.

mod baseline;
mod boundary;
mod compare;
mod ignored;
mod index;
mod inspector;
mod listing;
mod loose;
mod nested;
mod staging;
mod stat;
mod touched;
mod tracked;
mod tree;

use std::path::Path;

use agentctl_journal::internal::GitObjectId;

pub(super) use self::baseline::Baseline;
pub(super) use self::compare::Changes;
pub(super) use self::index::Index;
pub(super) use self::inspector::Inspector;
pub(super) use self::listing::Blob;
pub(super) use self::staging::{Staging, Store};
pub(super) use self::stat::OnDisk;
pub(super) use self::tree::FileTree;
use super::git::{Checkout, Limit, Shadow};
use crate::call::Call;
use crate::call::error::Result;

/// What every look at a checkout needs.
#[derive(Clone, Copy)]
pub(super) struct Scan<'a> {
    pub call: &'a Call,
    /// A directory in which to make temporary files.
    pub scratch: &'a Path,
    pub limit: Limit<'a>,
}

impl<'a> Scan<'a> {
    fn shadow(&self, checkout: &'a Checkout, head: Option<&GitObjectId>) -> Result<Shadow<'a>> {
        Shadow::new(&self.call.environment, checkout, head, self.scratch, self.limit)
    }

    /// Whether Git ignores the directory in which the work runs.
    pub(super) fn is_ignored(&self, checkout: &'a Checkout) -> Result<bool> {
        if checkout.directory == checkout.top {
            return Ok(false);
        }
        let shadow = self.shadow(checkout, None)?;
        let git = shadow.git.within(&checkout.directory);
        Ok(git.run(&["check-ignore", "--quiet", "."])?.status == Some(0))
    }

    /// Whether a checkout differs from its `HEAD`, as `git status` would say.
    pub(super) fn is_dirty(&self, checkout: &'a Checkout) -> Result<bool> {
        let shadow = self.shadow(checkout, checkout.head.as_ref())?;
        let boundary = boundary::Boundary::new(self.call, checkout, None);
        let status = listing::start_status(&shadow.git)?;
        let untracked = listing::start_untracked(&shadow, &boundary, &listing::TOPMOST)?;
        Ok(!status.finish()?.success()?.is_empty() || !untracked.finish()?.success()?.is_empty())
    }
}
