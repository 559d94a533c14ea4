//! Git's index, as `git ls-files` lists it.
//!
//! A checkout may have hundreds of thousands of files, of which work touches a few. So the list is
//! kept as Git printed it, and an entry is parsed only when it is asked for.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use super::listing::Blob;
use crate::call::error::{Error, Result};
use crate::workspace::git::{Git, Running};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(in crate::workspace) struct Index {
    /// Each item is `TAG MODE ID STAGE`, a tab, a path and a NUL. Git sorts them by the path's bytes.
    listing: Vec<u8>,
    items: Vec<Item>,
}

/// The offsets of one item in the listing.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Item {
    start: usize,
    tab: usize,
    end: usize,
}

#[derive(Debug, Clone, Copy)]
pub(in crate::workspace) struct Entry<'a> {
    fields: &'a [u8],
    pub path: &'a OsStr,
}

impl Index {
    pub fn of(git: &Git<'_>) -> Result<Self> {
        Self::read(Self::start(git)?)
    }

    pub fn start<'a>(git: &Git<'a>) -> Result<Running<'a>> {
        git.start(&["ls-files", "-z", "-v", "--stage"], b"")
    }

    pub fn read(running: Running<'_>) -> Result<Self> {
        let listing = running.finish()?.success()?;
        let mut items = Vec::new();
        let mut start = 0;
        for end in memchr::memchr_iter(0, &listing) {
            let Some(tab) = memchr::memchr(b'\t', &listing[start..end]) else {
                return Err(Error::system("read Git's list of files", "it has an unknown form"));
            };
            items.push(Item { start, tab: start + tab, end });
            start = end + 1;
        }
        Ok(Self { listing, items })
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.items.iter().map(|item| self.entry(item))
    }

    /// Where `path` comes among [`Self::entries`].
    pub fn position(&self, path: &OsStr) -> Option<usize> {
        self.items.binary_search_by(|item| self.entry(item).path.cmp(path)).ok()
    }

    pub fn get(&self, path: &OsStr) -> Option<Entry<'_>> {
        Some(self.entry(self.items.get(self.position(path)?)?))
    }

    pub fn has(&self, path: &OsStr) -> bool {
        self.position(path).is_some()
    }

    /// The offsets may come from a stored file, so they are not trusted to be within the listing.
    fn entry(&self, item: &Item) -> Entry<'_> {
        let part = |start: usize, end: usize| self.listing.get(start..end).unwrap_or_default();
        let path = OsStr::from_bytes(part(item.tab.saturating_add(1), item.end));
        Entry { fields: part(item.start, item.tab), path }
    }
}

impl Entry<'_> {
    pub fn blob(self) -> Option<Blob> {
        let mut fields = str::from_utf8(self.fields).ok()?.split(' ').skip(1);
        Blob::parse(fields.next()?, fields.next()?)
    }

    pub fn is_submodule(self) -> bool {
        self.fields.get(1..).is_some_and(|rest| rest.starts_with(b" 160000 "))
    }

    /// It is one side of a conflict that has not been resolved.
    pub fn is_unmerged(self) -> bool {
        !self.fields.ends_with(b" 0")
    }

    /// It has the skip-worktree bit, as the files outside a sparse checkout's cone do.
    pub fn is_skipped(self) -> bool {
        matches!(self.fields.first(), Some(b'S' | b's'))
    }

    /// `git status` does not compare it with its file: it is skipped, assumed unchanged or unmerged.
    pub fn is_unchecked(self) -> bool {
        self.fields.first() != Some(&b'H')
    }
}
