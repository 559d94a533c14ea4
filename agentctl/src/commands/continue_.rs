use std::path::PathBuf;

use agentctl_journal::internal::Access;
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::launch::Work;
use agentctl_runtime::task::Overrides;
use agentctl_runtime::{Call, Result};

use crate::launch::{self, LaunchFlags, ManyFlags, Prompt};
use crate::output::{Format, Reply};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The latest turn of the session, or with --latest any of its turns
    id: Reference,
    /// Go on from the newest turn of the session
    #[arg(long)]
    latest: bool,
    /// Use this model from now on
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// What the agent may do from now on: read_only, coding or full
    #[arg(long, value_name = "LEVEL")]
    access: Option<Access>,
    /// Work in this directory from now on
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    prompt: Prompt,
    #[command(flatten)]
    pub launch: LaunchFlags,
    #[command(flatten)]
    many: ManyFlags,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let (model, cwd) = (args.model.clone(), args.cwd.clone().map(Into::into));
    let overrides = Overrides { model, access: args.access, cwd };
    let work = Work::NextTurn { after: args.id.id(call)?, latest: args.latest, overrides };
    launch::run(call, work, args.prompt.input()?, &args.launch.with(&args.many), format)
}
