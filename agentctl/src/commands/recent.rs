use std::ops::ControlFlow;

use agentctl_journal::internal::{Cache, Execution, Label, Snapshot, State};

use crate::context::Context;
use crate::documents::{Advice, ExecutionDocument, Recent};
use crate::error::{Error, Result};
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
    let (executions, has_more) =
        context.journal.read_with(Cache::None, context.read_deadline(), |snapshot| {
            let mut found = find(args, snapshot)?;
            let has_more = found.len() > args.limit as usize;
            found.truncate(args.limit as usize);
            let mut documents = Vec::with_capacity(found.len());
            for execution in found {
                documents.push(ExecutionDocument::read(context, snapshot, execution)?);
            }
            Ok::<_, Error>((documents, has_more))
        })?;
    let advice = Advice::gather(&executions);
    Ok(advice.add_to(Reply::new(Recent { count: executions.len(), executions, has_more })))
}

/// Newest first, and more than the limit if there are more.
fn find(args: &Args, snapshot: &Snapshot<'_>) -> Result<Vec<Execution>> {
    let matches = |execution: &Execution| {
        args.state.is_none_or(|state| state == execution.state)
            && args.labels.iter().all(|label| execution.labels.contains(label))
    };
    // Whatever must be open is found without reading history.
    if args.unreconciled || args.state.is_some_and(|state| !state.is_terminal()) {
        let open = snapshot.open_executions(|row| row.state.is_terminal() == args.unreconciled)?;
        return Ok(open.into_iter().rev().filter(matches).collect());
    }
    let mut found = Vec::new();
    snapshot.scan_newest_first(|execution| {
        found.extend(Some(execution).filter(matches));
        let enough = found.len() > args.limit as usize;
        Ok::<_, Error>(if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(found)
}
