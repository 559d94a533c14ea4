use std::ops::ControlFlow;

use agentctl_journal::internal::{Execution, Label, Snapshot, State, Table};

use crate::context::Context;
use crate::documents::{Advice, ExecutionDocument, Recent};
use crate::error::Result;
use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Only those in this state
    #[arg(long)]
    state: Option<State>,
    /// Only those with this label
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<Label>,
    /// Only those that have ended and are not collected
    #[arg(long)]
    unreconciled: bool,
}

pub fn run(args: &Args, context: &Context) -> Result<Reply> {
    let (journal, deadline) = (&context.journal, context.read_deadline());
    let recent = journal.read(deadline, |now| list(args, context, now))?;
    Ok(Advice::gather(&recent.executions).add_to(Reply::new(recent)))
}

fn list(args: &Args, context: &Context, snapshot: &Snapshot<'_>) -> Result<Recent> {
    let limit = args.limit as usize;
    let is_filtered = args.unreconciled || args.state.is_some() || !args.labels.is_empty();
    let (mut executions, mut has_more) = (Vec::with_capacity(limit.min(200)), false);
    for_each_match(args, snapshot, |execution| {
        has_more = executions.len() == limit;
        if !has_more {
            executions.push(ExecutionDocument::read(context, snapshot, execution)?);
            // Without a filter, the count tells what reading one more would.
            let is_full = !is_filtered && executions.len() == limit;
            has_more = is_full && snapshot.sealed_count(Table::Executions)? > args.limit.into();
        }
        Ok(if has_more { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(Recent { count: executions.len(), executions, has_more })
}

/// Newest first, until `visit` breaks.
fn for_each_match(
    args: &Args,
    snapshot: &Snapshot<'_>,
    mut visit: impl FnMut(Execution) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut offer = |execution: Execution| {
        let matches = args.state.is_none_or(|state| state == execution.state)
            && args.labels.iter().all(|label| execution.labels.contains(label));
        if matches { visit(execution) } else { Ok(ControlFlow::Continue(())) }
    };
    // Whatever must be open is found without reading history.
    if !args.unreconciled && args.state.is_none_or(State::is_terminal) {
        return snapshot.scan_newest_first(offer);
    }
    let open = snapshot.open_executions(|row| row.state.is_terminal() == args.unreconciled)?;
    for execution in open.into_iter().rev() {
        if offer(execution)?.is_break() {
            break;
        }
    }
    Ok(())
}
