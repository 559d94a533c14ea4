//! Copies what a host reports about its work into this journal's forwarding record.

use std::time::Duration;

use agentctl_journal::internal::{
    AcknowledgementSource, Attempt, AutoContinue, Control, Ending, EventKind, Execution,
    ExitEvidence, Failure, Handover, LastActivity, Liveness, MAX_MESSAGES, Remote, RunSettings,
    SideFiles, State, Timestamp, Tombstone, Transaction, Workspace, now,
};
use agentctl_journal::internal::{AgentRequest, MAX_REQUESTS};
use agentctl_journal::{Error, ExecutionId, Journal};

use super::report::{End, ForgottenChild, Report, ResumedTurn};
use crate::continuation::{mark_held, mark_started, successor};
use crate::resumption::{resumed_turn, supersede};

/// A report that changes nothing is stored no more often than this.
const REFRESH: Duration = Duration::from_secs(60);
// Nothing that a host says may make a record too large to end.
const MAX_PROBLEM_BYTES: usize = 1 << 10;
/// As long as a path may be.
const MAX_SETTING_BYTES: usize = 4 << 10;
const MAX_WORKSPACE_BYTES: usize = 16 << 10;

/// What has been learned about one forwarded execution.
#[derive(Debug)]
pub enum HostNews {
    Report(Box<Report>),
    /// It never started and never will, or its host no longer has its record.
    Over(Failure),
    /// Its state could not be found out, for this reason.
    Problem(String),
}

/// Whether the record shows how things stood at `time` or later. That of local work always does.
pub fn is_confirmed_since(execution: &Execution, time: Timestamp) -> bool {
    execution.remote.as_ref().is_none_or(|remote| remote.observed_at >= Some(time))
}

/// Stores the news in one transaction, for a caller that began to ask at `asked_at`. A record that
/// has ended stays as it is, unless it has been resumed.
///
/// Returns the executions that have subscriptions, and so may now have a notification to send.
pub fn record_host_news(
    journal: &Journal,
    news: impl IntoIterator<Item = (ExecutionId, HostNews)>,
    asked_at: Timestamp,
) -> Result<Vec<ExecutionId>, Error> {
    journal.write(|transaction| {
        let mut mirror = Mirror { transaction, files: journal.side_files(), now: now(), asked_at };
        let mut subscribed = Vec::new();
        for (id, news) in news {
            let Some(execution) = find_running(mirror.transaction, id)? else {
                mirror.note_if_resumed(id, news)?;
                continue;
            };
            if execution.subscriptions > 0 {
                subscribed.push(id);
            }
            match news {
                HostNews::Report(report) => mirror.copy_report(execution, *report)?,
                HostNews::Over(failure) => mirror.fail(execution, failure)?,
                HostNews::Problem(cause) => {
                    amend(mirror.transaction, execution, |remote| note_problem(remote, &cause))?;
                }
            }
        }
        Ok(subscribed)
    })
}

/// The forwarding record with this ID, unless it has ended.
pub(super) fn find_running(
    transaction: &Transaction<'_>,
    id: ExecutionId,
) -> Result<Option<Execution>, Error> {
    Ok(transaction.find(id)?.filter(|work| work.remote.is_some() && !work.state.is_terminal()))
}

/// Changes the remote part of a record, and stores the record only if that made a difference.
pub(super) fn amend(
    transaction: &mut Transaction<'_>,
    mut execution: Execution,
    change: impl FnOnce(&mut Remote),
) -> Result<(), Error> {
    let before = execution.remote.clone();
    if let Some(remote) = &mut execution.remote {
        change(remote);
    }
    if execution.remote != before {
        transaction.update(&mut execution, None, now())?;
    }
    Ok(())
}

/// Marks the host as unreachable, unless the request may never have arrived: that stays `unknown`.
pub(super) fn note_problem(remote: &mut Remote, cause: &str) {
    remote.problem = Some(cause[..cause.floor_char_boundary(MAX_PROBLEM_BYTES)].into());
    if remote.handover != Handover::Unconfirmed {
        remote.liveness = Liveness::Unreachable;
    }
}

/// Turns a host's times into this machine's. The two clocks may disagree, so only the distance of
/// a time from the moment of the report is trusted.
#[derive(Clone, Copy)]
struct HostClock {
    host_now: Timestamp,
    local_now: Timestamp,
    /// When the work was recorded here. Nothing can have happened to it earlier.
    created_at: Timestamp,
}

