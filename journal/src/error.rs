use std::path::PathBuf;
use std::{fmt, io};

use crate::value::{ExecutionId, Table};

/// Why the journal could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another process held a lock past the deadline. A write may or may not have happened.
    #[error("another process holds the journal's lock")]
    Busy,
    /// Stored data is not what was written.
    #[error("{0}")]
    Damaged(Damage),
    /// A write needs a journal that exists, and there is none at the path.
    #[error("the journal does not exist")]
    Missing,
    /// These executions have a live owner or a kept outcome, but no record. The journal was
    /// deleted, moved away or replaced by an older copy, so what else is open is unknown.
    #[error(
        "the journal is missing or was replaced, and has no record of work that is still open ({})",
        first_of(.0)
    )]
    Unrecorded(Vec<ExecutionId>),
    /// The path leads through a symbolic link to a place that is not there.
    #[error("{} is a link to {}, which does not exist", link.display(), target.display())]
    #[non_exhaustive]
    DanglingLink {
        /// The journal's path, or a directory above it.
        link: PathBuf,
        /// Where it leads.
        target: PathBuf,
    },
    /// The path names a directory, a device or the like.
    #[error("the path is not a regular file")]
    NotAFile,
    /// The file is empty. A journal never is, because it is built before it gets its name.
    #[error("the file is empty")]
    Empty,
    /// The file belongs to another program.
    #[error("the file is not an agentctl journal")]
    Foreign,
    /// The file is a bbolt database, as the Go tool named agentctl writes.
    #[error("the file is a bbolt database")]
    Bbolt,
    /// A later release wrote the journal.
    #[error("the journal has format version {0}, which is newer than this program")]
    NewerFormat(u32),
    /// The write needs the present format, but the journal cannot be migrated yet: an older
    /// agentctl is running this work, given by ID and name, and could no longer record its outcome.
    #[error(
        "it cannot be upgraded while an older agentctl is running this work: {}",
        first_few_named(.0)
    )]
    OlderOwners(Vec<(ExecutionId, String)>),
    /// A record of this many bytes was refused before it was written.
    #[error("a record of {0} bytes does not fit the limit of 1 MiB")]
    TooLarge(usize),
    /// A value was refused before it was written, because it could not have been read back.
    #[error("{0}")]
    Invalid(String),
    /// A system call failed. A write may or may not have happened.
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn first_of(ids: &[ExecutionId]) -> String {
    let more = (ids.len() > 1).then(|| format!(" and {} more", ids.len() - 1));
    ids.first().map(ToString::to_string).into_iter().chain(more).collect()
}

fn first_few_named(work: &[(ExecutionId, String)]) -> String {
    const MAX_NAMED: usize = 10;
    let named = work.iter().take(MAX_NAMED).map(|(id, name)| format!("{id} ({name:?})"));
    let more = (work.len() > MAX_NAMED).then(|| format!("and {} more", work.len() - MAX_NAMED));
    named.chain(more).collect::<Vec<_>>().join(", ")
}

/// What is wrong with a damaged journal, and where.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage {
    table: Option<Table>,
    problem: String,
}

impl Damage {
    /// The table in which the damage showed, if the file could be read that far.
    #[doc(hidden)]
    pub fn table(&self) -> Option<Table> {
        self.table
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.table {
            Some(table) => write!(f, "table {table}: {}", self.problem),
            None => f.write_str(&self.problem),
        }
    }
}

impl Table {
    /// Reports damage in this table.
    pub fn damaged(self, problem: impl fmt::Display) -> Error {
        Error::Damaged(Damage { table: Some(self), problem: problem.to_string() })
    }
}

impl Error {
    pub(crate) fn damaged_file(problem: impl fmt::Display) -> Self {
        Self::Damaged(Damage { table: None, problem: problem.to_string() })
    }

    /// Not a `From` impl, which would make redb's types part of the public API.
    pub(crate) fn from_redb(error: impl Into<redb::Error>) -> Self {
        use io::ErrorKind::{InvalidData, InvalidInput, TimedOut, UnexpectedEof};
        match error.into() {
            redb::Error::Io(error) => match error.kind() {
                TimedOut => Self::Busy,
                InvalidData | InvalidInput | UnexpectedEof => Self::damaged_file(error),
                _ => Self::Io(error),
            },
            redb::Error::DatabaseAlreadyOpen
            | redb::Error::LockProtocolMismatch
            | redb::Error::TransactionInProgress => Self::Busy,
            error @ (redb::Error::PreviousIo | redb::Error::Unsupported) => {
                Self::Io(io::Error::other(error.to_string()))
            }
            error => Self::damaged_file(error),
        }
    }
}
