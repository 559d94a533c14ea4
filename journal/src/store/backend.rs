//! redb's file backend with five changes: lock waits have a deadline, a reader can open the file
//! after a writer's crash, a truncated page spoils only the reads that need it, the header is
//! written with a [`witness`], and each [sync](super::sync) is only as strong as it must be.

use std::fs::File;
use std::ops::Bound;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

use super::sync::Syncer;
use super::{spawn_thread, witness};

/// A writer locks this byte while the file is consistent. It is private to redb 5.0.1.
const CONSISTENT_BYTE: Bound<u64> = Bound::Included((1 << 62) + 4);
const FIRST_POLL: Duration = Duration::from_micros(50);
const SLOWEST_POLL: Duration = Duration::from_millis(4);

type Range = (Bound<u64>, Bound<u64>);

/// When lock waits give up. A handle serves many calls, and each call sets this anew.
#[derive(Debug, Clone)]
pub(super) struct Deadline(Arc<Mutex<Instant>>);

impl Deadline {
    pub(super) fn new(at: Instant) -> Self {
        Self(Arc::new(Mutex::new(at)))
    }

    pub(super) fn set(&self, at: Instant) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = at;
    }

    fn left(&self) -> Duration {
        let at = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        at.saturating_duration_since(Instant::now())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Reader,
    Writer,
}

#[derive(Debug)]
pub(super) struct Backend {
    file: Arc<FileBackend>,
    syncer: Syncer,
    role: Role,
    deadline: Deadline,
}

impl Backend {
    pub(super) fn new(file: &Arc<File>, role: Role, deadline: Deadline) -> io::Result<Self> {
        let syncer = Syncer::new(Arc::clone(file));
        Ok(Self { file: Arc::new(FileBackend::new(file.try_clone()?)), syncer, role, deadline })
    }

    /// After one failed read redb refuses all others. A reader therefore gets zeros for a page past
    /// the end of a truncated file: queries that need it report damage, and others work.
    fn read_page(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let read = self.file.read(offset, out);
        let end = offset.saturating_add(out.len() as u64);
        if read.is_err() && self.role == Role::Reader && offset > 0 && end > self.file.len()? {
            out.fill(0);
            return Ok(());
        }
        read
    }

    fn acquire(&self, range: Range, shared: bool) -> Result<(), BackendError> {
        let mut pause = FIRST_POLL;
        while !self.try_acquire(range, shared)? {
            match (self.deadline.left(), self.role) {
                (Duration::ZERO, _) => return Err(timed_out()),
                (left, Role::Writer) => return self.queue(range, shared, left),
                // A reader waits only for a header update, which is over in moments.
                (left, Role::Reader) => thread::sleep(pause.min(left)),
            }
            pause = (pause * 2).min(SLOWEST_POLL);
        }
        Ok(())
    }

    fn try_acquire(&self, (start, end): Range, shared: bool) -> Result<bool, BackendError> {
        if shared {
            self.try_lock_shared_range(start, end)
        } else {
            self.try_lock_range(start, end)
        }
    }

    /// Blocks in the kernel, which is fairer than polling and uses no processor time.
    ///
    /// That call has no timeout, so it runs on another thread. The handle is discarded after a
    /// timeout, so a lock that is granted late cannot be mistaken for a later request's.
    fn queue(&self, (start, end): Range, shared: bool, left: Duration) -> Result<(), BackendError> {
        // Without a buffer, a send succeeds only if the caller really takes the lock over.
        let (granted, grant) = mpsc::sync_channel(0);
        let file = Arc::clone(&self.file);
        spawn_thread(move || {
            let locked = if shared {
                file.lock_shared_range(start, end)
            } else {
                file.lock_range(start, end)
            };
            if let Err(mpsc::SendError(Ok(()))) = granted.send(locked) {
                let _ = file.unlock_range(start, end);
            }
        })?;
        grant.recv_timeout(left).unwrap_or_else(|_| Err(timed_out()))
    }
}

fn timed_out() -> BackendError {
    io::Error::from(io::ErrorKind::TimedOut).into()
}

macro_rules! delegate {
    ($($method:ident($($argument:ident: $type:ty),*) -> $output:ty;)+) => {
        $(fn $method(&self, $($argument: $type),*) -> Result<$output, BackendError> {
            self.file.$method($($argument),*)
        })+
    };
}

impl StorageBackend for Backend {
    delegate! {
        len() -> u64;
        set_len(len: u64) -> ();
        close() -> ();
        try_lock_range(start: Bound<u64>, end: Bound<u64>) -> bool;
        try_lock_shared_range(start: Bound<u64>, end: Bound<u64>) -> bool;
        unlock_range(start: Bound<u64>, end: Bound<u64>) -> ();
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        if (offset, out.len()) != (0, witness::HEADER_BYTES) {
            return self.read_page(offset, out);
        }
        let mut stored: witness::Witnessed = [0; _];
        self.file.read(0, &mut stored)?;
        self.syncer.see_header(&stored);
        out.copy_from_slice(witness::corrected(&mut stored));
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        match (offset, data.try_into()) {
            (0, Ok(header)) => {
                self.syncer.see_header(data);
                self.file.write(0, &witness::add(header))
            }
            _ => self.file.write(offset, data),
        }
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.syncer.sync()?)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.acquire((start, end), false)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.acquire((start, end), true)
    }

    /// Tells a reader that a live writer has the file open and consistent. After a crash, redb then
    /// reads the last published commit instead of demanding a repair, which a reader must not make.
    /// That is sound because every MultiWriter commit is two-phase.
    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        if self.role == Role::Reader && (start, end) == (CONSISTENT_BYTE, CONSISTENT_BYTE) {
            return Ok(true);
        }
        self.file.query_lock_range(start, end)
    }
}
