use agentctl_runtime::task::values::Timeout;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How long the client listens to one call [default: that of the client, else 60s]
    #[arg(long, value_name = "DURATION")]
    pub call_limit: Option<Timeout>,
    /// Offer no tool but `await`. An automatic turn that has no shell is given such a server.
    #[arg(long, hide = true)]
    pub collect_only: bool,
    /// Does nothing. An entry that an earlier `setup` has written may have it.
    #[arg(long, hide = true)]
    keep_list: bool,
}
