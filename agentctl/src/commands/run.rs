use std::ffi::OsString;
use std::path::PathBuf;

use agentctl_journal::internal::{HostName, Name};
use agentctl_runtime::launch::Work;
use agentctl_runtime::task::LaunchOptions;
use agentctl_runtime::{Call, Result};

use crate::args;
use crate::launch::{self, PromptSource, ReplyFlags};
use crate::output::{Format, Reply};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How to read its output [default: by the program, else process]
    #[arg(long, value_name = "NAME")]
    adapter: Option<Name>,
    /// The directory to run in [default: this one, or with --host the home there]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Run it on this host, over ssh
    #[arg(long)]
    host: Option<HostName>,
    /// Show its stdout and stderr as they come. With --json or --output, both go to stderr
    #[arg(long, conflicts_with_all = ["detach", "plan", "no_store_result"])]
    pub stream: bool,
    #[command(flatten)]
    stdin: PromptSource,
    /// The program and its arguments. No shell sees them
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    argv: Vec<OsString>,
    #[command(flatten)]
    pub launch: ReplyFlags,
    #[command(flatten)]
    options: LaunchOptions,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let work = Work::Command {
        argv: args.argv.clone(),
        adapter: args::adapter(call, args.adapter.as_ref()),
        cwd: args.cwd.clone().map(Into::into),
        host: args.host.clone(),
    };
    let flags = ReplyFlags { stream: args.stream, ..args.launch };
    launch::run(call, work, args.options.clone(), args.stdin.input()?, flags, format)
}
