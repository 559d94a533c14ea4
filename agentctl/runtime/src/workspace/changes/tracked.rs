//! How a file began, and the compact form of that for all the files in an index.

use std::ffi::OsStr;

use serde::{Deserialize, Serialize};

use super::index::{Entry, Index};
use super::listing::Blob;
use super::stat::OnDisk;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Original {
    /// `None` if the file has to be read to find out whether it has changed.
    pub on_disk: Option<OnDisk>,
    pub content: Content,
    /// It had the skip-worktree bit.
    pub was_skipped: bool,
}

/// What a patch starts from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Content {
    Blob(Blob),
    /// Nothing: the file had been deleted, or a hook made it in a new worktree.
    Absent,
    /// It was uncommitted, and was not copied.
    Unknown,
}

/// An index, and what was on disk for each of its entries.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Tracked {
    pub index: Index,
    pub on_disk: Vec<OnDisk>,
}

impl Original {
    /// Takes the index's word for the content.
    pub fn of(entry: Entry<'_>, on_disk: OnDisk) -> Self {
        let content = entry.blob().map_or(Content::Unknown, |mut blob| {
            // With `core.fileMode` off, the index need not have the mode that the file has.
            if let Some(stat) = on_disk.stat().filter(|it| it.is_same_kind_as(blob.mode)) {
                blob.mode = stat.git_mode();
            }
            Content::Blob(blob)
        });
        Self { on_disk: Some(on_disk), content, was_skipped: entry.is_skipped() }
    }
}

impl Tracked {
    /// Every entry that is no submodule, with what was on disk.
    pub fn files(&self) -> impl Iterator<Item = (Entry<'_>, OnDisk)> {
        let all = self.index.entries().zip(self.on_disk.iter().copied());
        all.filter(|(entry, _)| !entry.is_submodule())
    }

    pub fn file(&self, path: &OsStr) -> Option<(Entry<'_>, OnDisk)> {
        let entry = self.index.get(path).filter(|entry| !entry.is_submodule())?;
        Some((entry, *self.on_disk.get(self.index.position(path)?)?))
    }
}
