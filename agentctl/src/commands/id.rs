use agentctl_journal::ExecutionId;
use agentctl_runtime::{Error, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::output::Reply;
use crate::text::{Page, Text};

#[derive(Debug, clap::Subcommand)]
pub enum Args {
    /// Make an ID to pass to --execution-id
    Generate {
        /// What it is to name
        kind: Kind,
    },
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    Exec,
}

/// The result of `id generate`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Generated {
    id: ExecutionId,
}

pub fn run(Args::Generate { kind: Kind::Exec }: &Args) -> Result<Reply> {
    let id = ExecutionId::generate().map_err(|error| Error::system("make an ID", error))?;
    Ok(Reply::new(Generated { id }))
}

impl Text for Generated {
    fn text(&self, page: &mut Page) {
        page.line(self.id);
    }
}
