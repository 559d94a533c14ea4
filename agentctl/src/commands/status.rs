use agentctl_journal::internal::{State, Stream};
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::documents::Action;
use agentctl_runtime::{Call, Result, query};

use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The execution
    id: Reference,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let mut document = query::status(call, &args.id)?;
    query::compare_with_check(call, &mut document)?;
    let next = document.acknowledged_at.is_none().then(|| call.suggest().next_steps(&document));
    let log = |label, stream| Some(call.suggest().offer(label, Action::log(document.id, stream)));
    let log = if document.verifying {
        log("Show its check's output so far", Stream::Verify)
    } else if matches!(document.state, State::Failed | State::Orphaned) {
        log("Show its stderr", Stream::Stderr)
    } else if document.last_activity.is_some() && !document.is_command() {
        log("Show what it has done", Stream::Activity)
    } else {
        None
    };
    let requests = document.requests.clone();
    let answers = call.suggest().answers(document.id, &requests);
    let mut reply = Reply::execution(document).suggest(answers);
    reply.requests = requests;
    reply = reply.suggest(next.unwrap_or_default()).suggest(log);
    // Whoever runs the first command must not start work again without meaning to.
    reply.next_actions.sort_by_key(|next| matches!(next.action, Action::Resume { .. }));
    Ok(reply)
}
