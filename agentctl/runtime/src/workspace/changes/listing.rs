//! Git's lists of a checkout's files. None of these commands writes anything.

use std::collections::{BTreeMap, BTreeSet};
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
pub(super) struct Blob {
    pub mode: u32,
    pub id: GitObjectId,
}

#[derive(Debug)]
pub(super) struct IndexEntry {
    pub blob: Blob,
    /// It has the skip-worktree bit, as the files outside a sparse checkout's cone do.
    pub is_skipped: bool,
    /// `git status` does not compare it with its file: it is skipped, assumed unchanged or unmerged.
    pub is_unchecked: bool,
}

/// Paths are `OsString`s, because those sort by their bytes as Git's do, and do so quickly.
pub(super) type Index = BTreeMap<OsString, IndexEntry>;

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

    fn parse(mode: &str, id: &str) -> Option<Self> {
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

pub(super) fn index(git: &Git<'_>) -> Result<Index> {
    read_index(start_index(git)?)
}

pub(super) fn start_index<'a>(git: &Git<'a>) -> Result<Running<'a>> {
    git.start(&["ls-files", "-z", "-v", "--stage"], b"")
}

pub(super) fn read_index(running: Running<'_>) -> Result<Index> {
    table(&running.finish()?.success()?, |[tag, mode, id, _stage]| {
        Some(IndexEntry {
            blob: Blob::parse(mode, id)?,
            is_skipped: tag.eq_ignore_ascii_case("S"),
            is_unchecked: tag != "H",
        })
    })
}

/// The files of a commit.
pub(super) fn tree(git: &Git<'_>, commit: &GitObjectId) -> Result<BTreeMap<OsString, Blob>> {
    let listing = git.bytes(&["ls-tree", "-z", "-r", "--full-tree", commit.as_str()])?;
    table(&listing, |[mode, _kind, id]| Blob::parse(mode, id))
}

/// Reads items that have `N` fields, a tab and a path.
fn table<T, const N: usize>(
    listing: &[u8],
    parse: impl Fn([&str; N]) -> Option<T>,
) -> Result<BTreeMap<OsString, T>> {
    let row = |item: &[u8]| {
        let (fields, path) = item.split_at(memchr::memchr(b'\t', item)?);
        let mut fields = str::from_utf8(fields).ok()?.split(' ');
        let value = parse(std::array::from_fn(|_| fields.next().unwrap_or_default()))?;
        Some((OsStr::from_bytes(&path[1..]).into(), value))
    };
    let rows: Option<_> = items(listing).map(row).collect();
    rows.ok_or_else(|| Error::system("read Git's list of files", "it has an unknown form"))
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
