use std::fs::File;
use std::mem;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use redb::{Database, ReadOnlyDatabase, ReadableDatabase, WriteTransaction};

use super::open::{self, Opened};
use super::rows::{Rows, catch_panic};
use super::signals::StopSignalsBlocked;
use super::{Snapshot, Transaction, witness};
use crate::Error;
use crate::side_files::{SideFiles, resolve};

const DEFAULT_BUSY_BUDGET: Duration = Duration::from_secs(120);
/// A commit must wait for readers of the header. A writer that got the lock just before its
/// deadline is given this much longer, so that it does not fail halfway.
const COMMIT_GRACE: Duration = Duration::from_secs(5);

/// The journal at a path. Any number of processes and threads may use one at the same time.
/// Clones share their open files.
#[derive(Clone, derive_more::Debug)]
pub struct Journal {
    path: PathBuf,
    #[debug(skip)]
    busy_budget: Duration,
    #[debug(skip)]
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    side_files: OnceLock<SideFiles>,
    // Taken out while in use, so that a thread which waits for a lock holds up no other.
    reader: Mutex<Option<Opened<ReadOnlyDatabase>>>,
    writer: Mutex<Option<Opened<Database>>>,
}

/// The file's header, which names the last commit.
#[derive(Debug, PartialEq, Eq)]
pub struct CommitMark(witness::Witnessed);

impl Journal {
    /// Names the journal at `path`. The file is created when the first execution is recorded.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), busy_budget: DEFAULT_BUSY_BUDGET, shared: Arc::default() }
    }

    /// Sets how long a write waits for other writers before it is [`Error::Busy`]. The default
    /// is two minutes.
    #[must_use]
    pub fn with_busy_budget(mut self, budget: Duration) -> Self {
        // Any longer and adding it to the clock could overflow.
        self.busy_budget = budget.min(Duration::from_secs(u32::MAX.into()));
        self
    }

    /// Where the journal is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[doc(hidden)]
impl Journal {
    pub fn side_files(&self) -> &SideFiles {
        self.shared.side_files.get_or_init(|| SideFiles::beside(&self.path))
    }

    /// When a wait for the write lock that began now would give up.
    pub fn busy_deadline(&self) -> Instant {
        Instant::now() + self.busy_budget
    }

