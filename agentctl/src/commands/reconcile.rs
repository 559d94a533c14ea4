use agentctl_journal::ExecutionId;
use agentctl_runtime::control::reconcile;
use agentctl_runtime::control::reconcile::Repairs;
use agentctl_runtime::documents::{Undelivered, Warning};
use agentctl_runtime::{Call, Result, notify, query};
use schemars::JsonSchema;
use serde::Serialize;

use crate::output::Reply;
use crate::text::{Mark, Page, Text};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show what would be done, and change nothing
    #[arg(long)]
    plan: bool,
}

/// The result of `reconcile`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Reconciled {
    /// Whether nothing was changed.
    plan: bool,
    /// Settled as orphaned, because their owner is lost.
    orphaned: Vec<ExecutionId>,
    /// Ended with the outcome that their owner had kept aside.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    committed: Vec<ExecutionId>,
    /// Recorded again, because the journal had lost them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    restored: Vec<ExecutionId>,
    /// Their changes have been merged or squashed by hand, so their worktrees are set aside.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    merged: Vec<ExecutionId>,
    /// How many notifications that were left over have now arrived.
    delivered: usize,
    /// The notifications that are still owed.
    undelivered: Vec<Undelivered>,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let (Repairs { restored, committed, orphaned, merged }, delivered) =
        if args.plan { (reconcile::plan(call)?, 0) } else { reconcile::reconcile(call)? };
    let queued = call.journal().path().exists().then(|| notify::queued(call)).transpose()?;
    let undelivered: Vec<_> = queued.into_iter().flatten().map(Into::into).collect();
    let lost = (!restored.is_empty()).then(|| {
        let message = "the journal had lost records. Work that had already ended, and \
                       subscriptions, cannot be restored; the logs of that work are still in";
        let logs = call.journal().side_files().logs();
        Warning::new("journal_lost_records", format!("{message} {}", logs.display()))
    });
    let left = (!args.plan && !undelivered.is_empty()).then(|| {
        let message = "some notifications have not arrived: fix their destinations and reconcile \
                       again, or cancel their subscriptions";
        Warning::new("notifications_undelivered", message)
    });
    // What is to be recorded again cannot be read yet, and that must not hide the plan.
    let interrupted = query::interrupted(call, |_, _| Ok(true)).unwrap_or_default();
    let plan = args.plan;
    let document =
        Reconciled { plan, orphaned, committed, restored, merged, delivered, undelivered };
    Ok(Reply::new(document)
        .warn(lost)
        .warn(left)
        .suggest(interrupted.offer.actions(call.suggest())))
}

impl Text for Reconciled {
    fn text(&self, page: &mut Page) {
        let verb = if self.plan { "Would settle" } else { "Settled" };
        page.headline(
            Mark::of_change(self.plan),
            format_args!("{verb} {} with a lost owner", self.orphaned.len()),
        );
        page.table(self.orphaned.iter().map(|id| [id.to_string()]));
        for (title, ids) in [
            ("Lost by the journal", &self.restored),
            ("With a kept outcome", &self.committed),
            ("Merged by hand, so its worktree goes aside until `data restore`", &self.merged),
        ] {
            if !ids.is_empty() {
                page.heading(title);
                page.table(ids.iter().map(|id| [id.to_string()]));
            }
        }
        if self.delivered + self.undelivered.len() > 0 {
            let delivered = self.delivered;
            let left = self.undelivered.len();
            page.heading(&format!("Notifications: {delivered} delivered, {left} undelivered"));
            page.table(self.undelivered.iter().map(Undelivered::row));
        }
    }
}
