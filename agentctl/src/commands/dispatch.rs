use agentctl_runtime::launch::Work;
use agentctl_runtime::remote::NewIssue;
use agentctl_runtime::{Call, Result};
use clap::builder::NonEmptyStringValueParser;

use crate::launch::{self, LaunchFlags, Prompt};
use crate::output::{Format, Reply};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The Multica agent that is to do it
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    assignee: String,
    /// The issue's title
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    title: String,
    #[command(flatten)]
    prompt: Prompt,
    #[command(flatten)]
    pub launch: LaunchFlags,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let work =
        Work::Multica(NewIssue { title: args.title.clone(), assignee: args.assignee.clone() });
    launch::run(call, work, args.prompt.input()?, &args.launch, format)
}
