//! Git's lists of a checkout's files. None of these commands writes anything.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentctl_journal::internal::GitObjectId;
use serde::{Deserialize, Serialize};

use super::boundary::{Boundary, Reach, exclusion};
use crate::call::error::{Error, Result};
use crate::workspace::disk::real;
use crate::workspace::git::{Git, Running, Shadow, items};

/// Flags for [`start_untracked`]: the ignored paths instead, without looking into directories.
pub(super) const IGNORED: [&str; 2] = ["--ignored", "--directory"];
/// Flags for [`start_untracked`]: an untracked directory stands for all that is in it.
pub(super) const TOPMOST: [&str; 2] = ["--directory", "--no-empty-directory"];
const SUBMODULE_MODE: u32 = 0o160_000;

/// What Git holds for one path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::workspace) struct Blob {
    pub mode: u32,
    pub id: GitObjectId,
}

#[derive(Debug, Default)]
pub(super) struct Untracked {
    pub files: BTreeSet<OsString>,
    /// Repositories inside the checkout, which Git does not look into.
    pub repositories: BTreeSet<OsString>,
    /// Directories that Git could not open.
    pub unreadable: BTreeSet<OsString>,
}

impl Blob {
    pub fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE_MODE
    }

    pub fn parse(mode: &str, id: &str) -> Option<Self> {
        Some(Self { mode: u32::from_str_radix(mode, 8).ok()?, id: id.parse().ok()? })
    }
}

impl Untracked {
    pub fn read(running: Running<'_>, boundary: &Boundary) -> Result<Self> {
        let mut untracked = Self::default();
        let finished = running.finish()?;
        // Git reports these only in a warning, and exits 0.
        let unreadable = finished.stderr.lines().filter_map(|line| {
            let rest = line.strip_prefix("warning: could not open directory '")?;
            Some(OsString::from(rest.rsplit_once("/': ")?.0))
        });
        untracked.unreadable.extend(unreadable.filter(|it| boundary.reach(it) != Reach::Hidden));
        for item in items(&finished.success()?) {
            let (path, list) = match item.strip_suffix(b"/") {
                Some(directory) => (directory, &mut untracked.repositories),
                None => (item, &mut untracked.files),
            };
            let path = OsStr::from_bytes(path);
            if boundary.reach(path) != Reach::Hidden {
                list.insert(path.into());
            }
        }
        Ok(untracked)
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.repositories.is_empty()
    }
}

/// The files of a commit.
pub(super) fn tree(git: &Git<'_>, commit: &GitObjectId) -> Result<Vec<(OsString, Blob)>> {
    let listing = git.bytes(&["ls-tree", "-z", "-r", "--full-tree", commit.as_str()])?;
    // Each item is `MODE KIND ID`, a tab and a path.
    let file = |item: &[u8]| {
        let (fields, path) = item.split_at(memchr::memchr(b'\t', item)?);
        let mut fields = str::from_utf8(fields).ok()?.split(' ');
        Some((OsStr::from_bytes(&path[1..]).into(), Blob::parse(fields.next()?, fields.nth(1)?)?))
    };
    let files: Option<_> = items(&listing).map(file).collect();
    files.ok_or_else(|| Error::system("read Git's list of files", "it has an unknown form"))
}

pub(super) fn start_untracked<'a>(
    shadow: &Shadow<'a>,
    boundary: &Boundary,
    flags: &[&str],
) -> Result<Running<'a>> {
    let words = ["ls-files", "-z", "--full-name", "--others", "--exclude-standard"];
    let words = words.iter().chain(flags).map(OsString::from).chain(boundary.exclusions());
    // The user's directory for temporary files may be inside the checkout.
    let own = real(&shadow.path(""));
    let own = own.strip_prefix(&shadow.checkout.top).ok().map(|path| exclusion(path, ""));
    let git = shadow.git.within(&shadow.checkout.top.join(&boundary.listed));
    // `Untracked::read` needs Git's warnings in English.
    git.variable("LC_ALL", "C").start(&Vec::from_iter(words.chain(own)), b"")
}

/// The ignored files and directories, given the output for [`IGNORED`].
pub(super) fn read_ignored(running: Running<'_>) -> Result<BTreeSet<OsString>> {
    let listing = running.finish()?.success()?;
    let mut paths = items(&listing).map(|item| Path::new(OsStr::from_bytes(item))).peekable();
    let mut ignored = BTreeSet::new();
    while let Some(path) = paths.next() {
        // Git also lists a directory that merely has nothing but ignored files, and then those.
        if !paths.peek().is_some_and(|next| next.starts_with(path)) {
            ignored.insert(path.components().as_path().into());
        }
    }
    Ok(ignored)
}

/// Lists the tracked files that differ from `HEAD`. Submodules are left out, because Git would run
/// itself inside each, with settings that the work can write.
pub(super) fn start_status<'a>(git: &Git<'a>) -> Result<Running<'a>> {
    let flags = ["--no-renames", "--untracked-files=no", "--ignore-submodules=all"];
    git.start(&[&["status", "--porcelain", "-z"], &flags[..]].concat(), b"")
}

/// The files that differ from the index, given the output of [`start_status`].
pub(super) fn unstaged(status: &[u8]) -> impl Iterator<Item = &OsStr> {
    items(status).filter_map(|item| match item {
        [_staged, unstaged, b' ', path @ ..] if *unstaged != b' ' => Some(OsStr::from_bytes(path)),
        _ => None,
    })
}
