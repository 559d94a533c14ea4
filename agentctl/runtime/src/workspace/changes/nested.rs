//! Submodules and other repositories inside a checkout. A patch cannot hold their changes, so it is
//! enough to know whether there are any.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentctl_journal::internal::{Digest, GitObjectId};
use serde::{Deserialize, Serialize};

use super::Scan;
use super::stat::{Inspector, OnDisk};
use crate::call::error::Result;
use crate::workspace::git::{Checkout, Shadow, items};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Nested {
    /// For a submodule, the commit that the outer repository has for it.
    pub commit: Option<GitObjectId>,
    /// A digest of the name, size and times of each file. `None` if it has no files.
    pub files: Option<Digest>,
}

impl Nested {
    pub fn of(shadow: &Shadow<'_>, path: &OsStr, commit: Option<GitObjectId>) -> Result<Self> {
        let mut described = Vec::new();
        if !Inspector::new(&shadow.checkout.top).leads_through_link(path.as_ref()) {
            describe(shadow, &shadow.checkout.top.join(path), &mut described)?;
        }
        Ok(Self { commit, files: (!described.is_empty()).then(|| Digest::of(&described)) })
    }

    /// Whether all that has happened to it since `before` is `git submodule update --init`.
    pub fn was_only_checked_out(&self, before: &Self, scan: &Scan<'_>, path: &Path) -> bool {
        let is_pristine = || -> Result<bool> {
            let mut checkout = Checkout::at(&scan.call.environment, path, scan.limit)?;
            // The work made this repository, so it chose these commands.
            checkout.filters.clear();
            Ok(checkout.head == self.commit && !scan.is_dirty(&checkout)?)
        };
        before.files.is_none()
            && self.commit.is_some()
            && self.commit == before.commit
            && is_pristine().unwrap_or(false)
    }
}

/// The nested repository's own Git directory plays no part: with an empty index, Git lists every
/// file that is not ignored.
fn describe(shadow: &Shadow<'_>, top: &Path, described: &mut Vec<u8>) -> Result<()> {
    if !top.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Ok(());
    }
    let git = (shadow.git.within(top))
        .variable("GIT_WORK_TREE", top)
        .variable("GIT_INDEX_FILE", shadow.path("no-index"));
    for item in items(&git.bytes(&["ls-files", "-z", "--others", "--exclude-standard"])?) {
        let path = top.join(OsStr::from_bytes(item));
        if item.ends_with(b"/") {
            describe(shadow, &path, described)?;
        }
        described.extend(item);
        described.extend(postcard::to_extend(&OnDisk::at(&path), Vec::new()).unwrap_or_default());
    }
    Ok(())
}
