//! Copies what a remote host reports about its work into this journal's forwarding record.

use std::time::Duration;

use agentctl_guard::internal::{mark_held, mark_started, successor};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Attempt, AutoContinue, Ending, EventKind, Execution, ExitEvidence, Failure, Handover,
    LastActivity, Liveness, Place, Remote, RunSettings, State, Timestamp, Tombstone, Transaction,
    Workspace, now,
};

use super::protocol::Finding;
use super::report::{End, Report};
use crate::call::Call;
use crate::call::error::Result;
use crate::documents::Problem;
use crate::notify;

/// A report that changes nothing is stored no more often than this.
const REFRESH: Duration = Duration::from_secs(60);
const MAX_PROBLEM_BYTES: usize = 1 << 10;
/// As long as a path may be.
const MAX_SETTING_BYTES: usize = 4 << 10;
const MAX_WORKSPACE_BYTES: usize = 16 << 10;

/// Whether the record was confirmed by its host during this call.
pub fn is_current(call: &Call, execution: &Execution) -> bool {
    let began = now().before(call.started.elapsed());
    execution.remote.as_ref().is_none_or(|remote| remote.observed_at >= Some(began))
}

/// Stores findings in one transaction. A record that has ended stays as it is.
pub(super) fn store(call: &Call, findings: Vec<(ExecutionId, Finding)>) -> Result<()> {
    let mut touched = Vec::new();
    call.journal().write(|transaction| {
        let mut mirror = Mirror { call, transaction, now: now(), touched: &mut touched };
        findings.into_iter().try_for_each(|(id, finding)| mirror.take(id, finding))
    })?;
    touched.into_iter().for_each(|id| notify::dispatch_and_linger(call, id));
    Ok(())
}

/// Changes the remote part of a record that has not ended.
pub(super) fn amend(
    transaction: &mut Transaction<'_>,
    id: ExecutionId,
    change: impl FnOnce(&mut Remote),
) -> Result<()> {
    let Some(mut execution) = transaction.find(id)? else { return Ok(()) };
    let before = execution.remote.clone();
    execution.remote.as_deref_mut().map(change);
    if execution.remote != before && !execution.state.is_terminal() {
        transaction.update(&mut execution, None, now())?;
    }
    Ok(())
}

/// Written even if nothing else changes: the wait for a lost request counts from `updated_at`.
pub(super) fn note_resend(
    transaction: &mut Transaction<'_>,
    id: ExecutionId,
    place: Place,
) -> Result<()> {
    let Some(mut execution) = transaction.find(id)? else { return Ok(()) };
    if !execution.state.is_terminal() {
        execution.remote = Some(Box::new(Remote::new(place)));
        transaction.update(&mut execution, None, now())?;
    }
    Ok(())
}

/// Marks the host as unreachable, unless the request may never have arrived: that stays `unknown`.
pub(super) fn note_problem(remote: &mut Remote, problem: &Problem) {
    let message = &problem.message;
    remote.problem = Some(message[..message.floor_char_boundary(MAX_PROBLEM_BYTES)].into());
    if remote.handover != Handover::Unconfirmed {
        remote.liveness = Liveness::Unreachable;
    }
}

/// Nothing that a host says may make a record too large to end.
fn bounded(mut settings: RunSettings) -> RunSettings {
    for text in [&mut settings.cwd, &mut settings.model].into_iter().flatten() {
        text.truncate(text.floor_char_boundary(MAX_SETTING_BYTES));
    }
    settings
}

struct Mirror<'a, 't> {
    call: &'a Call,
    transaction: &'a mut Transaction<'t>,
    now: Timestamp,
    /// The changed executions that have subscriptions, and so may now have a notification to send.
    touched: &'a mut Vec<ExecutionId>,
}

impl Mirror<'_, '_> {
    fn take(&mut self, id: ExecutionId, finding: Finding) -> Result<()> {
        let is_open = |work: &Execution| work.remote.is_some() && !work.state.is_terminal();
        let Some(execution) = self.transaction.find(id)?.filter(is_open) else { return Ok(()) };
        self.touched.extend((execution.subscriptions > 0).then_some(id));
        match finding {
            Finding::Found(report) => self.reflect(execution, *report),
            Finding::Over(failure) => self.close(execution, failure),
            Finding::Trouble(error) => amend(self.transaction, id, |far| note_problem(far, &error)),
        }
    }

    fn close(&mut self, mut execution: Execution, failure: Failure) -> Result<()> {
        if let Some(remote) = &mut execution.remote {
            remote.liveness = Liveness::Exited;
        }
        Ok(self.transaction.finish(&mut execution, &Ending::failed(failure), self.now)?)
    }

