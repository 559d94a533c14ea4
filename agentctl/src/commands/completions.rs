use agentctl_runtime::Result;
use agentctl_runtime::call::program::OWN_NAME;
use clap_complete::Shell;

use crate::help;
use crate::output::Reply;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell to write a script for
    shell: Shell,
}

pub fn run(args: &Args, parser: clap::Command) -> Result<Reply> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut help::public_parser(parser), OWN_NAME, &mut script);
    Ok(Reply::raw(script))
}
