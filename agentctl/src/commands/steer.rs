use agentctl_journal::ExecutionId;
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::control::steer::steer;
use agentctl_runtime::{Call, Result, query};

use crate::launch::Prompt;
use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An agent that is running or waiting
    id: Reference,
    #[command(flatten)]
    message: Prompt,
    /// First stop its turn and the command that it is running
    #[arg(long)]
    interrupt: bool,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    send(call, args.id.id(call)?, &args.message.text()?, args.interrupt)
}

/// The reply is the execution that has got the message.
pub fn send(call: &Call, id: ExecutionId, text: &str, interrupts: bool) -> Result<Reply> {
    let id = steer(call, id, text, interrupts)?;
    let document = query::status(call, &id.into())?;
    let next = call.suggest().next_steps(&document);
    Ok(Reply::execution(document).suggest(next))
}
