//! Checks redb's record of free pages, which only writes use, without writing.
//!
//! redb checks that record only for a reader that has the file to itself, because no snapshot keeps
//! writers from reusing its pages. So redb is shown the file as if it were closed and unshared.

use std::fs::File;
use std::io;
use std::ops::Bound;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use redb::{BackendError, StorageBackend};

use super::Journal;
use super::backend::{Backend, Deadline, Role};
use super::open::CACHE_BYTES;
use super::rows::catch_panic;
use super::signals::StopSignalsBlocked;
use super::witness::{self, FLAGS, HEADER_BYTES, PRIMARY_UNFLUSHED, Witnessed};
use crate::Error;

// These are private to redb 5.0.1.
const WRITER_BYTE: Bound<u64> = Bound::Included(1 << 62);
const RECOVERY_REQUIRED: u8 = 2;
/// Where the header has the five numbers that give the file's length.
const GEOMETRY: usize = 12;

impl Journal {
    /// Checks the checksum of every page that is in use, and that none of them is listed as free.
    pub(crate) fn check_free_pages(&self) -> Result<(), Error> {
        let file = Arc::new(File::open(self.path())?);
        let before = header(&file)?;
        let checked = check(&file, before);
        if checked.is_ok() || header(&file)? == before {
            return checked;
        }
        // A commit may have reused the pages that were being read, so writers must wait this time.
        let _stops = StopSignalsBlocked::new();
        let lock = Backend::new(&file, Role::Writer, Deadline::new(self.busy_deadline()))?;
        lock.lock_shared_range(WRITER_BYTE, WRITER_BYTE).map_err(from_backend)?;
        let checked = check(&file, header(&file)?);
        lock.unlock_range(WRITER_BYTE, WRITER_BYTE).map_err(from_backend)?;
        checked
    }
}

fn from_backend(error: BackendError) -> Error {
    Error::from_redb(redb::StorageError::from(error))
}

fn header(file: &File) -> io::Result<Witnessed> {
    let mut header = [0; _];
    file.read_exact_at(&mut header, 0).map(|()| header)
}

fn check(file: &File, mut header: Witnessed) -> Result<(), Error> {
    witness::corrected(&mut header);
    // This selects the commit from which the next writer will go on.
    header[FLAGS] &= !(RECOVERY_REQUIRED | PRIMARY_UNFLUSHED);
    let closed = ClosedFile { file: file.try_clone()?, header };
    let mut builder = redb::Builder::new();
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
    catch_panic(|| builder.open_read_only_with_backend(closed).map(drop).map_err(Error::from_redb))
}

/// The journal's file under a fixed header. It takes no lock.
#[derive(Debug)]
struct ClosedFile {
    file: File,
    header: Witnessed,
}

impl StorageBackend for ClosedFile {
    /// A writer extends the file before it commits, so what lies past the header's length is hidden.
    fn len(&self) -> Result<u64, BackendError> {
        let (numbers, _) = self.header[GEOMETRY..].as_chunks();
        let [page_bytes, region_header, region_pages, full_regions, last_pages] =
            std::array::from_fn(|place| u128::from(u32::from_le_bytes(numbers[place])));
        let last_region = if last_pages > 0 { region_header + last_pages } else { 0 };
        let pages = 1 + full_regions * (region_header + region_pages) + last_region;
        Ok(self.file.metadata()?.len().min((pages * page_bytes).try_into().unwrap_or(u64::MAX)))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        match offset {
            0 if out.len() <= HEADER_BYTES => out.copy_from_slice(&self.header[..out.len()]),
            _ => self.file.read_exact_at(out, offset)?,
        }
        Ok(())
    }

    fn set_len(&self, _: u64) -> Result<(), BackendError> {
        Err(BackendError::Unsupported)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Err(BackendError::Unsupported)
    }

    fn write(&self, _: u64, _: &[u8]) -> Result<(), BackendError> {
        Err(BackendError::Unsupported)
    }
}
