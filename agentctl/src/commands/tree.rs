use agentctl_guard::internal::{Limits, QueryError, Roots};
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::{Call, Result, query};

use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The execution [default: every family that has open work]
    id: Option<Reference>,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    show(args, call).map_err(|error| call.explain(&error).incomplete().into())
}

fn show(args: &Args, call: &Call) -> Result<Reply> {
    let budget = Limits::default().start();
    let Some(reference) = &args.id else {
        return query::tree(call, Roots::WithOpenWork, &budget).map(Reply::new);
    };
    let named = call.journal().read(budget.deadline(), |snapshot| {
        Ok::<_, QueryError>(reference.find(call, snapshot))
    })??;
    let above =
        |parent| call.suggest().read("See its parent's tree", ["tree".into(), format!("{parent}")]);
    let tree = query::tree(call, Roots::At(named.id), &budget)?;
    Ok(Reply::new(tree).suggest(named.parent.map(above)))
}
