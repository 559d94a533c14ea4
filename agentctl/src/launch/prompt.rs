use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use agentctl_runtime::call::input;
use agentctl_runtime::documents::{Problem, Warning};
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
    /// What to tell the agent. With --prompt-stdin, the input follows it
    #[arg(value_name = "PROMPT", conflicts_with = "prompt_file")]
    #[arg(required_unless_present_any = ["prompt_file", "prompt_stdin"])]
    prompt: Option<String>,
    #[command(flatten)]
    source: PromptSource,
}

/// An agent's prompt, or a command's stdin.
#[derive(Debug)]
pub struct Input {
    pub(super) bytes: Vec<u8>,
    pub(super) took_stdin: bool,
}

/// A warning if data is waiting on stdin. It neither reads the data nor waits for any.
pub(super) fn unread_stdin() -> Option<Warning> {
    // What waits on a terminal was typed ahead for the shell.
    let is_waiting = !io::stdin().is_terminal()
        && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0);
    let message = "the input on stdin was not passed to the work: add --prompt-stdin to send it, \
                   or `< /dev/null` if it is not meant for it";
    is_waiting.then(|| Warning::new("stdin_ignored", message))
}

impl PromptSource {
    /// The bytes as they are; none if neither flag was given.
    pub fn input(&self) -> Result<Input, Problem> {
        let names_stdin = self.prompt_file.as_deref() == Some(Path::new("/dev/stdin"));
        Ok(Input { bytes: self.bytes()?, took_stdin: self.prompt_stdin || names_stdin })
    }

    fn bytes(&self) -> Result<Vec<u8>, Problem> {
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
    pub fn text(&self) -> Result<String, Problem> {
        Ok(String::from_utf8_lossy(&self.input()?.bytes).into())
    }

    pub fn input(&self) -> Result<Input, Problem> {
        let Input { bytes, took_stdin } = self.source.input()?;
        let read = input::decode(bytes).map_err(|error| self.source.unreadable(&error))?;
        let text = match &self.prompt {
            Some(text) if read.is_empty() => text.clone(),
            Some(text) => format!("{text}\n\n{read}"),
            None => read,
        };
        if self.prompt.is_some() {
            input::read_limited(text.as_bytes(), MAX_PROMPT_BYTES)
                .map_err(|error| self.source.unreadable(&error))?;
        }
        require_words(&text)?;
        Ok(Input { bytes: text.into(), took_stdin })
    }
}

/// Checks a prompt that was given as text.
pub fn check_prompt(text: &str) -> Result<&str, Problem> {
    if text.len() as u64 > MAX_PROMPT_BYTES {
        let message = format!(
            "the prompt is over {} MiB. Put the bulk in a file and name that",
            MAX_PROMPT_BYTES >> 20
        );
        return Err(Problem::usage("prompt_too_large", message));
    }
    require_words(text).map(|()| text)
}

fn require_words(prompt: &str) -> Result<(), Problem> {
    let empty =
        || Problem::usage("prompt_empty", "the prompt is empty: say what the agent is to do");
    if prompt.trim().is_empty() { Err(empty()) } else { Ok(()) }
}
