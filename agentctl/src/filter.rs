//! The flags by which several commands choose executions.

use agentctl_guard::internal::{Filter, Here};
use agentctl_journal::internal::{Label, State};
use agentctl_runtime::{Call, Error, Result};

// A doc comment would replace the command's own help.
#[derive(Debug, clap::Args)]
#[group(id = "filter")]
pub struct FilterFlags {
    /// Only work with this label; may be repeated
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<Label>,
    /// Only work in this Git repository, or outside one, under this directory
    #[arg(long)]
    here: bool,
    /// Only work in one of these states
    #[arg(long = "state", value_name = "STATE[,STATE]", value_delimiter = ',')]
    states: Vec<State>,
    /// Only work with exactly this name
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
}

impl FilterFlags {
    pub fn filter(&self, call: &Call) -> Result<Filter> {
        let directory = self.here.then(|| call.environment.directory.join(".").canonicalize());
        let directory =
            directory.transpose().map_err(|it| Error::system("find this directory", it))?;
        let (labels, states, name) = (self.labels.clone(), self.states.clone(), self.name.clone());
        Ok(Filter { labels, states, name, here: directory.map(Here::of) })
    }

    /// The same flags, for a suggested command.
    pub fn words(&self) -> impl Iterator<Item = String> {
        (self.labels.iter().map(|label| format!("--label={label}")))
            .chain(self.here.then(|| "--here".into()))
            .chain(self.states.iter().map(|state| format!("--state={state}")))
            .chain(self.name.iter().map(|name| format!("--name={name}")))
    }
}
