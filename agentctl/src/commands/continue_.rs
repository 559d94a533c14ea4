use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::launch::Work;
use agentctl_runtime::task::{LaunchOptions, Overrides};
use agentctl_runtime::{Call, Result};

use crate::launch::{self, Prompt, ReplyFlags};
use crate::output::{Format, Reply};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The latest turn of the session, or with --latest any of its turns
    id: Reference,
    /// Go on from the newest turn of the session
    #[arg(long)]
    latest: bool,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    prompt: Prompt,
    #[command(flatten)]
    pub launch: ReplyFlags,
    #[command(flatten)]
    options: LaunchOptions,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let overrides = args.overrides.clone();
    let work = Work::NextTurn { after: args.id.id(call)?, latest: args.latest, overrides };
    launch::run(call, work, args.options.clone(), args.prompt.input()?, args.launch, format)
}
