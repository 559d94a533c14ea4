use agentctl_runtime::launch::Work;
use agentctl_runtime::remote::NewIssue;
use agentctl_runtime::task::{GeneralOptions, LaunchOptions};
use agentctl_runtime::{Call, Result};
use clap::builder::NonEmptyStringValueParser;

use crate::launch::{self, Prompt, ReplyFlags};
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
    pub launch: ReplyFlags,
    #[command(flatten)]
    options: GeneralOptions,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let work =
        Work::Multica(NewIssue { title: args.title.clone(), assignee: args.assignee.clone() });
    let options = LaunchOptions { general: args.options.clone(), ..LaunchOptions::default() };
    launch::run(call, work, options, args.prompt.input()?, args.launch, format)
}
