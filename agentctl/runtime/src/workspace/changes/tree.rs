//! Names all the files of a checkout as they are now, committed or not, with one Git tree.

use std::ffi::{OsStr, OsString};

use agentctl_journal::internal::{GitObjectId, Recipe};

use super::Scan;
use super::baseline::uncertain;
use super::boundary::{Boundary, Reach};
use super::index::Index;
use super::inspector::Inspector;
use super::listing::{self, Untracked};
use super::staging::{Staging, Store};
use crate::call::error::{Error, Result};
use crate::workspace::git::Checkout;

/// The tree that `git add --all` and `git write-tree` would give. Nothing is stored for it.
#[derive(Debug)]
pub(in crate::workspace) struct FileTree {
    pub id: GitObjectId,
    files: Index,
}

impl FileTree {
    /// A worktree is the work's own, so all of it may be read.
    pub fn of_worktree(scan: &Scan<'_>, checkout: &Checkout) -> Result<Self> {
        Self::within(scan, checkout, &Boundary::default())
    }

    /// In the user's checkout, the untracked files that agentctl may not open are left out.
    pub fn of_checkout(
        scan: &Scan<'_>,
        checkout: &Checkout,
        recipe: Option<&Recipe>,
    ) -> Result<Self> {
        Self::within(scan, checkout, &Boundary::new(scan.call, checkout, recipe))
    }

    fn within(scan: &Scan<'_>, checkout: &Checkout, boundary: &Boundary) -> Result<Self> {
        let shadow = scan.shadow(checkout, checkout.head.as_ref())?;
        let status = listing::start_status(&shadow.git)?;
        let untracked = listing::start_untracked(&shadow, boundary, &[])?;
        let index = Index::of(&shadow.git)?;
        let status = status.finish()?.success()?;
        let untracked = Untracked::read(untracked, boundary)?;

        let mut unknown = uncertain(&index, &status);
        let untracked = untracked.files.iter().map(OsString::as_os_str);
        unknown.extend(untracked.filter(|path| boundary.reach(path) == Reach::Read));
        let mut inspector = Inspector::new(&checkout.top);
        let (existing, mut deleted): (Vec<_>, Vec<_>) =
            unknown.into_iter().partition(|path| inspector.look(path).stat().is_some());
        // A submodule is no file, and neither is what lies outside a sparse checkout's cone.
        let stays = |path| index.get(path).is_some_and(|it| it.is_submodule() || it.is_skipped());
        deleted.retain(|&path| !stays(path));

        let staging = Staging::new(&shadow, "tree");
        let staged = Vec::from_iter(index.entries().map(|entry| (entry.path, entry.blob())));
        staging.set(staged.iter().map(|(path, blob)| (*path, blob.as_ref())))?;
        staging.set(deleted.into_iter().map(|path| (path, None)))?;
        let read = staging.add(&existing, &staging.conversions(&existing)?, Store::Nothing)?;
        if let Some(unread) = existing.iter().find(|&&path| !read.contains_key(path)) {
            return Err(unreadable(unread));
        }
        let id =
            staging.tree()?.parse().map_err(|error| Error::system("read a tree's ID", error))?;
        Ok(Self { id, files: staging.index()? })
    }

    /// Whether `later` has each of these files unchanged. It may have others too.
    pub fn is_part_of(&self, later: &Self) -> bool {
        let blob_in_later = |path| later.files.get(path).and_then(|entry| entry.blob());
        self.files.entries().all(|entry| blob_in_later(entry.path) == entry.blob())
    }
}

fn unreadable(path: &OsStr) -> Error {
    Error::system(&format!("read {}", path.display()), "it is closed to us, or its filter failed")
}
