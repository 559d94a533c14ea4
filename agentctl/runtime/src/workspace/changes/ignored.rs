//! Asks Git which files match a list of patterns, and which of them it ignores.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Scan;
use super::boundary::{Boundary, Reach};
use crate::call::error::{Error, Result};
use crate::workspace::git::{Checkout, items};

impl<'a> Scan<'a> {
    /// The untracked files that match `patterns`, which are in gitignore syntax. A repository inside
    /// the checkout is one entry. Paths are relative to the top.
    pub(in crate::workspace) fn untracked_matching(
        &self,
        checkout: &'a Checkout,
        patterns: &str,
    ) -> Result<Vec<PathBuf>> {
        let shadow = self.shadow(checkout, None)?;
        let file = shadow.path("patterns");
        fs::write(&file, patterns)
            .map_err(|error| Error::system("hand Git the patterns", error))?;
        let words = ["ls-files", "-z", "--others", "--ignored", "--exclude-from"].map(OsStr::new);
        let listing = shadow.git.bytes(&[&words[..], &[file.as_os_str()]].concat())?;
        let boundary = Boundary::new(self.call, checkout, None);
        let paths = items(&listing).map(OsStr::from_bytes);
        Ok(paths.filter(|path| boundary.reach(path) != Reach::Hidden).map(Into::into).collect())
    }

    /// Those of `paths` that the checkout's rules ignore, whether or not they exist in it. None of
    /// them may lie behind a symbolic link.
    pub(in crate::workspace) fn ignored_among<'p>(
        &self,
        checkout: &'a Checkout,
        paths: impl Iterator<Item = &'p Path>,
    ) -> Result<Vec<PathBuf>> {
        // Without the prefix, Git would take a name that begins with a colon for an instruction.
        const PREFIX: &[u8] = b"./";
        let input = paths.flat_map(|path| [PREFIX, path.as_os_str().as_bytes(), b"\0"]);
        let input = Vec::from_iter(input).concat();
        if input.is_empty() {
            return Ok(Vec::new());
        }
        let shadow = self.shadow(checkout, None)?;
        let words = ["check-ignore", "-z", "--stdin", "--no-index"];
        let answer = shadow.git.start(&words, &input)?.finish()?;
        // Status 1 only says that none is ignored.
        let listing = if answer.status == Some(1) { Vec::new() } else { answer.success()? };
        let paths = items(&listing).filter_map(|item| item.strip_prefix(PREFIX));
        Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
    }
}
