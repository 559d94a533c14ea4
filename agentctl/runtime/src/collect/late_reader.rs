//! Acknowledges results whose reader has not read them by the time that their collector must exit.
//!
//! Many programs wait for a command to exit, and only then read its output. The collector cannot
//! wait for those, and must not take it on trust that they will read. So it leaves a detached
//! process behind, which keeps stdout open until the bytes are read or lost. A reader that reads to
//! the end of the stream therefore finds the results acknowledged.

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

/// Starts that process. `time_left` is how much longer the caller listens, if it ever stops.
pub fn leave_behind(
    call: &Call,
    delivery: &Delivery,
    time_left: Option<Duration>,
) -> io::Result<()> {
    let patience = time_left.unwrap_or(PATIENCE).min(PATIENCE);
    let mut command = call.own_command();
    command.args([SUBCOMMAND, delivery.source().as_str(), &patience.as_millis().to_string()]);
    command.args(delivery.open().map(|result| result.id().to_string()));
    // A caller that reads stderr to its end before it turns to stdout would otherwise wait in vain.
    let status = command.stdin(Stdio::null()).stderr(Stdio::null()).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}

/// What that process does. Whatever goes wrong, the work only stays open.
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
