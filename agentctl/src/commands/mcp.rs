use std::time::Duration;

use crate::args;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How long the client listens to one call [default: that of the client, else 60s]
    #[arg(long, value_name = "DURATION", value_parser = args::timeout)]
    pub call_limit: Option<Duration>,
    /// Does nothing. An entry that an earlier `setup` has written may have it.
    #[arg(long, hide = true)]
    keep_list: bool,
}