impl HostClock {
    /// For something that has happened, and so cannot be later than now.
    fn past(self, time: Timestamp) -> Timestamp {
        self.local_now.before(self.host_now.since(time)).max(self.created_at)
    }

    /// For something that may still be to come.
    fn planned(self, time: Timestamp) -> Timestamp {
        self.past(time).after(time.since(self.host_now))
    }
}

/// Replaces the messages and answers with those that the host has reported. Returns whether they differ.
fn copy_controls(execution: &mut Execution, reported: Vec<Control>, clock: HostClock) -> bool {
    let known: Vec<_> = execution.controls.extract_if(.., |it| it.id.is_some()).collect();
    let in_local_time = |control: Control| {
        // The time is copied once, or each report would move it by the delay of the network.
        let earlier = known.iter().find(|it| it.id == control.id).map(|it| it.sent_at);
        Control { sent_at: earlier.unwrap_or(clock.past(control.sent_at)), ..control }
    };
    let with_text = reported.into_iter().filter(|it| it.id.is_some());
    let copied: Vec<_> = with_text.take(2 * MAX_MESSAGES).map(in_local_time).collect();
    execution.controls.extend(&copied);
    copied != known
}

struct Mirror<'a, 't> {
    transaction: &'a mut Transaction<'t>,
    files: &'a SideFiles,
    now: Timestamp,
    asked_at: Timestamp,
}

impl Mirror<'_, '_> {
    fn fail(&mut self, mut execution: Execution, failure: Failure) -> Result<(), Error> {
        if let Some(remote) = &mut execution.remote {
            remote.liveness = Liveness::Exited;
        }
        self.transaction.finish(&mut execution, &Ending::failed(failure), self.now)
    }

    fn copy_report(&mut self, mut execution: Execution, report: Report) -> Result<(), Error> {
        let Some(known) = execution.remote.as_deref().cloned() else { return Ok(()) };
        let now = self.now;
        let clock =
            HostClock { host_now: report.now, local_now: now, created_at: execution.created_at };
        let revision = execution.revision;
        let reported = Remote {
            handover: Handover::Accepted,
            liveness: report.liveness,
            problem: None,
            issue: report.issue.or(known.issue.clone()),
            ..known.clone()
        };
        let queue = report.queue.map(Box::new);
        // A journal that still waits for its migration shows a pause as a retry.
        let is_paused = report.is_paused && self.transaction.require_current_format().is_ok();
        // A waiter ignores a request for attention from before its call, so a repeated one counts.
        let renews_attention =
            report.attention.is_some() && !is_confirmed_since(&execution, self.asked_at);
        let has_other_controls = copy_controls(&mut execution, report.controls, clock);
        let is_worth_storing = reported != known
            || has_other_controls
            || known.observed_at <= Some(now.before(REFRESH))
            || renews_attention
            || execution.remote_queue != queue
            || execution.remote_is_paused != is_paused
            || execution.attempts.len() != report.attempts.len();

        match report.deadline_at {
            // Work that waits has no deadline yet.
            None if report.is_waiting => execution.deadline_at = None,
            // A deadline is copied once, or each report would move it by the delay of the network.
            Some(deadline) if known.observed_at.is_none() || execution.deadline_at.is_none() => {
                execution.deadline_at = Some(clock.planned(deadline));
            }
            _ => {}
        }
        execution.remote = Some(Box::new(Remote { observed_at: Some(now), ..reported }));
        execution.remote_settings = report.settings.map(truncate_settings).map(Box::new);
        execution.workspace = report.workspace.filter(|workspace| fits_in_record(workspace));
        execution.verification = report.verification.map(|mut verification| {
            let command = &mut verification.command;
            command.truncate(command.floor_char_boundary(MAX_SETTING_BYTES));
            verification
        });

        match report.last_activity {
            Some(last) if report.end.is_none() => {
                if let Ok(file) = self.files.open_progress(execution.id) {
                    file.write(&LastActivity { progress_at: clock.past(last.progress_at), ..last });
                }
            }
            _ => self.files.remove_progress(execution.id),
        }

        if execution.started_at.is_none()
            && let Some(started_at) = report.started_at
        {
            let started_at = clock.past(started_at);
            mark_started(&mut execution, started_at);
            execution.attention = None;
            self.transaction.update(&mut execution, Some(EventKind::Started), started_at)?;
        }
        execution.remote_queue = queue;
        let was_paused = std::mem::replace(&mut execution.remote_is_paused, is_paused);
        execution.retry_at = report.retry_at.map(|at| clock.planned(at));
        let most_attempts = execution.further_attempts() + 1;
        let in_local_time = |attempt: Attempt| Attempt {
            started_at: clock.past(attempt.started_at),
            ended_at: clock.past(attempt.ended_at),
            ..attempt
        };
        let known_attempts = execution.attempts.len();
        execution.attempts =
            report.attempts.into_iter().take(most_attempts).map(in_local_time).collect();
        if let Some(end) = report.end {
            return self.finish(execution, end, clock);
        }

        let requests = report.requests.into_iter().filter(AgentRequest::fits_in_record);
        let requests: Vec<_> = requests.take(MAX_REQUESTS).collect();
        let attention = report.attention.as_deref();
        self.transaction.set_attention(&mut execution, attention, &requests, now)?;
        let was_waiting = execution.state == State::Waiting;
        if report.is_waiting && !was_waiting {
            self.transaction.set_state(&mut execution, State::Waiting, now)?;
        } else if !report.is_waiting && was_waiting && report.started_at.is_some() {
            self.transaction.set_state(&mut execution, State::Running, now)?;
        }
        // The work has not ended, so another attempt follows each of these.
        let new_attempts = execution.attempts.iter().skip(known_attempts);
        for _ in 0..new_attempts.filter(|attempt| !attempt.has_failed_its_check()).count() {
            // A journal that still waits for its migration cannot hold this event.
            if self.transaction.require_current_format().is_ok() {
                self.transaction.update(&mut execution, Some(EventKind::Retry), now)?;
            }
        }
        if is_paused && !was_paused {
            self.transaction.record_pause(&mut execution, now)?;
        }
        if is_worth_storing || execution.revision != revision {
            self.transaction.update(&mut execution, None, now)?;
        }
        Ok(())
    }

