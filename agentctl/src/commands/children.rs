use agentctl_guard::internal::{Limits, QueryError};
use agentctl_runtime::call::lookup;
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::{Call, Result, query};

use crate::collect::{Checks, children_command};
use crate::output::Reply;

#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// The parent [default: the caller]
    #[arg(long, value_name = "ID")]
    execution: Option<Reference>,
    /// Give the counts without the list
    #[arg(long)]
    summary: bool,
    /// List the covered children too
    #[arg(long)]
    all: bool,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    list(args, call).map_err(|error| call.explain(&error).incomplete().into())
}

fn list(args: &Args, call: &Call) -> Result<Reply> {
    let parent = call.journal().read(Limits::default().start().deadline(), |snapshot| {
        Ok::<_, QueryError>(lookup::parent(call, snapshot, args.execution.as_ref()))
    })??;
    let mut document = query::children(call, &parent, args.all, args.summary)?;
    let collect_all = (document.count > 0)
        .then(|| children_command(call, &parent, "Collect them all", Checks::default()));
    let warnings = std::mem::take(&mut document.warnings);
    let resume = std::mem::take(&mut document.resume);
    let earlier = query::left_by_ended_servers(call, &parent)?;
    Ok(Reply::new(document).warn(warnings).suggest(collect_all).suggest(resume).advise(earlier))
}
