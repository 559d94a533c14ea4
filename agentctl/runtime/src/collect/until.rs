//! Waits until running work has printed some line.

use std::time::Duration;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Stream, Until};

use super::begin_collecting;
use crate::call::error::{Error, Result};
use crate::call::{Call, lookup};
use crate::documents::{Problem, is_command_adapter};
use crate::logs::CUT_AT;
use crate::query;

/// Nothing announces new output, so a local log is read this often.
const POLL: Duration = Duration::from_millis(100);
/// Of a line that has not ended yet, this many of the last bytes are matched again with what follows.
const MAX_UNFINISHED_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub enum Sighting {
    /// The work still runs, and has printed this line.
    Line(String),
    Ended {
        has_matched: bool,
    },
}

/// Reads the work's logs from their start. It registers no waiter, because a match collects nothing.
pub fn until_line(
    call: &Call,
    id: ExecutionId,
    ignore_attention: bool,
    is_wanted: &dyn Fn(&[u8]) -> bool,
) -> Result<Sighting> {
    let (mut wait, mut monitor) = begin_collecting(call, ignore_attention)?;
    let look = || call.read(|snapshot| lookup::by_id(snapshot, id));
    let first = look()?;
    if first.omit_result {
        let message = format!("{id} has no logs to match, because of --no-store-result");
        return Err(Problem::usage("logs_omitted", message).about(id).into());
    }
    if first.remote.is_none() {
        monitor.longest_sleep = POLL;
    }
    let is_command = is_command_adapter(&first.adapter);
    let activity = (!is_command).then_some(Stream::Activity);
    let streams = [Stream::Stdout, Stream::Stderr].into_iter().chain(activity);
    let mut readers = Vec::from_iter(streams.map(LineReader::new));
    let mut found = None;
    // The record is behind if the work is remote or has lost its owner, so each reading says so too.
    let mut has_ended = false;
    loop {
        // The state first, so that what was written before the end is still read.
        let work = look()?;
        let is_last_reading = has_ended || work.state.is_terminal();
        for reader in &mut readers {
            // A full log gets its end only now, in the place of its second half.
            if is_last_reading && reader.offset > CUT_AT {
                reader.offset = CUT_AT;
            }
            match query::read_log(call, id, reader.stream, reader.offset, u64::MAX) {
                Ok((more, end)) => {
                    has_ended |= end.has_ended;
                    // A server that said "ready" and died is not ready. An agent's retry goes on in
                    // the same session, so what it said before still holds.
                    let start = if is_command { end.retry_offset } else { 0 };
                    let more = reader.skip_to(start, &more);
                    found = found.or(reader.find(more, is_wanted));
                }
                Err(error @ Error::MulticaHasTheLogs) => return Err(error),
                // The wait below deals with a host that is out of reach, or has not begun yet.
                Err(_) if work.remote.is_some() => break,
                Err(error) => return Err(error),
            }
        }
        if is_last_reading {
            return Ok(Sighting::Ended { has_matched: found.is_some() });
        }
        if has_ended {
            continue;
        }
        if let Some(line) = found {
            return Ok(Sighting::Line(line));
        }
        wait.check_attention(&work, &monitor)?;
        wait.lend_slot([&work], Until::OneEnds, &mut monitor);
        wait.until_change(&[&work], &mut monitor)?;
    }
}

struct LineReader {
    stream: Stream,
    offset: u64,
    unfinished: Vec<u8>,
}

impl LineReader {
    fn new(stream: Stream) -> Self {
        Self { stream, offset: 0, unfinished: Vec::new() }
    }

    /// Forgets all that comes before `start` in the log, and returns the rest of `more`.
    fn skip_to<'a>(&mut self, start: u64, more: &'a [u8]) -> &'a [u8] {
        // An attempt may have died in the middle of a line, which the next one does not finish.
        let to_keep = self.offset.saturating_sub(start) as usize;
        self.unfinished.drain(..self.unfinished.len().saturating_sub(to_keep));
        let skipped = more.len().min(start.saturating_sub(self.offset) as usize);
        self.offset += skipped as u64;
        &more[skipped..]
    }

    /// Each frame of a progress bar counts as a line, and so does a prompt that has no line break.
    fn find(&mut self, more: &[u8], is_wanted: &dyn Fn(&[u8]) -> bool) -> Option<String> {
        if more.is_empty() {
            return None;
        }
        self.offset += more.len() as u64;
        let text = [&self.unfinished, more].concat();
        let lines = || text.split(|byte| matches!(byte, b'\n' | b'\r'));
        let last = lines().next_back().unwrap_or_default();
        self.unfinished = last[last.len().saturating_sub(MAX_UNFINISHED_BYTES)..].into();
        let found = lines().find(|line| !line.is_empty() && is_wanted(line))?;
        Some(String::from_utf8_lossy(found).into())
    }
}
