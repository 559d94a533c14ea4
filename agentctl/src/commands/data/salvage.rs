use std::fs;
use std::path::{Path, PathBuf};

use agentctl_journal::internal::{CopyError, Repair, RepairKind, now, salvage};
use agentctl_journal::{Error as JournalError, ExecutionId};
use agentctl_runtime::documents::{Code, Effect, NextAction, Problem, Warning};
use agentctl_runtime::{Call, Error, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::progress::with_progress;
use super::{Fault, section};
use crate::output::{Format, Reply};
use crate::text::{Mark, Page, Text};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The new journal, which must not exist
    #[arg(long, value_name = "PATH")]
    to: PathBuf,
}

/// The result of `data salvage`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Salvaged {
    /// The new journal, which has been verified.
    path: String,
    executions: u64,
    /// How many of them are running or uncollected.
    open: u64,
    /// False if the host ID was lost, so that the new journal has a new one.
    host_id_kept: bool,
    /// What could not be read in the old journal.
    unreadable: Vec<Fault>,
    /// The executions that are not exactly as they were recorded.
    repaired: Vec<Repaired>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Repaired {
    execution_id: ExecutionId,
    repairs: Vec<RepairKind>,
}

pub(super) fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let from = call.journal().path();
    let to = call.environment.printable_path(&args.to, "destination")?;
    let report = with_progress(format, |shown| salvage(call.journal(), &to, now(), shown))
        .map_err(|error| explain(error, from, &to))?;
    let repairs = Vec::from_iter(report.repairs);
    let repaired = |of: &[Repair]| Repaired {
        execution_id: of[0].execution_id,
        repairs: of.iter().map(|repair| repair.kind).collect(),
    };
    let salvaged = Salvaged {
        path: to.display().to_string(),
        executions: report.executions,
        open: report.open,
        host_id_kept: report.host_kept,
        unreadable: report.unreadable.iter().map(Fault::from).collect(),
        repaired: repairs.chunk_by(|a, b| a.execution_id == b.execution_id).map(repaired).collect(),
    };
    let unreadable = salvaged.unreadable.len();
    let repaired = salvaged.repaired.len();
    let loss = (unreadable + repaired > 0).then(|| {
        let message = format!(
            "{unreadable} parts could not be read, and {repaired} executions were repaired"
        );
        Warning::new("journal_damage_found", message)
    });
    let actions = next_steps(call, from, &salvaged.path);
    Ok(Reply::new(salvaged).warn(loss).suggest(actions))
}

fn explain(error: CopyError, from: &Path, to: &Path) -> Error {
    match error {
        CopyError::Journal(JournalError::Missing) => {
            let message = format!("there is no journal at {}: check the path", from.display());
            Problem::new(Code::NotFound, "journal_missing", message).into()
        }
        CopyError::Journal(JournalError::Io(error)) => {
            let from = from.display();
            let to = to.display();
            Error::system(&format!("salvage {from} to {to}"), error)
        }
        CopyError::Inconsistent(problem) => {
            let message = format!(
                "the salvaged journal did not verify ({problem}). This is a bug: please report it"
            );
            Problem::new(Code::Internal, "salvage_failed", message).into()
        }
        error => super::explain(error),
    }
}

/// The new file takes the old one's name, and so finds its logs and locks beside it.
fn next_steps(call: &Call, from: &Path, to: &str) -> [NextAction; 3] {
    let from = fs::canonicalize(from).unwrap_or_else(|_| from.into()).display().to_string();
    let step = |label: &str, effect, argv: &[&str], preconditions: &[&str]| NextAction {
        preconditions: preconditions.iter().map(ToString::to_string).collect(),
        ..NextAction::verbatim(label, effect, argv.iter().map(ToString::to_string).collect())
    };
    let write = Effect::LocalOperationalWrite;
    let inbox = [&call.programs().own_name(), "--journal", to, "inbox"];
    [
        step("See what is open in it", Effect::ReadOnly, &inbox, &[]),
        step("Keep the damaged file", write, &["cp", "-p", &from, &format!("{from}.damaged")], &[]),
        step(
            "Unless work has been launched since, put the new one in its place",
            write,
            &["mv", "-f", to, &from],
            &["nothing has been launched since the salvage began"],
        ),
    ]
}

impl Text for Salvaged {
    fn text(&self, page: &mut Page) {
        let Self { path, executions, open, .. } = self;
        let is_whole = self.unreadable.is_empty() && self.repaired.is_empty();
        page.headline(
            if is_whole { Mark::Done } else { Mark::NeedsYou },
            format_args!("Salvaged {executions} executions, of which {open} open, to {path}"),
        );
        section(page, "Unreadable", self.unreadable.iter().map(|fault| [fault.message.clone()]));
        let row = |Repaired { execution_id, repairs }: &Repaired| {
            let repairs: Vec<_> = repairs.iter().map(|repair| repair.as_str()).collect();
            [execution_id.to_string(), repairs.join(", ")]
        };
        section(page, "Repaired", self.repaired.iter().map(row));
    }
}
