use agentctl_journal::internal::{IdPrefix, State};
use agentctl_runtime::{Call, Result, query};

use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An execution's ID, or its first words
    id: IdPrefix,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let document = query::status(call, &args.id)?;
    let next = document.acknowledged_at.is_none().then(|| call.suggest().next_steps(&document));
    let stderr = matches!(document.state, State::Failed | State::Orphaned).then(|| {
        call.suggest().read("Show its stderr", ["logs", &document.id.to_string(), "--stderr"])
    });
    Ok(Reply::execution(document).suggest(next.unwrap_or_default()).suggest(stderr))
}
