use agentctl_guard::internal::{Limits, QueryError};
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::documents::ResumeOffer;
use agentctl_runtime::documents::tree::TreeDocument;
use agentctl_runtime::{Call, Result, query};

use crate::filter::HistoryFlags;
use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The execution [default: every family that has open work, or that the filters choose]
    id: Option<Reference>,
    #[command(flatten)]
    filter: HistoryFlags,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    show(args, call).map_err(|error| call.explain(&error).incomplete().into())
}

fn show(args: &Args, call: &Call) -> Result<Reply> {
    let chosen = args.filter.filter(call)?;
    let budget = Limits::default().start();
    let Some(reference) = &args.id else {
        return query::filtered_tree(call, None, &chosen, &budget).map(|it| reply(call, it));
    };
    let named = call.journal().read(budget.deadline(), |snapshot| {
        Ok::<_, QueryError>(reference.find(call, snapshot))
    })??;
    let above =
        |parent| call.suggest().read("See its parent's tree", ["tree".into(), format!("{parent}")]);
    let tree = query::filtered_tree(call, Some(named.id), &chosen, &budget)?;
    Ok(reply(call, tree).suggest(named.parent.map(above)))
}

fn reply(call: &Call, tree: TreeDocument) -> Reply {
    let interrupted = tree.nodes().filter_map(|node| Some((node.id, node.interrupted.as_ref()?)));
    let resume = ResumeOffer::of(interrupted).actions(call.suggest());
    Reply::new(tree).suggest(resume)
}
