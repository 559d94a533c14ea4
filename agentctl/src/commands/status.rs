use agentctl_journal::internal::State;
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::{Call, Result, query};

use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The execution
    id: Reference,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let document = query::status(call, &args.id)?;
    let next = document.acknowledged_at.is_none().then(|| call.suggest().next_steps(&document));
    let stderr = matches!(document.state, State::Failed | State::Orphaned).then(|| {
        call.suggest().read("Show its stderr", ["logs", &document.id.to_string(), "--stderr"])
    });
    let is_agent_at_work = document.last_activity.is_some() && !document.is_command();
    let activity = is_agent_at_work.then(|| {
        call.suggest()
            .read("Show what it has done", ["logs", &document.id.to_string(), "--activity"])
    });
    Ok(Reply::execution(document).suggest(next.unwrap_or_default()).suggest(stderr.or(activity)))
}
