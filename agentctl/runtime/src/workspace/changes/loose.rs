//! The files of a checkout that its index does not describe.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};

use super::Scan;
use super::boundary::{Boundary, Reach};
use super::index::Index;
use super::listing::{self, Untracked};
use crate::call::error::Result;
use crate::workspace::git::Checkout;

impl<'a> Scan<'a> {
    /// The tracked files that may differ from the index, and the untracked ones that may be read.
    pub(in crate::workspace) fn unstaged(
        &self,
        checkout: &'a Checkout,
        index: &Index,
    ) -> Result<BTreeSet<OsString>> {
        let shadow = self.shadow(checkout, checkout.head.as_ref())?;
        let boundary = Boundary::new(self.call, checkout, None);
        let status = listing::start_status(&shadow.git)?;
        let untracked = listing::start_untracked(&shadow, &boundary, &[])?;
        let mut paths = Untracked::read(untracked, &boundary)?.files;
        paths.retain(|path| boundary.reach(path) == Reach::Read);
        paths.extend(listing::unstaged(&status.finish()?.success()?).map(OsStr::to_owned));
        // Git does not look at these. One that is missing is outside the sparse cone, and not deleted.
        let unchecked = index.entries().filter(|it| it.is_unchecked()).map(|it| it.path);
        paths.extend(unchecked.filter(|it| checkout.top.join(it).is_file()).map(OsStr::to_owned));
        Ok(paths)
    }

    /// The topmost directories that Git ignores.
    pub(in crate::workspace) fn ignored_directories(
        &self,
        checkout: &'a Checkout,
    ) -> Result<BTreeSet<OsString>> {
        let shadow = self.shadow(checkout, None)?;
        let listing = listing::start_untracked(&shadow, &Boundary::default(), &listing::IGNORED)?;
        let mut paths = listing::read_ignored(listing)?;
        paths.retain(|path| checkout.top.join(path).symlink_metadata().is_ok_and(|it| it.is_dir()));
        Ok(paths)
    }
}
