use std::time::SystemTime;

use agentctl_guard::internal::sweep_orders;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    CleanupPlan, Digest, Phase, Progress, Protected, Timestamp, now, sweep_drafts,
};
use agentctl_runtime::documents::{Code, Problem, SetAside, Warning};
use agentctl_runtime::workspace::{delete_set_aside, list_set_aside, sweep_worktrees};
use agentctl_runtime::{Call, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::progress::with_progress;
use super::section;
use crate::args::Cutoff;
use crate::output::{Format, Reply};
use crate::text::{Mark, Page, Text};

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("mode").required(true).args(["plan", "apply"])))]
pub struct Args {
    /// Work that was collected, and worktrees that were set aside, before this time, or longer ago than this
    #[arg(long, value_name = "TIME|AGE")]
    before: Cutoff,
    /// Show what would be removed, and change nothing
    #[arg(long)]
    plan: bool,
    /// Remove what a plan showed
    #[arg(long, requires = "plan_digest")]
    apply: bool,
    /// The plan_digest of that plan
    #[arg(long, value_name = "DIGEST", conflicts_with = "plan")]
    plan_digest: Option<Digest>,
}

/// The result of `data cleanup`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Cleanup {
    Planned(CleanupPlanned),
    Applied(CleanupApplied),
}

/// With `--plan`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CleanupPlanned {
    before: Timestamp,
    /// Stands for this journal and exactly the eligible executions and worktrees.
    plan_digest: Digest,
    eligible: Vec<Eligible>,
    /// The worktrees that were set aside before the cut-off, and would be deleted.
    set_aside: Vec<SetAside>,
    /// Executions that began before the cut-off, and stay.
    protected: Vec<Protected>,
    /// Tombstones that have served their time. They go whatever the cut-off is.
    due_tombstones: u64,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Eligible {
    execution_id: ExecutionId,
}

/// With `--apply`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CleanupApplied {
    plan_digest: Digest,
    /// How many executions were removed.
    removed: u64,
    removed_tombstones: u64,
    /// How many of the worktrees that were set aside were deleted.
    removed_worktrees: usize,
    /// How many were left because their family changed while this command ran.
    skipped: u64,
}

pub(super) fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    with_progress(format, |progress| {
        let now = now();
        let before = args.before.at(now);
        progress.begin(Phase::Planning, None);
        let mut plan = CleanupPlan::read(call.journal(), before, now)?;
        let mut worktrees = list_set_aside(call);
        worktrees.retain(|it| it.set_aside_at < before);
        let Some(digest) = args.plan_digest else {
            return Ok(describe(call, plan, worktrees, before));
        };
        let same = match args.before {
            Cutoff::Time(_) => digester(&worktrees)(plan.digest()) == digest,
            // An age is a later time now than it was for the plan.
            Cutoff::Age(_) => rewind(&mut plan, &mut worktrees, digest),
        };
        if !same {
            let message =
                "what can be removed is not what that plan showed. Nothing was: plan again";
            let again = ["data", "cleanup", "--before", &before.to_string(), "--plan"];
            let error = Problem::new(Code::Conflict, "cleanup_plan_changed", message);
            return Err(error.action(call.suggest().read("Plan again", again)).into());
        }
        apply(call, &plan, &worktrees, progress)
    })
}

/// Returns a function that makes the journal's digest stand for `worktrees` too.
fn digester(worktrees: &[SetAside]) -> impl Fn(Digest) -> Digest + use<> {
    let names = worktrees.iter().map(|it| format!("{} {}\n", it.execution_id, it.set_aside_at));
    let own = (!worktrees.is_empty()).then(|| Digest::of(names.collect::<String>().as_bytes()));
    move |journals| match own {
        Some(own) => Digest::of_fields([&journals.as_bytes()[..], &own.as_bytes()[..]]),
        None => journals,
    }
}

