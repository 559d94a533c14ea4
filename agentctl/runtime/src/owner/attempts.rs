//! Takes one execution through the gate and runs it, again and again if it has retries.

use std::time::{Duration, Instant};

use agentctl_guard::internal::{Exit, deadline_from, mark_started};
use agentctl_harness::{Activity, ActivityKind};
use agentctl_journal::Error as JournalError;
use agentctl_journal::internal::{
    Attempt, Ending, EventKind, Execution, Failure, FailureCode, LeftBehind, OwnerLock, Scope,
    State, Transaction, now,
};

use super::output::Logs;
use super::retry::{self, Failed, Retry};
use super::turn::{self, Ran};
use super::{Owner, gate};
use crate::control::owner_note;
use crate::control::slots::Reservation;
use crate::task::handoff::CommandLine;
use crate::workspace::ChangeTracker;

/// What to run, apart from what the record says.
#[derive(Debug, Clone)]
pub(super) struct Input {
    pub command: Option<CommandLine>,
    pub prompt: Vec<u8>,
}

/// Returns the one exit of all attempts. `reservation` is then the slot that the last of them held.
///
/// An automatic turn is given the `baseline` of the turn before it, so that the launch's last
/// outcome says what both have changed.
pub(super) fn run<'a>(
    owner: &Owner<'a>,
    mut execution: Execution,
    lock: &OwnerLock,
    input: Input,
    reservation: &mut Option<Reservation<'a>>,
    baseline: &mut Option<ChangeTracker>,
) -> Exit {
    let (mut logs, mut delay) = (Logs::new(owner.call, &execution), Duration::ZERO);
    let (mut input, mut has_worked) = (Some(input), false);
    let mut exit = Exit::new(execution.id, Ending::default());
    if execution.workspace.is_some() {
        // A worktree's base is in its record, and the worktree may have to be made again.
        *baseline = None;
    }
    loop {
        let mut ready = gate::wait(owner, &execution, lock, delay, reservation);
        if ready.is_ok() && execution.attempts.is_empty() && baseline.is_none() {
            ready = enter_workspace(owner, &execution).map(|taken| *baseline = taken);
        }
        if let Err(failure) = ready {
            // What the last attempt had printed is still the best answer that there is.
            exit.ending.failure = Some(failure);
            break;
        }
        // Work without retries need not keep its prompt in memory.
        let has_retries = execution.schedule().retries > 0;
        let Some(mut given) = (if has_retries { input.clone() } else { input.take() }) else {
            break;
        };
        if has_worked && execution.session.is_some() {
            given.prompt = retry::GO_ON.into();
        }
        let (began, stdout_offset) = (now(), logs.stdout_bytes());
        let Ran { exit: mut ended, reported_delay, called_tool } =
            turn::run(owner, &execution, lock, &mut logs, given);
        keep_warnings(exit.ending, &mut ended.ending);
        let session = ended.session.or(exit.session);
        exit = Exit { started_at: exit.started_at.or(ended.started_at), session, ..ended };
        has_worked |= called_tool;
        if !has_retries {
            break;
        }
        execution.attempts.push(exit.ending.attempt(began, now(), stdout_offset));
        let Some(failure) = &exit.ending.failure else { break };
        if execution.started_at.is_none() {
            mark_started(&mut execution, exit.started_at.unwrap_or(began));
        }
        let (attempts, session) =
            (execution.attempts.len(), exit.session.as_ref().or(execution.session.as_deref()));
        let failed = Failed { failure, attempts, reported_delay, session, has_worked };
        let Some(Retry { delay: next, session }) = retry::decide(&execution, &failed, now()) else {
            break;
        };
        let text = format!(
            "attempt {attempts} failed, and the next is in {:.1} s: {}",
            next.as_secs_f64(),
            failure.message
        );
        logs.note(&Activity { kind: ActivityKind::Retry, text });
        let failed_at = Instant::now();
        execution.retry_at = Some(now().after(next));
        (exit.session, execution.session) = (session.clone(), session.map(Box::new));
        back_off(owner, &execution, lock);
        *reservation = None;
        delay = next.saturating_sub(failed_at.elapsed());
    }
    logs.relocate(&mut execution.attempts);
    exit.ending.notices.extend(logs.close());
    exit.ending.usage = Attempt::total_usage(&execution.attempts).or(exit.ending.usage);
    let workspace = baseline.as_ref().map(|it| Box::new(it.finish(owner.call, &execution)));
    Exit { attempts: execution.attempts, workspace, ..exit }
}

/// Makes the worktree, if the work has one, and notes the state of its files.
fn enter_workspace(
    owner: &Owner<'_>,
    execution: &Execution,
) -> Result<Option<ChangeTracker>, Failure> {
    // Work that has waited for a slot has no deadline yet, and its checkout must not outlast one.
    let execution =
        &Execution { deadline_at: deadline_from(execution, now()), ..execution.clone() };
    let is_cancelled = || {
        if owner.signals.take_check_request() {
            gate::check_cancel(owner, execution);
        }
        gate::stopped(owner.signals, execution).is_some()
    };
    ChangeTracker::begin(owner.call, execution, &is_cancelled).map_err(|error| {
        gate::stopped(owner.signals, execution)
            .unwrap_or_else(|| Failure::new(FailureCode::SpawnFailed, error.to_string()))
    })
}

/// What an attempt was refused or left undone still counts when a later one completes.
fn keep_warnings(earlier: Ending, later: &mut Ending) {
    later.shortfalls = earlier.shortfalls.followed_by(std::mem::take(&mut later.shortfalls));
    for notice in earlier.notices {
        if !later.notices.contains(&notice) {
            later.notices.push(notice);
        }
    }
}

/// Records that the work waits for its next attempt. On a full disk this waits for room, so that no
/// attempt is spent meanwhile.
fn back_off(owner: &Owner<'_>, execution: &Execution, lock: &OwnerLock) {
    let journal = owner.call.journal();
    // A collector that the failed attempt has left running prints to nobody.
    journal.side_files().leave_waiters_behind(
        Scope::Execution(execution.id),
        LeftBehind::Abandoned,
        |_| false,
    );
    journal.side_files().revoke_loans(execution.id);
    owner_note::write(lock, None);
    let record_wait = |transaction: &mut Transaction<'_>| {
        let mut record = transaction.execution(execution.id)?;
        if record.state.is_terminal() {
            return Ok::<_, JournalError>(());
        }
        if let (None, Some(started_at)) = (record.started_at, execution.started_at) {
            mark_started(&mut record, started_at);
            transaction.append_event(&mut record, EventKind::Started, started_at)?;
        }
        (record.attempts, record.retry_at) = (execution.attempts.clone(), execution.retry_at);
        (record.session, record.attention) = (execution.session.clone(), None);
        transaction.set_state(&mut record, State::Waiting, now())
    };
    // If this fails, the exit commit still records every attempt. The gate reports a cancel.
    let _ = gate::write_patiently(owner, execution, || journal.write(record_wait));
}
