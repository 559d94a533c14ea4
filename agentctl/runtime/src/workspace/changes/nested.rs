//! Submodules and other repositories inside a checkout. A patch cannot hold their changes, so it is
//! enough to know whether there are any.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use agentctl_journal::internal::{Digest, GitObjectId};
use serde::{Deserialize, Serialize};

use super::Scan;
use super::inspector::Inspector;
use super::stat::OnDisk;
use crate::call::error::Result;
use crate::workspace::git::{Checkout, Shadow, git_dir_of, items};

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
        if Inspector::new(&shadow.checkout.top).is_directory(path.as_ref()) {
            describe(shadow, &shadow.checkout.top.join(path), &mut described)?;
        }
        Ok(Self { commit, files: (!described.is_empty()).then(|| Digest::of(&described)) })
    }

    /// Whether all that has happened to it since `before` is `git submodule update --init`.
    pub fn was_only_checked_out(
        &self,
        before: &Self,
        scan: &Scan<'_>,
        outer: &Checkout,
        path: &OsStr,
    ) -> bool {
        let is_pristine = || -> Result<bool> {
            let writable = outer.writable.clone();
            let top = outer.top.join(path);
            let mut checkout = Checkout::at(&scan.call.environment, &top, writable, scan.limit)?;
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

/// Of the nested repository's own Git directory, only the index is read. It adds the files that are
/// tracked although a pattern ignores them.
fn describe(shadow: &Shadow<'_>, top: &Path, described: &mut Vec<u8>) -> Result<()> {
    if !top.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Ok(());
    }
    let git = shadow.git.within(top).variable("GIT_WORK_TREE", top);
    let list = |index| {
        let command = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
        git.clone().variable("GIT_INDEX_FILE", index).bytes(&command)
    };
    // A split index, or one with other hashes, cannot be read from here.
    let listing = list(git_dir_of(top).join("index")).or_else(|_| list(shadow.path("no-index")))?;
    let mut inspector = Inspector::new(top);
    for name in BTreeSet::from_iter(items(&listing).map(|it| Path::new(OsStr::from_bytes(it)))) {
        let on_disk = inspector.look(name.as_os_str());
        described.extend(name.as_os_str().as_bytes());
        described.extend(postcard::to_extend(&on_disk, Vec::new()).unwrap_or_default());
        if on_disk == OnDisk::Nothing && is_below(name) && inspector.is_directory(name) {
            describe(shadow, &top.join(name), described)?;
        }
    }
    Ok(())
}

/// The work can write that index, and Git does not check the names in it.
fn is_below(name: &Path) -> bool {
    name.components().all(|part| matches!(part, Component::Normal(_)))
}
