use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use agentctl_guard::internal::with_liveness;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Liveness, Stream, Until, cut_at_character};

use crate::call::error::Result;
use crate::call::{Call, lookup};
use crate::control::wait_monitor::begin_wait;
use crate::logs::{CUT_AT, Cut, LogEnd, LogQuery, Sink, read_page};
use crate::{remote, workspace};

/// Nothing announces new output, so `--follow` looks this often.
const FOLLOW_POLL: Duration = Duration::from_millis(100);

/// A stretch of a log as it is now, and what is known of the whole.
pub fn read_log(
    call: &Call,
    id: ExecutionId,
    stream: Stream,
    offset: u64,
    limit: u64,
) -> Result<(Vec<u8>, LogEnd)> {
    let query = LogQuery { id, stream, offset, limit, follow: false, live: false };
    let mut bytes = Vec::new();
    let end = copy_log(call, &query, &mut |more| {
        bytes.extend(more);
        Ok(())
    })?;
    Ok((bytes, end))
}

/// Passes a stretch of a log to `sink`, from whichever host keeps it.
pub fn copy_log(call: &Call, query: &LogQuery, sink: Sink<'_>) -> Result<LogEnd> {
    if query.stream == Stream::Diff {
        return copy_patch(call, query, sink);
    }
    let mut id = query.id;
    let mut offset = query.offset;
    let end = query.offset.saturating_add(query.limit);
    let mut following = None;
    let mut round = CheckRound::default();
    let mut follows_uncut_log = false;
    loop {
        // The state first, so that what was written before the end is still read.
        let entry = call.read(|now| Ok(now.entry(lookup::by_id(now, id)?)?))?;
        if entry.execution.remote.is_some() {
            return remote::copy_log(call, &entry.execution, query, sink);
        }
        // The check runs after the launch's last turn.
        if query.stream == Stream::Verify
            && let Some(next) = entry.execution.follow_up()
        {
            id = next;
            offset = query.offset;
            continue;
        }
        let (entry, liveness) = with_liveness(call.journal(), entry, call.read_deadline())?;
        let execution = &entry.execution;
        if query.stream == Stream::Verify && round.has_been_replaced(call, id) {
            offset = query.offset;
        }
        // A full log gets its end only when the work ends, and that moves what was read before.
        let path = call.journal().side_files().log(id, query.stream);
        let cut = Cut::of(&path);
        if follows_uncut_log && let Some(cut) = cut {
            offset = cut.place_of(offset);
        }
        follows_uncut_log = query.live && cut.is_none();
        let (mut bytes, total_bytes) =
            read_page(call, execution, query.stream, offset, end.saturating_sub(offset))?;
        let may_wait = query.follow && liveness == Liveness::Alive;
        // If the cut began meanwhile, the second half is a mixture, and has to be read again.
        let is_torn = may_wait && cut.is_none() && Cut::has_begun(&path);
        if is_torn {
            bytes.truncate(CUT_AT.saturating_sub(offset) as usize);
        } else if !may_wait || total_bytes >= end {
            sink(&bytes)?;
            let is_terminal = execution.state.is_terminal();
            let outcome =
                is_terminal.then(|| call.read(|now| Ok(now.outcome(&lookup::by_id(now, id)?)?)));
            let notices = outcome.transpose()?.map(|outcome| outcome.notices).unwrap_or_default();
            let has_ended = is_terminal || liveness == Liveness::Exited;
            let retry_offset = retry_offset(execution, query.stream, cut);
            return Ok(LogEnd {
                total_bytes,
                notices,
                has_ended,
                retry_offset,
                ..LogEnd::default()
            });
        }
        if query.live {
            sink(&bytes)?;
            offset += bytes.len() as u64;
        }
        call.check_stopped()?;
        let (wait, monitor) = following.get_or_insert_with(|| begin_wait(call));
        wait.lend_slot([execution], Until::AllEnd, monitor);
        std::thread::sleep(FOLLOW_POLL);
    }
}

fn retry_offset(execution: &Execution, stream: Stream, cut: Option<Cut>) -> u64 {
    let offset = match (execution.retry_offsets, stream) {
        (Some(offsets), Stream::Stdout) => offsets.stdout,
        (Some(offsets), Stream::Stderr) => offsets.stderr,
        _ => 0,
    };
    cut.map_or(offset, |cut| cut.place_of(offset))
}

fn copy_patch(call: &Call, query: &LogQuery, sink: Sink<'_>) -> Result<LogEnd> {
    let work = call.read(|now| workspace::record_or_stand_in(call, now, query.id))?;
    if work.remote.is_some() {
        return remote::copy_log(call, &work, query, sink);
    }
    let patch = workspace::diff(call, &work)?;
    let rest = patch.bytes.get(query.offset as usize..).unwrap_or_default();
    sink(cut_at_character(rest, query.limit.try_into().unwrap_or(usize::MAX)))?;
    let total_bytes = patch.bytes.len() as u64;
    // The patch covers the automatic turn too, after which the check has run.
    let last = call.read(|now| Ok(now.with_follow_ups(work.clone())?.pop()))?;
    let check_warning = workspace::changed_since_check(call, &last.unwrap_or(work));
    let workspace = Some(Box::new(patch.workspace));
    Ok(LogEnd { total_bytes, workspace, check_warning, ..LogEnd::default() })
}

/// Each run of a check replaces the log of the run before, so a follower has to start again.
#[derive(Default)]
struct CheckRound(Option<File>);

impl CheckRound {
    fn has_been_replaced(&mut self, call: &Call, id: ExecutionId) -> bool {
        let is_deleted = |log: &mut File| log.metadata().is_ok_and(|it| it.nlink() == 0);
        let was_replaced = self.0.take_if(is_deleted).is_some();
        if self.0.is_none() {
            self.0 = File::open(call.journal().side_files().log(id, Stream::Verify)).ok();
        }
        was_replaced
    }
}