    /// The successor and the forgotten children get their records in the same transaction, so
    /// there is no moment at which the turn has ended and nothing here knows of them.
    fn finish(&mut self, mut turn: Execution, end: End, clock: HostClock) -> Result<(), Error> {
        let ended_at = clock.past(end.at).max(turn.started_at.unwrap_or(turn.created_at));
        turn.exit = end.exit.map(|exit| Box::new(ExitEvidence { checked_at: ended_at, ..*exit }));
        let mut next = None;
        if let Some(alarm) = turn.exit.as_mut().and_then(|exit| exit.alarm.as_mut()) {
            let on_same_host = turn.remote.as_ref().map(|remote| Remote {
                cancel_recursive: false,
                liveness: Liveness::Unknown,
                ..(**remote).clone()
            });
            for child in &mut alarm.children {
                child.remote = on_same_host.clone().map(Box::new);
            }
            match (alarm.continuation_id, end.successor) {
                (Some(id), Some(report)) if self.is_unused(id)? => next = Some((id, report)),
                (Some(id), _) => {
                    alarm.diagnostic = Some(format!("its host went on with {id}, a taken ID here"));
                    alarm.auto_continue = AutoContinue::Unavailable;
                    alarm.continuation_id = None;
                }
                (None, _) => {}
            }
        }
        turn.superseded_by = next.as_ref().map(|(id, _)| *id);
        self.transaction.finish(&mut turn, &end.result.into(), ended_at)?;
        if turn.left_pending_changes() {
            self.files.mark_remote_worktree(turn.id)?;
        }

        self.files.list_if_resumable(&turn);
        if let Some(resumed) = end.resumed_by {
            self.insert_resumed(&mut turn, *resumed)?;
        }

        if let Some((id, report)) = next {
            let mut next = successor(&turn, id, ended_at);
            next.cancel_requested_at = turn.cancel_requested_at;
            if let Some(until) = report.held_until {
                mark_held(&mut next, &turn, ended_at.after(until.since(end.at)));
            }
            self.insert_on_host_of(&turn, next, *report)?;
        }
        for child in end.leftovers {
            if self.is_unused(child.id)? {
                let created_at = clock.past(child.created_at).min(ended_at);
                self.insert_forgotten_child(&turn, child, created_at)?;
            }
        }
        Ok(())
    }

