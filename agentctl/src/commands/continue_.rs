use agentctl_journal::ExecutionId;
use agentctl_runtime::launch::Work;
use agentctl_runtime::{Call, Result};

use crate::launch::{self, LaunchFlags, Prompt};
use crate::output::{Format, Reply};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The latest turn of the session
    id: ExecutionId,
    #[command(flatten)]
    prompt: Prompt,
    #[command(flatten)]
    pub launch: LaunchFlags,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    launch::run(call, Work::NextTurn { after: args.id }, args.prompt.input()?, &args.launch, format)
}
