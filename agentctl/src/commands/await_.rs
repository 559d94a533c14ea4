use std::time::Duration;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Label, now};
use agentctl_runtime::call::lookup;
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::collect::{Patience, Selection};
use agentctl_runtime::documents::Problem;
use agentctl_runtime::{Call, Error, Result};

use crate::collect::{AwaitChildren, AwaitOne, Checks};
use crate::output::{Format, Reply};
use crate::pattern::Pattern;
use crate::{args, waiting};

/// At its deadline, work still has 5 s to stop, and its owner has the outcome to commit.
const DEADLINE_SLACK: Duration = Duration::from_secs(15);

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("work").required(true))]
pub struct Args {
    /// The executions to wait for. Several are collected as by --children
    #[arg(value_name = "ID", group = "work")]
    ids: Vec<Reference>,
    /// Wait for all open work with this label, as by --children; may be repeated
    #[arg(long = "label", value_name = "LABEL", group = "work")]
    labels: Vec<Label>,
    /// Print the answer's bytes and nothing else
    #[arg(long, conflicts_with = "children")]
    pub content: bool,
    /// Go on to the automatic follow-up turn, if there is one
    #[arg(long, conflicts_with = "children")]
    follow: bool,
    #[command(flatten)]
    checks: Checks,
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
    #[arg(long, group = "work")]
    children: bool,
    /// Of several: only those that have ended or need attention, without waiting for the rest
    #[arg(long, conflicts_with = "ignore_attention")]
    ready: bool,
    /// Of several: return as soon as one has not completed, and say what still runs
    #[arg(long, conflicts_with = "ready")]
    fail_fast: bool,
    /// Return as soon as a line of its output matches this. That collects nothing, and the work goes on
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    until: Option<Pattern>,
    /// With --children: those of this execution instead
    #[arg(long, value_name = "ID", conflicts_with_all = ["ids", "labels"])]
    execution: Option<Reference>,
    /// Of several: print whole outcomes up to this size, and at least one [default: what the
    /// calling agent CLI passes on, else 24576]
    #[arg(long, value_name = "N")]
    max_bytes: Option<usize>,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    // A list stays a list even if it names one execution twice, so that the reply keeps its shape.
    let id = if let [only] = &args.ids[..] { Some(only.id(call)?) } else { None };
    args.check(id.is_some())?;
    let call = &waiting::begin(call, limit(args, id, call)?)?;
    match id {
        Some(id) => one(args, id, call, format),
        None => several(args, call, format),
    }
}

impl Args {
    /// clap cannot make a conflict depend on how many IDs there are.
    fn check(&self, is_one: bool) -> Result<(), Problem> {
        let for_one = [
            ("--content", self.content),
            ("--exit-code", self.checks.exit_code),
            ("--until", self.until.is_some()),
            ("--through-execution-deadline", self.through_execution_deadline),
        ];
        let for_several = [
            ("--ready", self.ready),
            ("--fail-fast", self.fail_fast),
            ("--max-bytes", self.max_bytes.is_some()),
        ];
        let (flags, needs) = match is_one {
            true => (&for_several[..], "several IDs, --label or --children"),
            false => (&for_one[..], "a single ID"),
        };
        let refuse = |(flag, _): &(&str, bool)| {
            Err(Problem::usage("invalid_arguments", format!("{flag} goes only with {needs}")))
        };
        flags.iter().find(|(_, is_set)| *is_set).map_or(Ok(()), refuse)
    }
}

fn limit(args: &Args, id: Option<ExecutionId>, call: &Call) -> Result<Option<Duration>> {
    if args.no_timeout || args.timeout.is_some() {
        return Ok(args.timeout);
    }
    let deadline = match id {
        Some(id) if args.through_execution_deadline => {
            call.read(|snapshot| lookup::by_id(snapshot, id))?.deadline_at
        }
        _ => None,
    };
    let until_deadline = deadline.map(|deadline| deadline.since(now()) + DEADLINE_SLACK);
    Ok(until_deadline.into_iter().chain(waiting::tool_limit(call)).min())
}

fn one(args: &Args, id: ExecutionId, call: &Call, format: Format) -> Result<Reply> {
    let Args { follow, checks, ignore_attention, .. } = *args;
    let one = AwaitOne { id, follow, checks, ignore_attention, reused: None, format };
    let reply = args.until.as_ref().map_or_else(|| one.wait(call), |it| one.wait_until(call, it));
    match reply {
        Err(Error::Stopped(stopped)) => Err(one.explain(call, stopped).into()),
        reply => reply,
    }
}

fn several(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let selection = if args.children {
        Selection::Children(call.read(|now| lookup::parent(call, now, args.execution.as_ref()))?)
    } else if args.ids.is_empty() {
        Selection::Labelled(args.labels.clone())
    } else {
        Selection::Named(args.ids.iter().map(|it| it.id(call)).collect::<Result<_>>()?)
    };
    let patience = match (args.ready, args.fail_fast) {
        (true, _) => Patience::OnlyReady,
        (_, true) => Patience::UntilOneFails,
        _ => Patience::UntilAllEnd,
    };
    let Args { checks, max_bytes, ignore_attention, .. } = *args;
    AwaitChildren { selection, checks, max_bytes, ignore_attention, patience, format }.wait(call)
}
