//! The files that hold what work has printed.

mod activity;
mod page;
mod writer;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Notice, Session, Stream, Workspace};
use serde::{Deserialize, Serialize};

pub(crate) use self::activity::entry;
pub use self::activity::is_unprintable;
pub use self::page::read_page;
pub use self::writer::{CUT_AT, has_overflowed, is_full};
pub(crate) use self::writer::{Cut, Log, has_room, keep_last};
use crate::call::error::Result;
use crate::documents::Warning;

/// Hiding anything shorter would garble ordinary text.
const SHORTEST_CONCEALED: usize = 8;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct LogQuery {
    pub id: ExecutionId,
    pub stream: Stream,
    pub offset: u64,
    pub limit: u64,
    /// Go on until the work ends or the limit is reached.
    pub follow: bool,
    /// Pass bytes on as they come, rather than all at the end.
    pub live: bool,
}

/// The size of the log and its notices, as of the last byte that was read.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LogEnd {
    pub total_bytes: u64,
    pub notices: Vec<Notice>,
    /// Whether the work had ended, or lost its owner, before the reading began.
    #[serde(default)]
    pub has_ended: bool,
    /// Where the output of the latest retry begins.
    #[serde(default)]
    pub retry_offset: u64,
    /// For a diff: what it covers, and what it leaves out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Box<Workspace>>,
    /// For a diff: that the files may not be those that the work's check ran on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check_warning: Option<Warning>,
}

pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Overwrites a session's id wherever it shows, keeping every offset: CLIs print it in errors.
pub(crate) fn conceal(bytes: &mut [u8], session: &Session) {
    let id = session.id.as_str().as_bytes();
    if id.len() >= SHORTEST_CONCEALED {
        let places: Vec<_> = memchr::memmem::find_iter(bytes, id).collect();
        places.into_iter().for_each(|place| bytes[place..place + id.len()].fill(b'*'));
    }
}
