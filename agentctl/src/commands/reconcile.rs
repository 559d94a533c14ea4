use agentctl_journal::ExecutionId;
use agentctl_runtime::documents::{Undelivered, Warning};
use agentctl_runtime::{Call, Result, notify, reconcile};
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
    /// How many notifications that were left over have now arrived.
    delivered: usize,
    /// The notifications that are still owed.
    undelivered: Vec<Undelivered>,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let (orphaned, delivered) = if args.plan {
        (reconcile::lost(call)?.iter().map(|work| work.id).collect(), 0)
    } else {
        reconcile::reconcile(call)?
    };
    let undelivered: Vec<_> = notify::queued(call, None)?.into_iter().map(Into::into).collect();
    let left = (!args.plan && !undelivered.is_empty()).then(|| {
        let message = "some notifications have not arrived: fix their destinations and reconcile \
                       again, or cancel their subscriptions";
        Warning::new("notifications_undelivered", message)
    });
    Ok(Reply::new(Reconciled { plan: args.plan, orphaned, delivered, undelivered }).warn(left))
}

impl Text for Reconciled {
    fn text(&self, page: &mut Page) {
        let verb = if self.plan { "Would settle" } else { "Settled" };
        page.headline(
            Mark::of_change(self.plan),
            format_args!("{verb} {} with a lost owner", self.orphaned.len()),
        );
        page.table(self.orphaned.iter().map(|id| [id.to_string()]));
        if self.delivered + self.undelivered.len() > 0 {
            let (delivered, left) = (self.delivered, self.undelivered.len());
            page.heading(&format!("Notifications: {delivered} delivered, {left} undelivered"));
            page.table(self.undelivered.iter().map(Undelivered::row));
        }
    }
}