    /// Runs `query` on one snapshot. Changes no byte and creates no file, even after a crash.
    ///
    /// Writers cannot reuse pages while it runs: copy rows out, then print or wait.
    pub fn read<T, E: From<Error>>(
        &self,
        deadline: Instant,
        query: impl FnOnce(&Snapshot<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.read_through(&self.shared.reader, open::CACHE_BYTES, deadline, query)
    }

    /// As [`Self::read_complete`], for a query that visits most of its pages only once. Caching
    /// those costs a page fault each, which takes longer than the read that it might save.
    pub fn read_complete_uncached<T, E: From<Error>>(
        &self,
        deadline: Instant,
        query: impl FnOnce(&Snapshot<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.read_through(&Mutex::default(), 0, deadline, self.if_complete(query))
    }

    /// Reads with the handle in `slot`, opening one if needed, and leaves it there for reuse.
    fn read_through<T, E: From<Error>>(
        &self,
        slot: &Mutex<Option<Opened<ReadOnlyDatabase>>>,
        cache_bytes: usize,
        deadline: Instant,
        query: impl FnOnce(&Snapshot<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let Some(inode) = self.inode_unless_new()? else {
            return query(&Snapshot::new(Rows::Absent));
        };
        let reader = match take(slot).filter(|kept| kept.inode == inode) {
            Some(reader) => reader,
            None => open::reader(&self.path, cache_bytes, deadline)?,
        };
        reader.deadline.set(deadline);
        let answer = {
            let read = catch_panic(|| reader.database.begin_read().map_err(Error::from_redb))?;
            let snapshot = Snapshot::new(Rows::reading(&read));
            snapshot.check_format()?;
            query(&snapshot)?
        };
        keep(slot, reader);
        Ok(answer)
    }

    /// The journal's file. `None` only if nothing shows that there has been one.
    fn inode_unless_new(&self) -> Result<Option<open::Inode>, Error> {
        if let Some(inode) = open::inode(&self.path)? {
            return Ok(Some(inode));
        }
        let signs = self.side_files().signs_of_a_journal();
        // The signs may be those of a first launch, which has created the journal meanwhile.
        match open::inode(&self.path)? {
            None if !signs.is_empty() => Err(Error::Unrecorded(signs)),
            inode => Ok(inode),
        }
    }

    /// A value that changes with every commit. Reading it takes no lock, so it never waits.
    pub fn commit_mark(&self) -> Option<CommitMark> {
        open::inode(&self.path).ok()??;
        let mut header = [0; _];
        File::open(&self.path).ok()?.read_exact_at(&mut header, 0).ok()?;
        Some(CommitMark(header))
    }

    /// Frees the pages that reads have cached. The next read opens the file again.
    pub fn close_reader(&self) {
        take(&self.shared.reader);
    }

    /// Creates the journal unless it exists. It refuses to take the place of one that is missing.
    pub fn create(&self) -> Result<(), Error> {
        self.inode_unless_new()?.map_or_else(|| self.create_anew(), |_| Ok(()))
    }

    /// As [`Self::create`], but gives a missing journal up for lost.
    pub fn create_anew(&self) -> Result<(), Error> {
        match open::inode(&self.path)? {
            Some(_) => Ok(()),
            None => open::create(&resolve(&self.path), self.busy_deadline()),
        }
    }

    /// Runs `change` in one transaction, which is on disk when this returns `Ok`.
    ///
    /// If `change` fails, nothing is written. If the commit fails, it may still have happened, so
    /// every change must be safe to repeat. Every other writer waits for `change`: it must not
    /// touch a terminal, a pipe or a child.
    pub fn write<T, E: From<Error>>(
        &self,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.write_by(self.busy_deadline(), change)
    }

    /// As [`Self::write`], with its own deadline for the write lock.
    pub fn write_by<T, E: From<Error>>(
        &self,
        deadline: Instant,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let _stops = StopSignalsBlocked::new();
        let (writer, write) = self.begin_write(deadline)?;
        let result = transact(&writer, write, self.side_files(), deadline, change);
        match result {
            Ok(_) => keep(&self.shared.writer, writer),
            // A handle that met an I/O error or a timeout is of no further use.
            Err(_) => close(writer),
        }
        result
    }

    /// Drops the writer without closing it, for a process that is about to exit. Its commits are
    /// already on disk. Closing would cost four syncs, and skipping it costs the next writer one.
    pub fn abandon(&self) {
        mem::forget(take(&self.shared.writer));
    }

    /// Takes the write lock, and retries if compaction replaced the file during the wait, because a
    /// commit to the old file would be lost.
    fn begin_write(
        &self,
        deadline: Instant,
    ) -> Result<(Opened<Database>, WriteTransaction), Error> {
        loop {
            let writer = self.take_writer(deadline)?;
            let begun = catch_panic(|| {
                let write = writer.database.begin_write().map_err(Error::from_redb)?;
                Ok((open::inode(&self.path)? == Some(writer.inode)).then_some(write))
            });
            if let Ok(Some(write)) = begun {
                return Ok((writer, write));
            }
            close(writer);
            begun?;
        }
    }

    fn take_writer(&self, deadline: Instant) -> Result<Opened<Database>, Error> {
        let inode = self.inode_unless_new()?.ok_or(Error::Missing)?;
        match take(&self.shared.writer) {
            Some(writer) if writer.inode == inode => {
                writer.deadline.set(deadline);
                return Ok(writer);
            }
            Some(replaced) => close(replaced),
            None => {}
        }
        self.check_before_writing(deadline)?;
        open::writer(&self.path, deadline)
    }
}

fn transact<T, E: From<Error>>(
    writer: &Opened<Database>,
    write: WriteTransaction,
    files: &SideFiles,
    deadline: Instant,
    change: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let changed = Transaction::run(&write, files, change);
    writer.deadline.set(deadline.max(Instant::now() + COMMIT_GRACE));
    let end = catch_panic(|| match changed {
        Ok((_, true)) => {
            write.commit().map_err(Error::from_redb)?;
            // redb does not sync a commit's last header write, without which readers miss it.
            Ok(writer.file.sync_data()?)
        }
        _ => write.abort().map_err(Error::from_redb),
    });
    let (value, _) = changed?;
    end?;
    Ok(value)
}

fn close(writer: Opened<Database>) {
    let _stops = StopSignalsBlocked::new();
    // Closing only saves the next writer a sync, so do not wait for the lock.
    writer.deadline.set(Instant::now());
    let _ = catch_panic(|| writer.database.close().map_err(Error::from_redb));
}

fn take<T>(slot: &Mutex<Option<T>>) -> Option<T> {
    slot.lock().unwrap_or_else(PoisonError::into_inner).take()
}

fn keep<T>(slot: &Mutex<Option<T>>, handle: T) {
    let _displaced = slot.lock().unwrap_or_else(PoisonError::into_inner).replace(handle);
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(writer) = take(&self.writer) {
            close(writer);
        }
    }
}
