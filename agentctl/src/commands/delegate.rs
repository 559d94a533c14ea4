use agentctl_journal::internal::HostName;
use agentctl_runtime::launch::Work;
use agentctl_runtime::task::{Delegation, LaunchOptions};
use agentctl_runtime::{Call, Result};

use crate::launch::{self, Prompt, ReplyFlags};
use crate::output::{Format, Reply};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    delegation: Delegation,
    /// Run it on this host, over ssh
    #[arg(long)]
    host: Option<HostName>,
    #[command(flatten)]
    prompt: Prompt,
    /// Extra arguments for the harness, repeated in every later turn
    #[arg(last = true, value_name = "NATIVE_ARG")]
    native_args: Vec<String>,
    #[command(flatten)]
    pub launch: ReplyFlags,
    #[command(flatten)]
    options: LaunchOptions,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let delegation =
        Delegation { native_args: args.native_args.clone(), ..args.delegation.clone() };
    let work = Work::Agent { delegation, host: args.host.clone() };
    launch::run(call, work, args.options.clone(), args.prompt.input()?, args.launch, format)
}
