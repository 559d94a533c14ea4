//! Puts what this journal knows of an execution into a report.

use std::collections::HashSet;

use agentctl_guard::internal::{
    ChildQuery, End, ForgottenChild, Report, ResumedTurn, incomplete_alarm, liveness,
};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Answer, Ending, Execution, ExitEvidence, Failure, FailureCode, Liveness, Snapshot, State,
    Tombstone, WaitingFor, now,
};

use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::control::slots::Places;
use crate::remote::protocol::Finding;

/// Forgotten children bring their outcomes along until the report holds this much.
const ROOM_BYTES: usize = 8 << 20;
/// What one outcome may take beside its answer.
const OUTCOME_BYTES: usize = 32 << 10;
/// Keeps a report within the nesting that a JSON parser accepts.
const MAX_GENERATIONS: usize = 8;

pub(super) fn expired() -> Failure {
    let message = "it was collected on its host, and its record has since expired there";
    Failure::new(FailureCode::RemoteFailure, message)
}

pub(super) fn finding(call: &Call, id: ExecutionId) -> Result<Finding> {
    call.read(|snapshot| match snapshot.find(id)? {
        Some(execution) => {
            let mut reporter = Reporter { call, snapshot, room: ROOM_BYTES };
            Ok(Finding::Found(Box::new(reporter.report(&execution, 0)?)))
        }
        None if snapshot.get::<Tombstone>(&id.key())?.is_some() => Ok(Finding::Over(expired())),
        // Not an ending: the name may lead to another machine now, while the work runs on.
        None => Ok(Finding::Trouble(call.explain(&Error::AcceptedRecordMissing(id)))),
    })
}

struct Reporter<'a, 't> {
    call: &'a Call,
    snapshot: &'a Snapshot<'t>,
    room: usize,
}

impl Reporter<'_, '_> {
    fn report(&mut self, execution: &Execution, generation: usize) -> Result<Report> {
        let mut report = self.outline(execution);
        if let Some(at) = execution.terminal_at {
            let mut end = End::new(at, self.ending(execution)?);
            end.exit = execution.exit.clone();
            match execution.follow_up() {
                Some(next) => {
                    let next = self.snapshot.execution(next)?;
                    match next.resumes.as_deref() {
                        None => end.successor = Some(Box::new(self.report(&next, generation)?)),
                        Some(&resumption) => {
                            let report = match generation < MAX_GENERATIONS {
                                true => self.report(&next, generation + 1)?,
                                false => self.outline(&next),
                            };
                            let turn = ResumedTurn { id: next.id, resumption, report };
                            end.resumed_by = Some(Box::new(turn));
                        }
                    }
                }
                None if execution.exit.is_some() => self.leave(execution, &mut end, generation)?,
                None => {}
            }
            report.liveness = Liveness::Exited;
            report.end = Some(end);
        }
        Ok(report)
    }

    /// Without its end, so that the caller has to ask again for that.
    fn outline(&self, execution: &Execution) -> Report {
        let liveness = liveness(self.call.journal().side_files(), execution);
        Report {
            liveness: if liveness == Liveness::Exited { Liveness::Unknown } else { liveness },
            started_at: execution.started_at,
            deadline_at: execution.deadline_at,
            held_until: execution.held_until,
            is_waiting: execution.state == State::Waiting,
            queue: Places::new(self.call).of(execution),
            retry_at: execution.retry_at,
            is_paused: execution.waiting_for() == Some(WaitingFor::UsageLimit),
            attempts: execution.attempts.clone(),
            controls: execution.controls.clone(),
            workspace: execution.workspace.clone(),
            verification: execution.verification.clone(),
            attention: execution.attention.clone(),
            requests: execution.requests.clone(),
            settings: Some(execution.settings()),
            last_activity: self.call.journal().side_files().last_activity(execution),
            ..Report::new(now())
        }
    }

    fn ending(&mut self, execution: &Execution) -> Result<Ending> {
        let outcome = self.snapshot.outcome(execution)?;
        let bytes = self.snapshot.answer(&outcome)?;
        self.room = self.room.saturating_sub(bytes.len() + OUTCOME_BYTES);
        Ok(Ending {
            answer: (outcome.content).map(|stored| Answer {
                bytes,
                truncated: stored.truncated,
                source: stored.source,
            }),
            failure: outcome.failure,
            native_exit_code: outcome.native_exit_code,
            signal: outcome.signal,
            usage: outcome.usage,
            notices: outcome.notices,
            left_running: outcome.left_running,
            shortfalls: *execution.shortfalls.clone().unwrap_or_default(),
        })
    }

    /// Adds the children that are outstanding now, or says that they are unknown. Services are
    /// added too, because the caller has to collect one when it ends.
    fn leave(&mut self, parent: &Execution, end: &mut End, generation: usize) -> Result<()> {
        let query = ChildQuery::new(parent.children_scope(), now()).patiently();
        let mut children = match query.read(self.call.journal()) {
            Ok(children) => children,
            Err(error) => {
                let alarm = Some(incomplete_alarm(error.to_string()));
                end.exit = Some(Box::new(ExitEvidence { checked_at: end.at, alarm }));
                return Ok(());
            }
        };
        children.retain(|child| child.is_outstanding() || child.is_running_service());
        let listed: HashSet<_> = children.iter().map(|child| child.execution.id).collect();
        for child in children {
            // An automatic turn comes with the turn that it continues.
            if child.execution.automatic_predecessor().is_some_and(|turn| listed.contains(&turn)) {
                continue;
            }
            // The query read a later snapshot, which may know more than this one.
            let report = match self.snapshot.find(child.execution.id)? {
                Some(known) if self.room > 0 && generation < MAX_GENERATIONS => {
                    self.report(&known, generation + 1)?
                }
                _ => self.outline(&child.execution),
            };
            let Execution {
                id,
                name,
                adapter,
                labels,
                omit_result,
                service,
                adopted,
                created_at,
                ..
            } = child.execution;
            end.leftovers.push(ForgottenChild {
                id,
                name,
                adapter,
                labels,
                omit_result,
                service,
                adopted,
                created_at,
                report,
            });
        }
        Ok(())
    }
}
