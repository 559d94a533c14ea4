//! Ends an execution on its owner's behalf: with the outcome that the owner has kept, or as
//! orphaned if it died without one.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::{Duration, Instant};

use agentctl_journal::internal::{
    Answer, Attempt, ContentSource, Ending, Execution, ExecutionId, FailedCommit, Failure,
    FailureCode, Liveness, MAX_ANSWER_BYTES, MAX_DETAIL_BYTES, SideFiles, State, Stream, Timestamp,
    Transaction, TurnResult, now,
};
use agentctl_journal::{Error, Journal};

use crate::children::{ChildQuery, liveness};
use crate::continuation::Offer;
use crate::coverage::Child;
use crate::exit::Exit;

/// A live owner keeps trying by itself, so nobody queues for long to commit in its place.
const STAND_IN_PATIENCE: Duration = Duration::from_secs(1);

/// An execution that this process has just ended for its owner.
#[derive(Debug)]
pub struct Settled {
    pub id: ExecutionId,
    /// If it is orphaned, what the owner had written into its lock file.
    pub lost_owners_note: Option<Vec<u8>>,
}

/// Why the outcome of work that is recorded as running is kept aside, if it is.
pub fn uncommitted(files: &SideFiles, execution: &Execution) -> Option<FailedCommit> {
    let may_have = !execution.state.is_terminal() && execution.remote.is_none();
    may_have.then(|| files.uncommitted(execution.id)).flatten()
}

/// As [`settle_lost_owner`], but takes the write lock only if a probe suggests that it will settle.
pub fn settle_if_needed(
    journal: &Journal,
    execution: &Execution,
    deadline: Instant,
) -> Result<Option<Settled>, Error> {
    let id = execution.id;
    let files = journal.side_files();
    // Read first, because any process may remove the file once the execution is terminal.
    let (note, ended) = if is_lost(files, execution) {
        (files.owner_note(id).unwrap_or_default(), settle_lost_owner(journal, id, deadline, now)?)
    } else if uncommitted(files, execution).is_some() {
        let deadline = deadline.min(Instant::now() + STAND_IN_PATIENCE);
        (Vec::new(), settle_lost_owner(journal, id, deadline, now).unwrap_or_default())
    } else {
        return Ok(None);
    };
    let orphaned = |ended: Execution| (ended.state == State::Orphaned).then_some(note);
    Ok(ended.map(|ended| Settled { id, lost_owners_note: orphaned(ended) }))
}

/// A missing lock file proves nothing, so it counts only once somebody has asked to cancel, or the
/// owner has kept an outcome.
fn is_lost(files: &SideFiles, execution: &Execution) -> bool {
    match liveness(files, execution) {
        _ if execution.state.is_terminal() || execution.remote.is_some() => false,
        Liveness::Unknown => {
            execution.cancel_requested_at.is_some() || files.uncommitted(execution.id).is_some()
        }
        liveness => liveness == Liveness::Exited,
    }
}

/// Commits the outcome that the owner of `id` has kept, or else settles it as orphaned if that
/// owner is provably gone. Returns it if this call did either.
pub fn settle_lost_owner(
    journal: &Journal,
    id: ExecutionId,
    deadline: Instant,
    clock: impl Fn() -> Timestamp,
) -> Result<Option<Execution>, Error> {
    let files = journal.side_files();
    // A dead writer's commit can appear late, so only a write can tell that there was none.
    let settled =
        journal.write_by(deadline, |transaction| settle(transaction, files, id, &clock))?;
    Ok(settled.inspect(|work| remove_files(files, work)))
}

/// As [`settle_lost_owner`], for several executions in one transaction.
pub fn settle_lost_owners(journal: &Journal, ids: &[ExecutionId]) -> Result<Vec<Execution>, Error> {
    let files = journal.side_files();
    let settled = journal.write(|transaction| {
        let settled = ids.iter().filter_map(|&id| settle(transaction, files, id, &now).transpose());
        settled.collect::<Result<Vec<_>, _>>()
    })?;
    settled.iter().for_each(|work| remove_files(files, work));
    Ok(settled)
}

fn remove_files(files: &SideFiles, settled: &Execution) {
    files.remove_control_texts(settled.id);
    files.remove_spare(settled.id);
    files.remove_spent_order(settled);
}

fn settle(
    transaction: &mut Transaction<'_>,
    files: &SideFiles,
    id: ExecutionId,
    clock: &impl Fn() -> Timestamp,
) -> Result<Option<Execution>, Error> {
    // It may have ended, been collected and expired since it was probed.
    let running = transaction.find(id)?.filter(|it| !it.state.is_terminal());
    let Some(execution) = running else { return Ok(None) };
    let exit = match (is_lost(files, &execution), files.kept_outcome(id)) {
        (true, Ok(Some(kept))) => Exit::from_kept(id, kept.result),
        (true, Ok(None)) => orphaned(files, &execution, "before recording an outcome"),
        (true, Err(Error::Damaged(damage))) => {
            let how = format!("and the outcome that it had kept is damaged ({damage})");
            orphaned(files, &execution, &how)
        }
        (true, Err(error)) => return Err(error),
        (false, Ok(Some(kept)))
            if kept.is_whole && !may_be_continued(transaction, files, &execution, clock()) =>
        {
            Exit::from_kept(id, kept.result)
        }
        (false, _) => return Ok(None),
    };
    exit.apply(transaction, files, None, clock()).map(Some)
}

/// Only the owner can run an automatic turn, so a commit that might claim one is left to it.
fn may_be_continued(
    transaction: &Transaction<'_>,
    files: &SideFiles,
    parent: &Execution,
    now: Timestamp,
) -> bool {
    let children = || ChildQuery::at_exit_of(parent, now).within(transaction, files);
    parent.recipe.is_some()
        && parent.cancel_requested_at.is_none()
        && children().map_or(true, |children| children.iter().any(Child::is_outstanding))
}

impl Exit {
    fn from_kept(id: ExecutionId, result: TurnResult) -> Self {
        let offer = Offer::Unavailable("its owner could not commit its outcome".into());
        Self { offer, ..Self::with_result(id, result) }
    }
}

/// The exit of work whose owner ended in the way that `how` says, with what it had logged by then.
fn orphaned(files: &SideFiles, execution: &Execution, how: &str) -> Exit {
    let read = |stream, limit: usize, from_end: bool| -> io::Result<Vec<u8>> {
        let mut log = File::open(files.log(execution.id, stream))?;
        let mut bytes = Vec::new();
        if from_end {
            log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(limit as u64)))?;
        }
        log.take(limit as u64).read_to_end(&mut bytes).map(|_| bytes)
    };
    // One byte more, so that the commit sees that the answer is cut.
    let stdout = read(Stream::Stdout, MAX_ANSWER_BYTES + 1, false).unwrap_or_default();
    let stderr = read(Stream::Stderr, MAX_DETAIL_BYTES, true).unwrap_or_default();
    let mut stderr = String::from_utf8_lossy(&stderr).into_owned();
    if let Some(session) = &execution.session {
        stderr = stderr.replace(session.id.as_str(), "********");
    }
    let failure = Failure {
        stderr_tail: Some(stderr).filter(|tail| !tail.is_empty()),
        ..Failure::new(FailureCode::OwnerLost, format!("its owner ended {how}")).retryable(true)
    };
    let answer = (!stdout.is_empty()).then(|| Answer::new(stdout, ContentSource::Partial));
    Exit::new(
        execution.id,
        Ending {
            answer,
            usage: Attempt::total_usage(&execution.attempts),
            ..Ending::failed(failure)
        },
    )
}
