use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{AcknowledgementSource, now};
use agentctl_runtime::call::lookup;
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::collect::{dismiss, ended, ended_unrecorded, record_ends, still_open};
use agentctl_runtime::{Call, Result, query};
use schemars::JsonSchema;
use serde::Serialize;

use crate::args::Cutoff;
use crate::filter::FilterFlags;
use crate::output;
use crate::output::Reply;
use crate::text::{self, Mark, Page, Text};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Executions that have ended
    #[arg(value_name = "ID", required_unless_present_any = ["before", "filter"], conflicts_with_all = ["before", "filter"])]
    ids: Vec<Reference>,
    /// Every result that ended before this time, or longer ago than this
    #[arg(long, value_name = "TIME|AGE")]
    before: Option<Cutoff>,
    #[command(flatten)]
    filter: FilterFlags,
    /// Show what would be dismissed, and change nothing
    #[arg(long)]
    plan: bool,
}

/// The result of `dismiss`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Dismissed {
    /// Whether nothing was changed.
    plan: bool,
    /// Those that were not yet acknowledged.
    dismissed: Vec<ExecutionId>,
    count: usize,
    #[serde(skip)]
    names: Vec<String>,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let ids = lookup::ids(call, &args.ids)?;
    let filter = args.filter.filter(call)?;
    let cutoff = args.before.map(|cutoff| cutoff.at(now()));
    let unrecorded = ended_unrecorded(call)?;
    let dismissed = call.read(|snapshot| match ids[..] {
        [] => ended(call, snapshot, &filter, cutoff, &unrecorded),
        _ => still_open(snapshot, &ids, &unrecorded),
    })?;
    let names = query::names(call, &dismissed)?;
    if !args.plan {
        record_ends(call, &unrecorded, &dismissed)?;
        let unreached = dismiss(call, AcknowledgementSource::Dismissed, &dismissed)?;
        output::write_stderr(&text::notes(None, &unreached, &[]));
    }
    Ok(Reply::new(Dismissed { plan: args.plan, count: dismissed.len(), dismissed, names }))
}

impl Text for Dismissed {
    fn text(&self, page: &mut Page) {
        let verb = if self.plan { "Would dismiss" } else { "Dismissed" };
        page.headline(Mark::of_change(self.plan), format_args!("{verb} {}", self.count));
        page.table(
            self.dismissed.iter().zip(&self.names).map(|(id, name)| [id.to_string(), name.clone()]),
        );
    }
}
