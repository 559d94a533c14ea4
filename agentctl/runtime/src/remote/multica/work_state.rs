//! Decides where the work stands, from what Multica shows of its issue.
//!
//! Multica has no state that means "over". A run can end and leave its issue in any status, and an
//! issue can have no run at all. So a wait goes on only while some run is active.

use agentctl_journal::internal::{Failure, FailureCode};

use super::replies::{Assignee, Category, Comment, Issue, Run, RunStatus};

#[derive(Debug)]
pub(super) struct View {
    pub(super) issue: Issue,
    /// Newest first.
    pub(super) runs: Vec<Run>,
    /// Whether a sub-issue has an active run. Its end starts this issue's agent again.
    pub(super) is_delegated: bool,
}

#[derive(Debug)]
pub(super) enum WorkState {
    Working,
    /// Nothing will happen until a person acts. The text says why, and follows "issue ID".
    Stalled(String),
    Ended(Option<Failure>),
}

impl View {
    pub(super) fn has_active_run(&self) -> bool {
        self.runs.iter().any(Run::is_active)
    }

    pub(super) fn work_state(&self) -> WorkState {
        let cancelled = |what| WorkState::Ended(Some(Failure::new(FailureCode::Cancelled, what)));
        let is_working: bool = self.has_active_run() || self.is_delegated;
        match (self.issue.category(), self.runs.first()) {
            (Category::Cancelled, _) => cancelled("its issue was cancelled in Multica"),
            (Category::Blocked, _) => {
                WorkState::Stalled("is blocked: see its comments in Multica".into())
            }
            (_, Some(run)) if run.status == RunStatus::Failed && !is_working => {
                WorkState::Ended(Some(failure_of(run)))
            }
            (Category::Done, _) => WorkState::Ended(None),
            _ if is_working => WorkState::Working,
            (_, None) => WorkState::Stalled(self.why_no_run().into()),
            (_, Some(run)) if run.status == RunStatus::Cancelled => {
                cancelled("its run was cancelled in Multica")
            }
            // An agent that only answers a question leaves the status as it was.
            (Category::InReview | Category::NotStarted, _) => WorkState::Ended(None),
            (Category::InProgress, _) => WorkState::Stalled(format!(
                "is still `{}`, but no agent works on it. Answer or close it in Multica, or cancel \
                 it here and keep the answer so far",
                self.issue.status()
            )),
        }
    }

    /// Whether a look a moment later may decide otherwise. An agent closes its issue before its
    /// run ends, and Multica queues a first run, a retry or a hand-over just after what causes it.
    pub(super) fn is_unsettled(&self) -> bool {
        let last: Option<RunStatus> = self.runs.first().map(|run| run.status);
        match (self.issue.category(), last) {
            (Category::Done | Category::Cancelled, _) if self.has_active_run() => true,
            _ if self.has_active_run() || self.is_delegated => false,
            (Category::Cancelled | Category::Blocked, _) => false,
            (_, Some(RunStatus::Failed)) => true,
            (Category::Done, _) | (Category::InReview, Some(RunStatus::Completed)) => false,
            _ => true,
        }
    }

    /// Multica tells its agents to post their result as a comment, so a run's own output may be
    /// only a sign-off. That output is the answer only if no agent has commented.
    /// Once a retry has completed, what the runs that failed had said is no answer.
    pub(super) fn answer(&self, comments: &[Comment]) -> Option<String> {
        let has_completed = self.runs.first().is_some_and(|run| run.status == RunStatus::Completed);
        let is_superseded = |comment: &Comment| {
            let is_its_run = |run: &&Run| {
                run.id
                    .as_ref()
                    .is_some_and(|id| Some(id.as_str()) == comment.source_task_id.as_deref())
            };
            let run = self.runs.iter().find(is_its_run);
            has_completed && run.is_some_and(|run| run.status != RunStatus::Completed)
        };
        let by_agents: Vec<&Comment> =
            comments.iter().filter(|it| it.is_by_agent() && !is_superseded(it)).collect();
        let Some(last) = by_agents.last() else {
            let run: &Run = self.runs.iter().find(|run| run.status == RunStatus::Completed)?;
            return run.result.as_ref()?.output.clone();
        };
        let of_last_run = by_agents.iter().filter(|it| it.source_task_id == last.source_task_id);
        let texts: Vec<&str> = of_last_run.filter_map(|it| it.content.as_deref()).collect();
        Some(texts.join("\n\n"))
    }

    fn why_no_run(&self) -> &'static str {
        match self.issue.assignee_type {
            Some(Assignee::Member) => {
                "is assigned to a person, so no agent will run it. Assign it to an agent in \
                 Multica, or cancel it here"
            }
            _ => {
                "has no run. Check in Multica that it is assigned to an agent that has a working \
                 runtime, or cancel it here"
            }
        }
    }
}

fn failure_of(run: &Run) -> Failure {
    let reasons = [&run.failure_reason, &run.error].into_iter().flatten().map(String::as_str);
    let words: Vec<&str> = ["its last run in Multica failed"]
        .into_iter()
        .chain(reasons.filter(|text| !text.is_empty()))
        .collect();
    Failure::new(FailureCode::RemoteFailure, words.join(": "))
}
