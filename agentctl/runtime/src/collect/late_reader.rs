//! Acknowledges results whose reader has not read them by the time that their collector must exit.
//!
//! Many programs wait for a command to exit, and only then read its output. The collector cannot
//! wait for those, and must not take it on trust that they will read. So it leaves a detached
//! process behind, which keeps stdout open until the bytes are read or lost. A reader that reads to
//! the end of the stream therefore finds the results acknowledged.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::process::Stdio;
use std::time::{Duration, Instant};

use agentctl_guard::{Delivery, Finished};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::AcknowledgementSource;

use crate::call::error::Result;
use crate::call::{Call, lookup};
use crate::collect::output_reader;
use crate::platform::Receipt;

pub const SUBCOMMAND: &str = "__receipt";
/// A reader that never reads must not keep a process for ever.
const PATIENCE: Duration = Duration::from_secs(10 * 60);

/// Starts the detached process that waits for the reader. `time_left` is how much longer the caller
/// listens, if it ever stops.
pub fn spawn_acknowledger(
    call: &Call,
    delivery: &Delivery,
    time_left: Option<Duration>,
) -> io::Result<()> {
    let patience = time_left.unwrap_or(PATIENCE).min(PATIENCE);
    let mut command = call.own_command();
    command.args([SUBCOMMAND, delivery.source().as_str(), &patience.as_millis().to_string()]);
    let ids: Vec<_> = delivery.open().map(Finished::id).collect();
    command.args(ids.iter().map(ToString::to_string));
    // The note is passed as the new process's stdin, so it stays locked until that process ends. If
    // no note can be written, a result may be shown twice.
    let files = call.journal().side_files();
    let note = call.stdout.as_ref().and_then(|stdout| files.note_unread(stdout, &ids).ok());
    command.stdin(note.map_or(Stdio::null(), Stdio::from));
    // A caller that reads stderr to its end before it turns to stdout would otherwise wait in vain.
    let status = command.stderr(Stdio::null()).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}

/// The body of the detached process. If anything goes wrong, the work stays uncollected and nothing
/// is lost.
pub fn acknowledge_once_read(
    call: &Call,
    stdout: &File,
    patience: Duration,
    source: AcknowledgementSource,
    ids: &[ExecutionId],
) -> Result<()> {
    let began = Instant::now();
    let receipt = Receipt::wait(stdout, |_| began.elapsed() < patience);
    if receipt != Receipt::Read || output_reader::turn_has_ended(call, std::slice::from_ref(stdout))
    {
        return Ok(());
    }
    let results: Vec<Finished> = call.read(|snapshot| {
        ids.iter().map(|&id| Ok(Finished::read(snapshot, lookup::ended(snapshot, id)?)?)).collect()
    })?;
    super::acknowledge(call, Delivery::new(call.journal(), results, source)).map(drop)
}

/// The results that earlier collectors have written to this call's stdout, and that lie there unread.
/// Ask before reading the journal, because they leave this set just after they are acknowledged.
///
/// They are still open, so a script that collects in a loop would print them again and again while
/// its reader is busy. To pass over them loses nothing: a reader that misses them misses whatever
/// follows them too, and they stay open for every other reader.
pub(super) fn unread(call: &Call) -> HashSet<ExecutionId> {
    let files = call.journal().side_files();
    call.stdout.as_ref().map(|stdout| files.unread_in(stdout)).unwrap_or_default()
}