    /// For a record that had already ended here when its host resumed the work.
    fn note_if_resumed(&mut self, id: ExecutionId, news: HostNews) -> Result<(), Error> {
        if let HostNews::Report(report) = news
            && let Some(resumed) = report.end.and_then(|end| end.resumed_by)
            && let Some(mut turn) = self.transaction.find(id)?.filter(|it| it.remote.is_some())
        {
            self.insert_resumed(&mut turn, *resumed)?;
        }
        Ok(())
    }

    fn insert_resumed(&mut self, turn: &mut Execution, resumed: ResumedTurn) -> Result<(), Error> {
        let can_be_linked = turn.superseded_by.is_none()
            && self.is_unused(resumed.id)?
            && self.transaction.require_current_format().is_ok();
        if !can_be_linked {
            return Ok(());
        }
        self.files.remove_order(turn.id);
        if self.has_parent_that_goes_on(turn)? {
            // That parent collects it there. If it does not, its own end brings the work here.
            self.transaction.drop_interruption(turn)?;
            return self
                .transaction
                .acknowledge(turn, AcknowledgementSource::Resumed, self.now)
                .map(drop);
        }
        let mut resumption = resumed.resumption;
        resumption.launched_at = turn.launched_at();
        resumption.claimed_by = turn.automatic_predecessor();
        let mut next = resumed_turn(turn, resumed.id, resumption, self.now);
        if let Some(until) = resumed.report.held_until {
            mark_held(&mut next, turn, self.now.after(until.since(resumed.report.now)));
            next.deadline_at = None;
        }
        supersede(self.transaction, turn, &next, self.now)?;
        self.insert_on_host_of(turn, next, resumed.report)
    }

    /// Whether `work` was left by a remote turn that has been resumed since.
    fn has_parent_that_goes_on(&self, work: &Execution) -> Result<bool, Error> {
        let parent = work.parent.map(|id| self.transaction.find(id)).transpose()?.flatten();
        let Some(parent) = parent.filter(|parent| parent.remote.is_some()) else {
            return Ok(false);
        };
        let turns = self.transaction.with_follow_ups(parent)?;
        Ok(turns.last().is_some_and(|last| !last.state.is_terminal()))
    }

    fn insert_forgotten_child(
        &mut self,
        turn: &Execution,
        child: ForgottenChild,
        created_at: Timestamp,
    ) -> Result<(), Error> {
        let mut record = Execution {
            labels: child.labels,
            omit_result: child.omit_result,
            service: child.service,
            adopted: child.adopted,
            scope: turn.children_scope(),
            parent: Some(turn.id),
            parent_created_at: Some(turn.created_at),
            depth: turn.depth.saturating_add(1),
            ..Execution::new(child.id, child.name, child.adapter, turn.input_digest, created_at)
        };
        if turn.remote.as_ref().is_some_and(|remote| remote.cancel_recursive) {
            record.cancel_requested_at = turn.cancel_requested_at;
        }
        self.insert_on_host_of(turn, record, child.report)
    }

    /// Makes a forwarding record of work that `turn` left on its host.
    fn insert_on_host_of(
        &mut self,
        turn: &Execution,
        mut work: Execution,
        report: Report,
    ) -> Result<(), Error> {
        work.remote = turn.remote.as_deref().map(|remote| {
            let cancel_recursive = remote.cancel_recursive;
            Box::new(Remote { cancel_recursive, ..Remote::new(remote.place.clone()) })
        });
        self.transaction.insert(&mut work)?;
        self.copy_report(work, report)
    }

    fn is_unused(&self, id: ExecutionId) -> Result<bool, Error> {
        Ok(self.transaction.find(id)?.is_none()
            && self.transaction.get::<Tombstone>(&id.key())?.is_none())
    }
}

fn truncate_settings(mut settings: RunSettings) -> RunSettings {
    for text in [&mut settings.cwd, &mut settings.model, &mut settings.verify].into_iter().flatten()
    {
        text.truncate(text.floor_char_boundary(MAX_SETTING_BYTES));
    }
    settings
}

fn fits_in_record(workspace: &Workspace) -> bool {
    serde_json::to_vec(workspace).is_ok_and(|json| json.len() <= MAX_WORKSPACE_BYTES)
}