    fn reflect(&mut self, mut execution: Execution, report: Report) -> Result<()> {
        let (now, created_at) = (self.now, execution.created_at);
        // Only ages are trusted, since the two clocks may disagree.
        let local = |time: Timestamp| now.before(report.now.since(time)).max(created_at);
        let Some(known) = execution.remote.take() else { return Ok(()) };
        let heard = Remote {
            handover: Handover::Accepted,
            liveness: report.liveness,
            problem: None,
            issue: report.issue.or(known.issue.clone()),
            ..(*known).clone()
        };
        if report.is_waiting && report.deadline_at.is_none() {
            execution.deadline_at = None;
        }
        let is_news = known.observed_at.is_none() || execution.deadline_at.is_none();
        if let Some(deadline) = report.deadline_at.filter(|_| is_news) {
            let left = deadline.since(report.now);
            execution.deadline_at = Some(local(deadline).after(left));
        }
        let unchanged = heard == *known && known.observed_at > Some(now.before(REFRESH));
        execution.remote = Some(known);
        // A waiter ignores a request for attention from before its call, so this one must be stored.
        let unchanged =
            unchanged && (report.attention.is_none() || is_current(self.call, &execution));
        execution.remote = Some(Box::new(Remote { observed_at: Some(now), ..heard }));

        execution.remote_settings = report.settings.map(bounded).map(Box::new);
        let is_small = |it: &Workspace| {
            serde_json::to_vec(it).is_ok_and(|json| json.len() <= MAX_WORKSPACE_BYTES)
        };
        execution.workspace = report.workspace.filter(|workspace| is_small(workspace));

        let files = self.call.journal().side_files();
        match report.last_activity {
            Some(last) if report.end.is_none() => {
                let last = LastActivity { progress_at: local(last.progress_at), ..last };
                files.open_progress(execution.id).iter().for_each(|file| file.write(&last));
            }
            _ => files.remove_progress(execution.id),
        }

        let revision = execution.revision;
        if let Some(started_at) = report.started_at.filter(|_| execution.started_at.is_none()) {
            mark_started(&mut execution, local(started_at));
            execution.attention = None;
            self.transaction.update(&mut execution, Some(EventKind::Started), local(started_at))?;
        }
        let queue = report.queue.map(Box::new);
        let unchanged = unchanged
            && execution.remote_queue == queue
            && execution.attempts.len() == report.attempts.len();
        execution.remote_queue = queue;
        execution.retry_at = report.retry_at.map(|at| local(at).after(at.since(report.now)));
        execution.attempts = (report
            .attempts
            .into_iter()
            .take(execution.schedule().retries as usize + 1))
        .map(|it| Attempt { started_at: local(it.started_at), ended_at: local(it.ended_at), ..it })
        .collect();
        if let Some(end) = report.end {
            return self.finish(execution, end, &local);
        }
        self.transaction.set_attention(&mut execution, report.attention.as_deref(), now)?;
        let has_left_gate = execution.state == State::Waiting && report.started_at.is_some();
        match report.is_waiting {
            true if execution.state != State::Waiting => {
                self.transaction.set_state(&mut execution, State::Waiting, now)?
            }
            false if has_left_gate => {
                self.transaction.set_state(&mut execution, State::Running, now)?
            }
            _ => {}
        }
        if !unchanged || execution.revision != revision {
            self.transaction.update(&mut execution, None, now)?;
        }
        Ok(())
    }

    /// The successor and the forgotten children get their records in the same transaction, so
    /// there is no moment at which the turn has ended and nothing here knows of them.
    fn finish(
        &mut self,
        mut turn: Execution,
        end: End,
        local: &dyn Fn(Timestamp) -> Timestamp,
    ) -> Result<()> {
        let at = local(end.at).max(turn.started_at.unwrap_or(turn.created_at));
        turn.exit = end.exit.map(|exit| Box::new(ExitEvidence { checked_at: at, ..*exit }));
        let mut next = None;
        if let Some(alarm) = turn.exit.as_mut().and_then(|exit| exit.alarm.as_mut()) {
            let there = turn.remote.as_ref().map(|remote| Remote {
                cancel_recursive: false,
                liveness: Liveness::Unknown,
                ..(**remote).clone()
            });
            for child in &mut alarm.children {
                child.remote = there.clone().map(Box::new);
            }
            match (alarm.continuation_id, end.successor) {
                (Some(id), Some(report)) if self.is_free(id)? => next = Some((id, report)),
                (Some(id), _) => {
                    alarm.diagnostic = Some(format!("its host went on with {id}, a taken ID here"));
                    (alarm.auto_continue, alarm.continuation_id) =
                        (AutoContinue::Unavailable, None);
                }
                (None, _) => {}
            }
        }
        turn.superseded_by = next.as_ref().map(|(id, _)| *id);
        self.transaction.finish(&mut turn, &end.result.into(), at)?;

        if let Some((id, report)) = next {
            let mut next = successor(&turn, id, at);
            if let Some(until) = report.held_until {
                mark_held(&mut next, &turn, at.after(until.since(end.at)));
            }
            self.adopt(&turn, next, *report, true)?;
        }
        let recursive = turn.remote.as_ref().is_some_and(|remote| remote.cancel_recursive);
        for left in end.leftovers {
            if self.is_free(left.id)? {
                let began = local(left.created_at).min(at);
                let child = Execution {
                    labels: left.labels,
                    omit_result: left.omit_result,
                    service: left.service,
                    scope: turn.children_scope(),
                    parent: Some(turn.id),
                    parent_created_at: Some(turn.created_at),
                    depth: turn.depth.saturating_add(1),
                    ..Execution::new(left.id, left.name, left.adapter, turn.input_digest, began)
                };
                self.adopt(&turn, child, left.report, recursive)?;
            }
        }
        Ok(())
    }

    /// Makes a forwarding record of work that `turn` left on its host.
    fn adopt(
        &mut self,
        turn: &Execution,
        mut work: Execution,
        report: Report,
        shares_cancel: bool,
    ) -> Result<()> {
        work.remote = turn.remote.as_deref().map(|remote| {
            let cancel_recursive = remote.cancel_recursive;
            Box::new(Remote { cancel_recursive, ..Remote::new(remote.place.clone()) })
        });
        work.cancel_requested_at = turn.cancel_requested_at.filter(|_| shares_cancel);
        self.transaction.insert(&mut work)?;
        self.reflect(work, report)
    }

    fn is_free(&self, id: ExecutionId) -> Result<bool> {
        Ok(self.transaction.find(id)?.is_none()
            && self.transaction.get::<Tombstone>(&id.key())?.is_none())
    }
}
