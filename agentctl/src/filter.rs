//! The flags by which several commands choose executions.

use agentctl_guard::internal::{Filter, Here};
use agentctl_journal::internal::{Label, Name, State, now};
use agentctl_runtime::query::HistoryFilter;
use agentctl_runtime::{Call, Error, Result};

use crate::args::{self, Cutoff};

// A doc comment would replace the command's own help.
#[derive(Debug, Default, clap::Args)]
#[group(id = "filter")]
pub struct FilterFlags {
    /// Only work with this label; may be repeated
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<Label>,
    /// Only work in this Git repository, or outside one, under this directory
    #[arg(long)]
    here: bool,
    /// Only work in one of these states. `terminal` and `nonterminal` each stand for several
    #[arg(long = "state", value_name = "STATE[,STATE]", value_delimiter = ',', value_parser = states)]
    states: Vec<States>,
    /// Only work with exactly this name
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
}

// What `recent` and `tree` take.
#[derive(Debug, clap::Args)]
pub struct HistoryFlags {
    #[command(flatten)]
    filter: FilterFlags,
    /// Only work with this adapter
    #[arg(long, value_name = "NAME")]
    adapter: Option<Name>,
    /// Only work launched at or after this time (RFC 3339), or within this long
    #[arg(long, value_name = "TIME|AGE")]
    since: Option<Cutoff>,
    /// Only those that have ended and are not collected
    #[arg(long)]
    unreconciled: bool,
}

impl HistoryFlags {
    pub fn filter(&self, call: &Call) -> Result<HistoryFilter> {
        Ok(HistoryFilter {
            filter: self.filter.filter(call)?,
            adapter: args::adapter(call, self.adapter.as_ref()),
            since: self.since.map(|since| since.at(now())),
            unreconciled: self.unreconciled,
        })
    }
}

/// The states that one word stands for.
#[derive(Debug, Clone)]
struct States(Vec<State>);

fn states(word: &str) -> Result<States, String> {
    let group = |ended| State::ALL.iter().copied().filter(|it| it.is_terminal() == ended).collect();
    Ok(States(match word {
        "terminal" => group(true),
        "nonterminal" => group(false),
        _ => vec![word.parse().map_err(|error| format!("{error}, or terminal or nonterminal"))?],
    }))
}

/// What `--here` stands for.
pub fn here(call: &Call) -> Result<Here> {
    let directory = call.environment.directory.join(".").canonicalize();
    Ok(Here::of(directory.map_err(|error| Error::system("find this directory", error))?))
}

impl FilterFlags {
    pub fn filter(&self, call: &Call) -> Result<Filter> {
        let here = self.here.then(|| here(call)).transpose()?;
        let labels = self.labels.clone();
        let states = self.states().collect();
        let name = self.name.clone();
        Ok(Filter { labels, states, name, here })
    }

    fn states(&self) -> impl Iterator<Item = State> {
        self.states.iter().flat_map(|States(states)| states).copied()
    }

    /// The same flags, for a suggested command.
    pub fn words(&self) -> impl Iterator<Item = String> {
        (self.labels.iter().map(|label| format!("--label={label}")))
            .chain(self.here.then(|| "--here".into()))
            .chain(self.states().map(|state| format!("--state={state}")))
            .chain(self.name.iter().map(|name| format!("--name={name}")))
    }
}
