use agentctl_runtime::documents::Decision;
use agentctl_runtime::{Call, Result};

use crate::deciding::{self, Chosen};
use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    chosen: Chosen,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    deciding::run(&args.chosen, call, Decision::Discard)
}
