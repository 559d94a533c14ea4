//! Gives free space back to the file system.
//!
//! redb can compact in place, but that blocks readers, and a kill leaves a file that needs repair.
//! So the rows are copied under the write lock, and the copy is renamed over the journal. A writer
//! that was waiting for the old file notices the change when it gets the lock.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::draft::{CopyError, Draft};
use super::inventory::total_rows;
use super::verify::verify_contents;
use super::{Phase, Progress};
use crate::store::{Keys, Snapshot, unseal};
use crate::value::Table;
use crate::{Error, Journal};

/// The result of `data compact`: the disk space that the journal's file took.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Compacted"))]
pub struct Compaction {
    pub bytes_before: u64,
    pub bytes_after: u64,
}

/// Refuses a damaged journal, because the copy's fresh page checksums would hide the damage.
pub fn compact(journal: &Journal, progress: &Progress) -> Result<Compaction, CopyError> {
    let verdict = verify_contents(journal, progress)?;
    if !verdict.exists {
        return Ok(Compaction { bytes_before: 0, bytes_after: 0 });
    }
    verdict.into_result()?;
    let bytes_before = disk_bytes(journal)?;
    let draft = Draft::beside(journal.path())?;
    journal.write(|source| {
        // The copy would be migrated by its own first write, whoever still needs the older format.
        source.require_current_format()?;
        copy(source, &draft, progress)?;
        draft.replace(progress)
    })?;
    Ok(Compaction { bytes_before, bytes_after: disk_bytes(journal)? })
}

/// The disk space that the file uses. It is sparse, so this can be less than its length.
pub(super) fn disk_bytes(journal: &Journal) -> Result<u64, Error> {
    let file = fs::metadata(journal.path())?;
    Ok(file.len().min(file.blocks() * 512))
}

fn copy(source: &Snapshot<'_>, draft: &Draft, progress: &Progress) -> Result<(), Error> {
    progress.begin(Phase::Copying, Some(total_rows(source)?));
    let copy_tables = |tables: &[Table]| {
        draft.journal.write(|target| {
            for &table in tables {
                for row in source.scan_stored(table, &Keys::ALL) {
                    let (key, stored) = row?;
                    progress.tick();
                    target.put_body(table, &key, unseal(table, &key, &stored)?)?;
                }
            }
            Ok::<_, Error>(())
        })
    };
    copy_tables(&Table::counted().collect::<Vec<_>>())?;
    // Copy `meta` last, in its own transaction, so that the source's counts replace the draft's.
    // The copy is then checked against them.
    copy_tables(&[Table::Meta])?;
    draft.journal.write(|copy| copy.check_counts())
}
