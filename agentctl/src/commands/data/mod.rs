//! Commands on the journal as a whole.

pub mod cleanup;
mod compact;
pub mod inventory;
mod progress;
mod restore;
pub mod salvage;
pub mod transfer;
pub mod verify;

use agentctl_journal::Damage;
use agentctl_journal::internal::CopyError;
use agentctl_runtime::documents::{Code, Problem};
use agentctl_runtime::{Call, Error, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::output::{Format, Reply};
use crate::text::Page;

/// Text lists stop here. JSON has them whole.
const LISTED_IN_TEXT: usize = 20;

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Args {
    /// Count what the journal holds
    Inventory,
    /// Remove old work that has been collected, and worktrees that are set aside
    Cleanup(cleanup::Args),
    /// Bring back a worktree that has been set aside
    Restore(restore::Args),
    /// Check every page, row and index
    Verify,
    /// Give the journal's free space back to the disk
    Compact,
    /// Write the whole journal as JSON Lines
    Export(transfer::ExportArgs),
    /// Make a new journal from an export
    Import(transfer::ImportArgs),
    /// Copy what is sound in a damaged journal to a new one
    Salvage(salvage::Args),
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    match args {
        Args::Inventory => inventory::run(call),
        Args::Cleanup(args) => cleanup::run(args, call, format),
        Args::Restore(args) => restore::run(args, call),
        Args::Verify => verify::run(call, format),
        Args::Compact => compact::run(call, format),
        Args::Export(args) => transfer::export(args, call, format),
        Args::Import(args) => transfer::import(args, call, format),
        Args::Salvage(args) => salvage::run(args, call, format),
    }
}

/// One place where a journal is damaged.
#[derive(Debug, Serialize, JsonSchema)]
struct Fault {
    /// Null for the file as a whole.
    table: Option<&'static str>,
    message: String,
}

impl From<&Damage> for Fault {
    fn from(damage: &Damage) -> Self {
        Self { table: damage.table().map(|table| table.as_str()), message: damage.to_string() }
    }
}

fn explain(error: CopyError) -> Error {
    let problem = |code, diagnostic, next_step| {
        Problem::new(code, diagnostic, format!("{error}. {next_step}"))
    };
    let problem = match error {
        CopyError::Journal(error) => return error.into(),
        CopyError::Exists(_) => problem(
            Code::Conflict,
            "destination_exists",
            "Nothing is ever replaced: name another path, or move the file away",
        ),
        CopyError::InProgress(_) => {
            problem(Code::Conflict, "copy_in_progress", "Wait for it to finish").retryable()
        }
        CopyError::BadLine { line, .. } => {
            problem(Code::Usage, "export_invalid", "Nothing was imported").detail("line", line)
        }
        CopyError::Inconsistent(_) => {
            problem(Code::Usage, "export_inconsistent", "Nothing was imported")
        }
        CopyError::Stream(_) => {
            problem(Code::Internal, "export_io", "The export is incomplete: try again")
        }
    };
    problem.into()
}

/// A titled list, cut to a length that a person would read.
fn section<const N: usize>(
    page: &mut Page,
    title: &str,
    rows: impl ExactSizeIterator<Item = [String; N]>,
) {
    let total = rows.len();
    if total > 0 {
        page.heading(title);
        page.table(rows.take(LISTED_IN_TEXT));
    }
    if total > LISTED_IN_TEXT {
        page.line(format_args!("  and {} more, which --json lists", total - LISTED_IN_TEXT));
    }
}

fn size(bytes: u64) -> String {
    let units = [("GiB", 30), ("MiB", 20), ("KiB", 10)];
    match units.into_iter().find(|(_, bits)| bytes >> bits > 0) {
        Some((unit, bits)) => format!("{:.1} {unit}", bytes as f64 / f64::from(1u32 << bits)),
        None => format!("{bytes} B"),
    }
}
