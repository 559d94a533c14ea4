//! Page-level access to the file, for maintenance.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use redb::{CompactionMode, ReadableDatabase};

use super::backend::Role;
use super::rows::{Rows, catch_panic};
use super::{Journal, MAX_RECORD_BYTES, Snapshot, open};
use crate::Error;

// The layout of a leaf page, which is private to redb 5.0.1.
const PAGE_BYTES: usize = 4096;
const LEAF_TAG: u8 = 1;
const LEAF_HEADER_BYTES: usize = 4;
/// A leaf outgrows one page only to hold a large row.
const MAX_LEAF_BYTES: usize = 4 * MAX_RECORD_BYTES;

impl Journal {
    /// Checks redb's own checksum of every page that holds a table. Writes nothing.
    pub(crate) fn check_pages(&self) -> Result<(), Error> {
        let file = File::open(self.path())?;
        let deadline = self.busy_deadline();
        open::open(file, Role::Reader, deadline, |builder, backend| {
            builder.set_check_integrity_on_open(true).open_read_only_with_backend(backend)
        })
        .map(drop)
    }

    /// As [`Self::read`], but skips the check of the format version, whose row may be damaged.
    pub(crate) fn read_unchecked<T>(
        &self,
        query: impl FnOnce(&Snapshot<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        open::inode(self.path())?.ok_or(Error::Missing)?;
        let reader = open::reader(self.path(), open::CACHE_BYTES, self.busy_deadline())?;
        let read = catch_panic(|| reader.database.begin_read().map_err(Error::from_redb))?;
        query(&Snapshot::new(Rows::reading(&read)))
    }

    /// Compacts the file in place. Use it only on a draft: it blocks readers, and a kill damages
    /// it.
    pub(crate) fn pack(&self) -> Result<(), Error> {
        let mut writer = open::writer(self.path(), self.busy_deadline())?;
        writer.database.compact(CompactionMode::Maximum).map_err(Error::from_redb)?;
        writer.database.close().map_err(Error::from_redb)?;
        Ok(writer.file.sync_all()?)
    }

    /// Visits the key and value of whatever looks like a row, on every page, reachable or not.
    ///
    /// Freed pages hold rows that have since been changed or removed. Only a row's seal can tell
    /// which table it is from, or that it is a row at all.
    pub(crate) fn scan_all_pages(
        &self,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let file = File::open(self.path())?;
        for offset in (0..file.metadata()?.len()).step_by(PAGE_BYTES) {
            // Treat an unreadable sector like any other broken page.
            let Ok(Some((leaf, ends))) = read_leaf(&file, offset) else { continue };
            let rows = ends.len() / 2;
            let part = |n: usize| leaf.get(ends[n]..ends[n + 1]);
            for (key, value) in (0..rows).filter_map(|row| part(row).zip(part(rows + row))) {
                visit(key, value)?;
            }
        }
        Ok(())
    }
}

/// A leaf's bytes, and the bounds of its keys and then of its values.
fn read_leaf(file: &File, offset: u64) -> io::Result<Option<(Vec<u8>, Vec<usize>)>> {
    let mut leaf = vec![0; PAGE_BYTES];
    file.read_at(&mut leaf, offset)?;
    let rows = usize::from(u16::from_le_bytes([leaf[2], leaf[3]]));
    let first_key = LEAF_HEADER_BYTES + 2 * rows * size_of::<u32>();
    if leaf[0] != LEAF_TAG {
        return Ok(None);
    }
    let Some(table) = leaf.get(LEAF_HEADER_BYTES..first_key) else { return Ok(None) };
    let stored_ends = table.as_chunks().0.iter().map(|&end| u32::from_le_bytes(end) as usize);
    let ends: Vec<usize> = [first_key].into_iter().chain(stored_ends).collect();
    let size = ends.iter().copied().filter(|&end| end <= MAX_LEAF_BYTES).max().unwrap_or(0);
    if size > PAGE_BYTES {
        leaf.resize(size, 0);
        file.read_at(&mut leaf, offset)?;
    }
    Ok(Some((leaf, ends)))
}
