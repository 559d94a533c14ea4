//! A journal that is built under a temporary name, and gets its real name when it is complete.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{io, mem};

use super::verify::verify;
use super::{Phase, Progress};
use crate::locks::flock;
use crate::side_files::resolve;
use crate::{Error, Journal};

const COPY: &str = "new-copy";
/// Long enough to outlast the brief lock that [`sweep_drafts`] takes.
const LOCK_TIMEOUT: Duration = Duration::from_millis(250);
/// Creating a journal takes milliseconds, so the creator of a draft this old is dead.
const ABANDONED_AFTER: Duration = Duration::from_secs(10 * 60);

/// Why a journal was not copied. Nothing has changed.
#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("{} already exists", .0.display())]
    Exists(PathBuf),
    #[error("another process is already building {}", .0.display())]
    InProgress(PathBuf),
    #[error("line {line}: {problem}")]
    BadLine { line: u64, problem: String },
    /// Each row was valid, but the rows contradict each other.
    #[error("{0}")]
    Inconsistent(String),
    /// The export could not be read or written.
    #[error(transparent)]
    Stream(io::Error),
    #[error(transparent)]
    Journal(#[from] Error),
}

/// Removes its files when it is dropped. After a kill, the next draft or a sweep does.
pub(super) struct Draft {
    pub(super) journal: Journal,
    target: PathBuf,
    _lock: File,
}

impl Draft {
    /// An empty draft for `target`, which must not exist yet.
    pub(super) fn new_at(target: &Path) -> Result<Self, CopyError> {
        match fs::exists(target).map_err(Error::Io)? {
            true => Err(CopyError::Exists(target.into())),
            false => Self::beside(target),
        }
    }

    pub(super) fn beside(target: &Path) -> Result<Self, CopyError> {
        let target = resolve(target);
        let path = target.with_added_extension(COPY);
        let Some(lock) = flock::hold(&lock_of(&path), LOCK_TIMEOUT).map_err(Error::Io)? else {
            return Err(CopyError::InProgress(target));
        };
        let _ = fs::remove_file(&path);
        let draft = Self { journal: Journal::at(path), target, _lock: lock };
        draft.journal.create()?;
        Ok(draft)
    }

    /// Verifies the draft and links it to its target, unless that has been created meanwhile.
    pub(super) fn publish(mut self, progress: &Progress) -> Result<(), CopyError> {
        if let Some(problem) = verify(&self.journal, progress)?.problems.first() {
            return Err(CopyError::Inconsistent(problem.to_string()));
        }
        self.pack(progress)?;
        match fs::hard_link(self.journal.path(), &self.target) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(CopyError::Exists(self.target.clone()))
            }
            linked => Ok(linked.and_then(|()| self.sync_directory()).map_err(Error::Io)?),
        }
    }

    /// Takes the place of a journal whose write lock the caller holds.
    pub(super) fn replace(mut self, progress: &Progress) -> Result<(), Error> {
        self.pack(progress)?;
        let old = fs::metadata(&self.target)?;
        let new = File::open(self.journal.path())?;
        // Keep the file's owner, or compacting as root would lock the user out.
        if new.metadata()?.uid() != old.uid() {
            fchown(&new, Some(old.uid()), Some(old.gid()))?;
        }
        new.set_permissions(old.permissions())?;
        // Hold the new file's write lock too, so that nobody commits before the rename is synced.
        self.journal.write(|_| {
            fs::rename(self.journal.path(), &self.target)?;
            Ok(self.sync_directory()?)
        })
    }

    fn pack(&mut self, progress: &Progress) -> Result<(), Error> {
        progress.begin(Phase::Packing, None);
        let closed = Journal::at(self.journal.path());
        drop(mem::replace(&mut self.journal, closed));
        self.journal.pack()
    }

    fn sync_directory(&self) -> io::Result<()> {
        File::open(self.target.parent().unwrap_or(&self.target))?.sync_all()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.journal.path());
        let _ = fs::remove_file(lock_of(self.journal.path()));
    }
}

fn lock_of(draft: &Path) -> PathBuf {
    draft.with_added_extension("lock")
}

/// Removes the drafts that killed processes left beside a journal, and returns how many.
pub fn sweep_drafts(journal: &Journal, now: SystemTime) -> usize {
    let path = resolve(journal.path());
    let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return 0 };
    let mut swept = 0;
    let copy = path.with_added_extension(COPY);
    let lock = lock_of(&path.with_added_extension(COPY));
    if (copy.exists() || lock.exists())
        && let Ok(Some(_held)) = flock::hold(&lock, Duration::ZERO)
    {
        swept += usize::from(fs::remove_file(copy).is_ok());
        let _ = fs::remove_file(lock);
    }
    for file in fs::read_dir(directory).into_iter().flatten().flatten() {
        let file_name = file.file_name();
        let suffix = file_name.as_encoded_bytes().strip_prefix(name.as_encoded_bytes());
        let age = || now.duration_since(file.metadata().ok()?.modified().ok()?).ok();
        if suffix.is_some_and(is_creation_draft) && age().is_some_and(|age| age > ABANDONED_AFTER) {
            swept += usize::from(fs::remove_file(file.path()).is_ok());
        }
    }
    swept
}

/// Whether a file name ends like a draft of `Journal::create`: `.new-` and a host's key in hex.
fn is_creation_draft(suffix: &[u8]) -> bool {
    let suffix = suffix.strip_prefix(b".new-copy").unwrap_or(suffix);
    let key = suffix.strip_prefix(b".new-");
    key.is_some_and(|key| key.len() == 16 && key.iter().all(u8::is_ascii_hexdigit))
}
