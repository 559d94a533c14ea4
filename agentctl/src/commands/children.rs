use agentctl_guard::internal::{Limits, QueryError};
use agentctl_runtime::call::lookup;
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::documents::{Action, WaitFlags};
use agentctl_runtime::{Call, Result, query};

use crate::collect::children_of;
use crate::output::{Format, Reply};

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

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    list(args, call, format).map_err(|error| call.explain(&error).incomplete().into())
}

fn list(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let parent = call.journal().read(Limits::default().start().deadline(), |snapshot| {
        Ok::<_, QueryError>(lookup::parent(call, snapshot, args.execution.as_ref()))
    })??;
    let mut document = query::children(call, &parent, args.all, args.summary)?;
    let wait = Action::Await(children_of(call, &parent, format), WaitFlags::default());
    let collect_all = (document.count > 0).then(|| call.suggest().offer("Collect them all", wait));
    let warnings = std::mem::take(&mut document.warnings);
    let resume = std::mem::take(&mut document.resume);
    let earlier = query::left_by_ended_servers(call, &parent)?;
    Ok(Reply::new(document).warn(warnings).suggest(collect_all).suggest(resume).advise(earlier))
}
