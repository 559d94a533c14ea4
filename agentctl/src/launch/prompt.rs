use std::fs::File;
use std::io;
use std::path::PathBuf;

use agentctl_runtime::documents::Problem;
use agentctl_runtime::input;
use clap::Args;

const MAX_PROMPT_BYTES: u64 = 8 << 20;

#[derive(Debug, Args)]
pub struct PromptSource {
    /// Read the prompt from a file
    #[arg(long, value_name = "FILE", conflicts_with = "prompt_stdin")]
    prompt_file: Option<PathBuf>,
    /// Read the prompt from stdin
    #[arg(long)]
    prompt_stdin: bool,
}

// What to tell an agent. A doc comment would replace the command's own help.
#[derive(Debug, Args)]
pub struct Prompt {
    /// What to tell the agent
    #[arg(value_name = "PROMPT", conflicts_with_all = ["prompt_file", "prompt_stdin"])]
    #[arg(required_unless_present_any = ["prompt_file", "prompt_stdin"])]
    prompt: Option<String>,
    #[command(flatten)]
    source: PromptSource,
}

impl PromptSource {
    /// The bytes as they are; none if neither flag was given.
    pub fn bytes(&self) -> Result<Vec<u8>, Problem> {
        match &self.prompt_file {
            Some(path) => {
                File::open(path).and_then(|file| input::read_limited(file, MAX_PROMPT_BYTES))
            }
            None if self.prompt_stdin => input::read_limited(io::stdin(), MAX_PROMPT_BYTES),
            None => Ok(Vec::new()),
        }
        .map_err(|error| self.unreadable(&error))
    }

    fn unreadable(&self, error: &io::Error) -> Problem {
        let source =
            self.prompt_file.as_ref().map_or("stdin".into(), |path| path.display().to_string());
        let (code, next_step) = match error.kind() {
            io::ErrorKind::FileTooLarge => {
                ("prompt_too_large", "Put the bulk in a file and name that")
            }
            io::ErrorKind::InvalidData => ("prompt_unreadable", "Save it as UTF-8"),
            _ => ("prompt_unreadable", "Check the path"),
        };
        Problem::usage(code, format!("cannot read the prompt from {source}: {error}. {next_step}"))
    }
}

impl Prompt {
    pub fn text(&self) -> Result<Vec<u8>, Problem> {
        let text = match &self.prompt {
            Some(text) => text.clone(),
            None => input::decode(self.source.bytes()?).map_err(|e| self.source.unreadable(&e))?,
        };
        if text.trim().is_empty() {
            return Err(Problem::usage(
                "prompt_empty",
                "the prompt is empty: say what the agent is to do",
            ));
        }
        Ok(text.into())
    }
}
