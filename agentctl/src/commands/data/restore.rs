use agentctl_runtime::call::lookup::{self, Reference};
use agentctl_runtime::documents::Decision;
use agentctl_runtime::{Call, Result};

use crate::deciding;
use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Work whose worktree is set aside
    #[arg(value_name = "ID", required = true)]
    ids: Vec<Reference>,
}

pub(super) fn run(args: &Args, call: &Call) -> Result<Reply> {
    deciding::reply(call, &lookup::ids(call, &args.ids)?, Decision::Restore, false)
}
