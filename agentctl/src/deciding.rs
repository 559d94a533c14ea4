//! What `apply`, `discard` and `data restore` share: how work is chosen, and the reply.

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Label;
use agentctl_runtime::call::lookup::{self, Reference};
use agentctl_runtime::decide::{decide, labelled};
use agentctl_runtime::documents::{
    Decided, DecidedTask, Decision, Effect, NextAction, Problem, TaskStatus, Warning,
};
use agentctl_runtime::{Call, Result};

use crate::output::Reply;
use crate::text::words::{count, until};
use crate::text::{Mark, Page, Text};
use crate::waiting;

const MAX_NAMED_FILES: usize = 5;
const SHOWN_CHECK_LINES: usize = 10;

// A doc comment would replace the command's own help.
#[derive(Debug, clap::Args)]
pub struct Chosen {
    /// Work that ran in a worktree, in the order in which to take it
    #[arg(value_name = "ID", required_unless_present = "labels", conflicts_with = "labels")]
    ids: Vec<Reference>,
    /// All work with this label and pending changes instead, oldest first; may be repeated
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<Label>,
    /// Show what would happen, and change nothing
    #[arg(long)]
    plan: bool,
}

pub fn run(chosen: &Chosen, call: &Call, decision: Decision) -> Result<Reply> {
    let ids = match chosen.ids[..] {
        [] => labelled(call, &chosen.labels)?,
        _ => lookup::ids(call, &chosen.ids)?,
    };
    reply(&waiting::begin(call, None)?, &ids, decision, chosen.plan)
}

pub fn reply(call: &Call, ids: &[ExecutionId], decision: Decision, plan: bool) -> Result<Reply> {
    let decided = decide(call, ids, decision, plan)?;
    let named = |task: &DecidedTask, warning: &Warning| Warning {
        message: format!("{}: {}", task.name, warning.message),
        ..warning.clone()
    };
    let warnings = decided.tasks.iter().flat_map(|it| it.warnings.iter().map(|one| named(it, one)));
    let warnings = Vec::from_iter(warnings);
    let failure = failure(&decided);
    let restore = restore(call, &decided);
    let mut reply = Reply::new(decided).warn(warnings).suggest(restore);
    reply.failure = failure;
    Ok(reply)
}

/// The first refusal gives the exit status. Of several tasks, each gets its likeliest next step.
fn failure(decided: &Decided) -> Option<Problem> {
    let refusals = || decided.tasks.iter().filter_map(|task| Some((task, task.error.as_ref()?)));
    let mut problem = refusals().next()?.1.clone();
    if decided.tasks.len() > 1 {
        let verb = if decided.plan { "would be" } else { "were" };
        problem.message =
            format!("{} of {} {verb} refused", refusals().count(), decided.tasks.len());
        let first_step = |(task, problem): (&DecidedTask, &Problem)| {
            let step = problem.next_actions.first()?.clone();
            Some(NextAction { label: format!("{}: {}", task.name, step.label), ..step })
        };
        problem.next_actions = refusals().filter_map(first_step).collect();
    }
    Some(problem)
}

fn restore(call: &Call, decided: &Decided) -> Option<NextAction> {
    let kept = decided.tasks.iter().filter_map(|task| task.set_aside.as_ref());
    let ids = Vec::from_iter(kept.map(|it| it.execution_id.to_string()));
    let label = match ids.len() {
        0 => return None,
        1 => "Get the worktree back, within seven days",
        _ => "Get the worktrees back, within seven days",
    };
    let words = ["data".into(), "restore".into()].into_iter().chain(ids);
    Some(call.suggest().action(label, Effect::External, words))
}

impl Text for Decided {
    fn text(&self, page: &mut Page) {
        if self.tasks.is_empty() {
            page.headline(Mark::Idle, "No changes are pending");
        }
        for task in &self.tasks {
            let mark = if task.error.is_some() { Mark::Failed } else { Mark::of_change(self.plan) };
            page.headline(mark, format_args!("{}: {}", verb(task.status, self.plan), task.name));
            let mut error = task.error.as_ref().map(|problem| problem.message.clone());
            // The refusal of a single task is the command's own error, which is printed anyway.
            if self.tasks.len() == 1 {
                error = None;
            }
            let check = |command| match self.plan {
                true => format!("would run `{command}` on the merged files"),
                false => format!("`{command}` passed on the merged files"),
            };
            page.fields([
                ("id", Some(task.id.to_string())),
                ("why", error),
                ("files", files(task)),
                ("in", task.checkout.clone()),
                ("commit", task.commit.as_ref().map(ToString::to_string)),
                (
                    "aside",
                    task.set_aside
                        .as_ref()
                        .map(|it| format!("{}, for `data restore`", until(it.kept_until))),
                ),
                ("check", task.check.as_ref().map(check)),
            ]);
            let output = task.error.as_ref().and_then(|it| it.details.more.get("check_output"));
            let lines = Vec::from_iter(output.and_then(|it| it.as_str()).unwrap_or("").lines());
            page.quote(&lines[lines.len().saturating_sub(SHOWN_CHECK_LINES)..].join("\n"));
        }
    }
}

fn verb(status: TaskStatus, is_plan: bool) -> &'static str {
    match status {
        TaskStatus::Applied if is_plan => "Would apply",
        TaskStatus::Applied => "Applied",
        TaskStatus::AlreadyApplied => "Already applied",
        TaskStatus::NoChanges => "No changes",
        TaskStatus::Discarded if is_plan => "Would discard",
        TaskStatus::Discarded => "Discarded",
        TaskStatus::Restored => "Restored",
        TaskStatus::Refused if is_plan => "Would refuse",
        TaskStatus::Refused => "Refused",
    }
}

fn files(task: &DecidedTask) -> Option<String> {
    let named = &task.files[..task.files.len().min(MAX_NAMED_FILES)];
    match task.changed_count.saturating_sub(named.len()) {
        _ if named.is_empty() => None,
        0 => Some(named.join(", ")),
        more => Some(format!("{} and {}", named.join(", "), count(more, "other", "others"))),
    }
}
