use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use agentctl_runtime::documents::Problem;
use agentctl_runtime::{Error, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::help;
use crate::output::Reply;
use crate::text::{Mark, Page, Text};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The command whose page to print [default: agentctl's own]
    #[arg(value_name = "COMMAND", conflicts_with = "to")]
    words: Vec<String>,
    /// Write every page into this directory instead
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
}

/// The result of `man --to`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Written {
    directory: String,
    files: Vec<String>,
}

pub fn run(args: &Args, parser: clap::Command) -> Result<Reply> {
    let commands = help::commands(parser);
    let render = |topic| help::man_page(topic).map_err(|e| Error::system("make a man page", e));
    let Some(directory) = &args.to else {
        let wanted = args.words.join(" ");
        let Some(topic) = commands.iter().find(|topic| topic.words == wanted) else {
            let message = format!("there is no command {wanted:?}: `agentctl --help` lists them");
            return Err(Problem::usage("command_unknown", message).into());
        };
        if io::stdout().is_terminal() {
            let command = format!("agentctl man {wanted}");
            return Ok(Reply::raw(format!("To read it: {} | man -l -\n", command.trim_end())));
        }
        return render(topic).map(|(_, page)| Reply::raw(page));
    };
    let mut files = Vec::new();
    for topic in &commands {
        let (name, page) = render(topic)?;
        let path = directory.join(&name);
        fs::create_dir_all(directory).and_then(|()| fs::write(&path, page)).map_err(|error| {
            let message = format!("cannot write {}: {error}. Choose another --to", path.display());
            Problem::usage("invalid_path", message)
        })?;
        files.push(name);
    }
    Ok(Reply::new(Written { directory: directory.display().to_string(), files }))
}

impl Text for Written {
    fn text(&self, page: &mut Page) {
        let Self { directory, files } = self;
        page.headline(Mark::Done, format_args!("Wrote {} man pages to {directory}", files.len()));
    }
}
