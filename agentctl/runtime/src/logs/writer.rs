//! Keeps the start and the end of one output stream, however long it is.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use agentctl_journal::internal::{Notice, Stream, open_private};
use nix::sys::statvfs::fstatvfs;

const MAX_LOG_BYTES: usize = 16 << 20;
const HEAD_BYTES: usize = MAX_LOG_BYTES / 2;
/// In a log whose middle was cut, the offset of the line that says so.
pub const CUT_AT: u64 = HEAD_BYTES as u64;
/// Leaves room for the line that marks the cut.
const TAIL_BYTES: usize = MAX_LOG_BYTES - HEAD_BYTES - MAX_MARK_BYTES;
const MAX_MARK_BYTES: usize = 64;
const MARK_START: &str = "\n[agentctl: ";
/// What logs leave free on the journal's disk. It is enough to commit the largest outcome.
const HEADROOM_BYTES: u64 = 4 << 20;

#[derive(Debug)]
pub(crate) struct Log {
    stream: Stream,
    /// `None` if nothing may be stored.
    path: Option<PathBuf>,
    /// Created with the first byte, so that silent work leaves no file.
    file: Option<File>,
    total: u64,
    /// The latest of the bytes that did not fit the file.
    overflow: VecDeque<u8>,
    failed: bool,
}

impl Log {
    pub(crate) fn new(stream: Stream, path: Option<PathBuf>) -> Self {
        Self { stream, path, file: None, total: 0, overflow: VecDeque::new(), failed: false }
    }

    /// How many bytes it has been given.
    pub(crate) fn total(&self) -> u64 {
        self.total
    }

    /// Where the byte that it was given at `offset` is once it has been closed.
    pub(crate) fn place_of(&self, offset: u64) -> u64 {
        if self.overflow.is_empty() || self.failed { offset } else { self.cut().place_of(offset) }
    }

    fn cut(&self) -> Cut {
        Cut { dropped: self.total - (HEAD_BYTES + TAIL_BYTES) as u64 }
    }

    /// Never fails: the work must go on even if its log cannot.
    pub(crate) fn append(&mut self, chunk: &[u8]) {
        if self.path.is_none() || self.failed || chunk.is_empty() {
            return;
        }
        let room = (MAX_LOG_BYTES as u64).saturating_sub(self.total) as usize;
        let (fits, rest) = chunk.split_at(room.min(chunk.len()));
        self.total += chunk.len() as u64;
        self.failed = self.write(fits).is_err();
        keep_last(&mut self.overflow, rest, TAIL_BYTES);
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let (None, Some(path)) = (&self.file, &self.path) {
            // Never recreate a missing state directory: the original may be moved back.
            if let Some(side_files) = path.ancestors().nth(2) {
                side_files.metadata()?;
            }
            self.file = Some(open_private(path)?);
        }
        if bytes.is_empty() {
            return Ok(());
        }
        let Some(file) = self.file.as_mut() else { return Ok(()) };
        if !has_room(file, bytes.len()) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        file.write_all(bytes)
    }

    /// Completes the file, and says what it lacks.
    pub(crate) fn close(mut self) -> Option<Notice> {
        let cut = !self.overflow.is_empty();
        let failed = self.failed || (cut && self.cut_the_middle().is_err());
        match (self.stream, failed, cut) {
            (Stream::Stdout, true, _) => Some(Notice::StdoutLogUnwritten),
            (Stream::Stderr, true, _) => Some(Notice::StderrLogUnwritten),
            (Stream::Stdout, _, true) => Some(Notice::StdoutLogCut),
            (Stream::Stderr, _, true) => Some(Notice::StderrLogCut),
            (Stream::Activity, true, _) => Some(Notice::ActivityLogUnwritten),
            (Stream::Activity, _, true) => Some(Notice::ActivityLogCut),
            (Stream::Verify, true, _) => Some(Notice::VerifyLogUnwritten),
            (Stream::Verify, _, true) => Some(Notice::VerifyLogCut),
            (Stream::Diff, ..) | (_, false, false) => None,
        }
    }

    fn cut_the_middle(&mut self) -> io::Result<()> {
        let file = self.file.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let mut from_file = vec![0; TAIL_BYTES - self.overflow.len()];
        let kept_from = (MAX_LOG_BYTES - from_file.len()) as u64;
        file.read_exact_at(&mut from_file, kept_from)?;
        let mark = self.cut().mark();
        let mut end = CUT_AT;
        for part in [mark.as_bytes(), &from_file, self.overflow.make_contiguous()] {
            file.write_all_at(part, end)?;
            end += part.len() as u64;
        }
        file.set_len(end)
    }
}

/// The middle that is taken out of a log when its work ends.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cut {
    dropped: u64,
}

impl Cut {
    /// `None` if the log has not been cut.
    pub(crate) fn of(log: &Path) -> Option<Self> {
        let file = File::open(log).ok()?;
        let size = file.metadata().ok()?.len();
        if !is_full(size) || has_overflowed(size) {
            return None;
        }
        Self::marked_in(&file)
    }

    /// Whether the log has been cut or is being cut. The mark is the first thing to be written.
    pub(crate) fn has_begun(log: &Path) -> bool {
        File::open(log).is_ok_and(|file| Self::marked_in(&file).is_some())
    }

    fn marked_in(file: &File) -> Option<Self> {
        let mut mark = [0; MAX_MARK_BYTES];
        file.read_exact_at(&mut mark, CUT_AT).ok()?;
        let mark = String::from_utf8_lossy(&mark);
        let (dropped, _) = mark.strip_prefix(MARK_START)?.split_once(' ')?;
        Some(Self { dropped: dropped.parse().ok()? })
    }

    /// Where the byte that was at `offset` is now. For one that is gone, the place of the mark.
    pub(crate) fn place_of(self, offset: u64) -> u64 {
        match offset.checked_sub(self.dropped) {
            Some(moved) if moved >= CUT_AT => moved + self.mark().len() as u64,
            _ => offset.min(CUT_AT),
        }
    }

    fn mark(self) -> String {
        format!("{MARK_START}{} bytes cut here]\n", self.dropped)
    }
}

/// Whether a log of this size has reached the limit, past which its middle is cut.
pub fn is_full(bytes: u64) -> bool {
    bytes > (HEAD_BYTES + TAIL_BYTES) as u64
}

/// Whether a log of this size takes no more bytes, and has not yet been given its end. A log that
/// has been cut is always a little smaller.
pub fn has_overflowed(bytes: u64) -> bool {
    bytes >= MAX_LOG_BYTES as u64
}

/// Whether the headroom is still free after `bytes` more. On a tiny disk, it is half of the disk.
pub(crate) fn has_room(file: &File, bytes: usize) -> bool {
    let Ok(disk) = fstatvfs(file) else { return true };
    let size = |blocks| u128::from(blocks) * u128::from(disk.fragment_size());
    let headroom = u128::from(HEADROOM_BYTES).min(size(disk.blocks()) / 2);
    size(disk.blocks_available()).saturating_sub(bytes as u128) >= headroom
}

/// Appends to `kept`, dropping its oldest bytes to stay within `limit`.
pub(crate) fn keep_last(kept: &mut VecDeque<u8>, chunk: &[u8], limit: usize) {
    let chunk = &chunk[chunk.len().saturating_sub(limit)..];
    kept.drain(..(kept.len() + chunk.len()).saturating_sub(limit));
    if !chunk.is_empty() {
        // Left to grow by doubling, the ring would come to touch up to twice the limit.
        kept.reserve_exact(limit - kept.len());
    }
    kept.extend(chunk);
}
