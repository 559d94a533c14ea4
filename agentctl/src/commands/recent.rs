use agentctl_runtime::documents::{Advice, ExecutionDocument, ResumeOffer};
use agentctl_runtime::{Call, Result, query};

use crate::filter::HistoryFlags;
use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    filter: HistoryFlags,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let recent = query::recent(call, &args.filter.filter(call)?, args.limit as usize)?;
    // Whoever collected a result has been warned of its shortfalls, and its row still notes them.
    let is_news = |it: &&ExecutionDocument| {
        let is_replaced = it.resumed_by.is_some();
        let needs_somebody = it.acknowledged_at.is_none() || it.interrupted.is_some();
        !is_replaced
            && (needs_somebody || it.shortfalls.is_empty() || it.child_exit_guard.is_some())
    };
    let mut advice = Advice::gather(recent.executions.iter().filter(is_news));
    ResumeOffer::merge(&mut advice.next_actions, call.suggest());
    Ok(Reply::new(recent).advise(advice))
}