/// Drops what has become eligible since the plan with the `wanted` digest, if there was such a plan.
fn rewind(plan: &mut CleanupPlan, worktrees: &mut Vec<SetAside>, wanted: Digest) -> bool {
    loop {
        let digest = digester(worktrees);
        if plan.rewind_until(|journals| digest(journals) == wanted) {
            return true;
        }
        if worktrees.pop().is_none() {
            return false;
        }
    }
}

fn describe(call: &Call, plan: CleanupPlan, set_aside: Vec<SetAside>, before: Timestamp) -> Reply {
    let planned = CleanupPlanned {
        before,
        plan_digest: digester(&set_aside)(plan.digest()),
        set_aside,
        eligible: plan.eligible().map(|execution_id| Eligible { execution_id }).collect(),
        due_tombstones: plan.due_tombstones,
        protected: plan.protected,
    };
    let before = before.to_string();
    let digest = planned.plan_digest.to_string();
    let words = ["data", "cleanup", "--before", &before, "--apply", "--plan-digest", &digest];
    let apply = (planned.eligible.len() + planned.set_aside.len() > 0
        || planned.due_tombstones > 0)
        .then(|| call.suggest().write("Remove them for good", words));
    Reply::new(Cleanup::Planned(planned)).suggest(apply)
}

fn apply(
    call: &Call,
    plan: &CleanupPlan,
    worktrees: &[SetAside],
    progress: &Progress,
) -> Result<Reply> {
    progress.begin(Phase::Removing, Some(plan.eligible().count() as u64 + plan.due_tombstones));
    let mut so_far = 0;
    let removed = plan.apply(call.journal(), |total| {
        so_far = total.executions;
        progress.set_done(total.executions + total.skipped + total.tombstones);
    });
    let removed = removed.map_err(|error| call.explain(&error.into()).detail("removed", so_far))?;
    sweep_drafts(call.journal(), SystemTime::now());
    let removed_worktrees = worktrees.iter().filter(|it| delete_set_aside(call, it)).count();
    sweep_worktrees(call, true);
    sweep_orders(call.journal())?;
    let changed = (removed.skipped > 0).then(|| {
        let message =
            format!("{} were left, because their family changed meanwhile", removed.skipped);
        Warning::new("cleanup_skipped", message)
    });
    let compact = (removed.executions > 0)
        .then(|| call.suggest().write("Shrink the file", ["data", "compact"]));
    let applied = CleanupApplied {
        plan_digest: digester(worktrees)(plan.digest()),
        removed_worktrees,
        removed: removed.executions,
        removed_tombstones: removed.tombstones,
        skipped: removed.skipped,
    };
    Ok(Reply::new(Cleanup::Applied(applied)).warn(changed).suggest(compact))
}

impl Text for Cleanup {
    fn text(&self, page: &mut Page) {
        match self {
            Self::Planned(planned) => planned.text(page),
            Self::Applied(CleanupApplied {
                removed,
                removed_tombstones: tombstones,
                removed_worktrees,
                ..
            }) => {
                page.headline(
                    Mark::Done,
                    format_args!("Removed {removed} executions and {tombstones} tombstones"),
                );
                if *removed_worktrees > 0 {
                    page.line(format_args!(
                        "Deleted {removed_worktrees} of the worktrees that were set aside"
                    ));
                }
            }
        }
    }
}

impl Text for CleanupPlanned {
    fn text(&self, page: &mut Page) {
        let eligible = self.eligible.len();
        let protected = self.protected.len();
        page.headline(
            Mark::Idle,
            format_args!("Before {}: would remove {eligible}, and keep {protected}", self.before),
        );
        section(page, "Remove", self.eligible.iter().map(|item| [item.execution_id.to_string()]));
        section(
            page,
            "Delete, of the worktrees that are set aside",
            self.set_aside.iter().map(|it| [it.path.clone()]),
        );
        let row = |Protected { execution_id, reasons }: &Protected| {
            let reasons: Vec<_> = reasons.iter().map(|reason| reason.as_str()).collect();
            [execution_id.to_string(), reasons.join(", ")]
        };
        section(page, "Keep", self.protected.iter().map(row));
    }
}
