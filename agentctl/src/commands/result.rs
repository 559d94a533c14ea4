use agentctl_journal::ExecutionId;
use agentctl_runtime::collect::result;
use agentctl_runtime::{Call, Result};

use crate::collect;
use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An execution that has ended
    id: ExecutionId,
    /// Print the answer's bytes and nothing else
    #[arg(long)]
    pub content: bool,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    result(call, args.id).map(collect::reply)
}
