//! The files that live beside the journal, in the directory `<journal>.d`.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::value::{ControlId, ExecutionId, keywords};

/// As many links as the kernel follows.
const MAX_LINKS: usize = 40;

#[derive(Debug, Clone)]
pub struct SideFiles {
    root: PathBuf,
}

keywords! {
    /// One of an execution's logs.
    Stream {
        Stdout = "stdout",
        Stderr = "stderr",
        /// What an agent said and did.
        Activity = "activity",
        /// What it changed in its checkout.
        Diff = "diff",
        /// What its check printed when it was last run.
        Verify = "verify",
    }
}

impl SideFiles {
    /// Links are resolved, so that every name for a journal leads to the same locks.
    pub(crate) fn beside(journal: &Path) -> Self {
        Self { root: resolve(journal).with_added_extension("d") }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn owners(&self) -> PathBuf {
        self.root.join("owners")
    }

    pub fn owner_lock(&self, id: ExecutionId) -> PathBuf {
        self.owners().join(id.to_string())
    }

    pub fn spares(&self) -> PathBuf {
        self.root.join("spares")
    }

    pub fn spare(&self, id: ExecutionId) -> PathBuf {
        self.spares().join(id.to_string())
    }

    pub(crate) fn spare_draft(&self, id: ExecutionId) -> PathBuf {
        self.spare(id).with_extension("new")
    }

    /// Call this only if the execution is terminal or gone.
    pub fn remove_spare(&self, id: ExecutionId) {
        let _ = fs::remove_file(self.spare(id)).or_else(|_| fs::remove_file(self.spare_draft(id)));
    }

    /// Holds the message of the last panic of an owner.
    pub fn owner_panic(&self) -> PathBuf {
        self.root.join("owner-panic")
    }

    /// Names the process that `agentctl open` last started on the session of `first_turn`.
    pub fn opened(&self, first_turn: ExecutionId) -> PathBuf {
        self.root.join("opened").join(first_turn.to_string())
    }

    pub fn baselines(&self) -> PathBuf {
        self.root.join("baselines")
    }

    /// Holds the state in which running work found its checkout.
    pub fn baseline(&self, id: ExecutionId) -> PathBuf {
        self.baselines().join(id.to_string())
    }

    fn control_texts(&self, id: ExecutionId) -> PathBuf {
        self.root.join("texts").join(id.to_string())
    }

    /// Holds the text of a message or an answer to `id`, for as long as that is pending.
    pub fn control_text(&self, id: ExecutionId, control: ControlId) -> PathBuf {
        self.control_texts(id).join(control.to_string())
    }

    /// Whether `id` may have a pending control with text. This is much cheaper than its record.
    pub fn has_control_texts(&self, id: ExecutionId) -> bool {
        fs::read_dir(self.control_texts(id)).is_ok_and(|mut texts| texts.next().is_some())
    }

    /// Gives the text of a control to another execution too.
    pub fn share_control_text(
        &self,
        control: ControlId,
        from: ExecutionId,
        to: ExecutionId,
    ) -> io::Result<()> {
        create_private_dir(&self.control_texts(to))?;
        fs::copy(self.control_text(from, control), self.control_text(to, control)).map(drop)
    }

    /// Call this only if the execution is terminal or gone.
    pub fn remove_control_texts(&self, id: ExecutionId) {
        let _ = fs::remove_dir_all(self.control_texts(id));
    }

    pub fn waiters(&self) -> PathBuf {
        self.root.join("waiters")
    }

    /// Holds the queue for slots.
    pub fn slots(&self) -> PathBuf {
        self.root.join("slots")
    }

    /// Holds a file for each usage limit that pauses queued work.
    pub fn pauses(&self) -> PathBuf {
        self.root.join("pauses")
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    pub fn log(&self, id: ExecutionId, stream: Stream) -> PathBuf {
        self.logs().join(format!("{id}.{stream}"))
    }
}

/// Follows symbolic links. Unlike `canonicalize`, this works if the target does not exist.
pub fn resolve(path: &Path) -> PathBuf {
    let mut path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    path
}

/// Creates a directory, and any missing parents, for the user alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file for reading and writing, creating it and its directory for the user alone.
pub fn open_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).truncate(false).mode(0o600);
    match (options.open(path), path.parent()) {
        (Err(error), Some(directory)) if error.kind() == io::ErrorKind::NotFound => {
            create_private_dir(directory)?;
            options.open(path)
        }
        (result, _) => result,
    }
}

/// Whether a write failed for want of room.
pub fn is_disk_full(kind: io::ErrorKind) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(kind, StorageFull | QuotaExceeded | FileTooLarge)
}
