use agentctl_journal::internal::{Label, State};
use agentctl_runtime::documents::Advice;
use agentctl_runtime::query::{self, RecentQuery};
use agentctl_runtime::{Call, Result};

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

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let Args { limit, state, unreconciled, .. } = *args;
    let query =
        RecentQuery { limit: limit as usize, state, labels: args.labels.clone(), unreconciled };
    let recent = query::recent(call, &query)?;
    let advice = Advice::gather(&recent.executions);
    Ok(Reply::new(recent).advise(advice))
}
