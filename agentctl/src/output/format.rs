use std::ffi::OsString;
use std::io::{self, IsTerminal};

use agentctl_runtime::documents::Problem;
use clap::ValueEnum;

/// What goes to stdout.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Text,
    Brief,
    /// The answer's bytes and nothing else.
    #[value(skip)]
    Content,
}

impl Format {
    pub fn choose(content: bool, json: bool, flag: Option<Self>) -> Result<Self, Problem> {
        match (flag, std::env::var("AGENTCTL_OUTPUT").ok().filter(|name| !name.is_empty())) {
            _ if content => Ok(Self::Content),
            _ if json => Ok(Self::Json),
            (Some(format), _) => Ok(format),
            (None, Some(name)) => Self::from_str(&name, true).map_err(|_| {
                let message = format!("AGENTCTL_OUTPUT is {name:?}: set it to json, text or brief");
                Problem::usage("invalid_output", message)
            }),
            (None, None) => Ok(Self::for_stdout()),
        }
    }

    /// The format that a command line asks for, when it cannot be parsed.
    pub fn asked_for(argv: &[OsString]) -> Self {
        let own =
            argv.iter().map(|word| word.to_str().unwrap_or("")).take_while(|&word| word != "--");
        let words: Vec<_> = own.flat_map(|word| word.splitn(2, '=')).collect();
        let flag = words.windows(2).rfind(|pair| pair[0] == "--output");
        let flag = flag.and_then(|pair| Self::from_str(pair[1], true).ok());
        Self::choose(words.contains(&"--content"), words.contains(&"--json"), flag)
            .unwrap_or_else(|_| Self::for_stdout())
    }

    fn for_stdout() -> Self {
        if io::stdout().is_terminal() { Self::Text } else { Self::Json }
    }
}
