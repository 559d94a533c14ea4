use std::time::Duration;

use agentctl_runtime::documents::{ApplyOptions, Decision};
use agentctl_runtime::{Call, Result};

use crate::args;
use crate::deciding::{self, Chosen};
use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    chosen: Chosen,
    /// Make one commit for each task, of its changes alone
    #[arg(long)]
    commit: bool,
    /// Apply work that did not complete or is incomplete, and run no check. Conflicts still refuse
    #[arg(long)]
    force: bool,
    /// How long each task's check may take on the merged files [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    timeout: Option<Duration>,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let options = ApplyOptions { commit: args.commit, force: args.force, check_time: args.timeout };
    deciding::run(&args.chosen, call, Decision::Apply(options))
}
