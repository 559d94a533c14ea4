use std::time::Duration;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::now;
use agentctl_runtime::caller::Caller;
use agentctl_runtime::{Call, Error, Result, lookup};

use crate::collect::{AwaitChildren, AwaitOne};
use crate::output::{Format, Reply};
use crate::{args, waiting};

/// At its deadline, work still has 5 s to stop, and its owner has the outcome to commit.
const DEADLINE_SLACK: Duration = Duration::from_secs(15);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The execution to wait for
    #[arg(required_unless_present = "children", conflicts_with_all = ["children", "ready", "execution", "max_bytes"])]
    id: Option<ExecutionId>,
    /// Print the answer's bytes and nothing else
    #[arg(long, conflicts_with = "children")]
    pub content: bool,
    /// Go on to the automatic follow-up turn, if there is one
    #[arg(long, conflicts_with = "children")]
    follow: bool,
    /// Exit 10 if the work succeeded but left children uncollected
    #[arg(long, conflicts_with = "children")]
    require_collected: bool,
    /// Give up after this long, with exit 9. The work goes on
    #[arg(long, value_name = "DURATION", value_parser = args::duration, group = "limit")]
    timeout: Option<Duration>,
    /// Never give up, even in a shell tool that stops listening
    #[arg(long, group = "limit")]
    no_timeout: bool,
    /// Give up only once the work's own deadline has passed
    #[arg(long, group = "limit", conflicts_with = "children")]
    through_execution_deadline: bool,
    /// Keep waiting when the work asks for attention
    #[arg(long)]
    ignore_attention: bool,
    /// Wait for all open children of the caller
    #[arg(long)]
    children: bool,
    /// With --children: only those that have ended or need attention, without waiting for the rest
    #[arg(long, conflicts_with = "ignore_attention")]
    ready: bool,
    /// With --children: those of this execution instead
    #[arg(long, value_name = "ID")]
    execution: Option<ExecutionId>,
    /// With --children: print whole outcomes up to this size, and at least one [default: what the
    /// calling agent CLI passes on, else 24576]
    #[arg(long, value_name = "N")]
    max_bytes: Option<usize>,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let call = &waiting::begin(call, limit(args, call)?)?;
    match args.id {
        Some(id) => one(args, id, call, format),
        None => all_children(args, call, format),
    }
}

fn limit(args: &Args, call: &Call) -> Result<Option<Duration>> {
    if args.no_timeout || args.timeout.is_some() {
        return Ok(args.timeout);
    }
    let deadline = match args.id.filter(|_| args.through_execution_deadline) {
        Some(id) => call.read(|snapshot| lookup::by_id(snapshot, id))?.deadline_at,
        None => None,
    };
    let until_deadline = deadline.map(|deadline| deadline.since(now()) + DEADLINE_SLACK);
    Ok(until_deadline.into_iter().chain(waiting::shell_tool_limit(call)).min())
}

fn one(args: &Args, id: ExecutionId, call: &Call, format: Format) -> Result<Reply> {
    let Args { follow, require_collected, ignore_attention, .. } = *args;
    let one = AwaitOne { id, follow, require_collected, ignore_attention, reused: None, format };
    match one.wait(call) {
        Err(Error::Stopped(stopped)) => Err(one.explain(call, stopped).into()),
        reply => reply,
    }
}

fn all_children(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let named = args.execution.map(Into::into);
    let parent = call.read(|snapshot| Caller::or_named(call, snapshot, named.as_ref()))?;
    let Args { max_bytes, ignore_attention, .. } = *args;
    AwaitChildren { parent, max_bytes, ignore_attention, only_ready: args.ready, format }.wait(call)
}
