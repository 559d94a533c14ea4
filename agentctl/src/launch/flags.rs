use crate::collect::Checks;

// How a command that starts work waits for it and answers. The runtime's `LaunchOptions` have the
// flags that concern the work itself. A doc comment would replace the command's own help.
#[derive(Debug, Clone, Copy, clap::Args)]
#[command(next_help_heading = "Launch options")]
pub struct ReplyFlags {
    /// Return as soon as the work is recorded, and collect it later
    #[arg(long, alias = "background", conflicts_with_all = ["wait", "content", "checks"])]
    pub detach: bool,
    /// Wait for the work and collect it (the default)
    #[arg(long)]
    pub wait: bool,
    /// Show what would be started, and start nothing
    #[arg(long)]
    pub plan: bool,
    /// Print the answer's bytes and nothing else
    #[arg(long, conflicts_with = "plan")]
    pub content: bool,
    #[command(flatten)]
    pub checks: Checks,
    /// The Go tool's way to say that there is no deadline, which is the default.
    #[arg(long, hide = true, conflicts_with = "timeout")]
    pub no_timeout: bool,
    /// Set by `run`, which alone has the flag.
    #[arg(skip)]
    pub stream: bool,
}
