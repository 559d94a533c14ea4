use std::time::SystemTime;

use agentctl_journal::internal::{Compaction, compact, sweep_drafts};
use agentctl_runtime::{Call, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::progress::with_progress;
use super::size;
use crate::output::{Format, Reply};
use crate::text::{Mark, Page, Text};

/// The result of `data compact`: the disk space that the journal's file took.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Compacted {
    bytes_before: u64,
    bytes_after: u64,
}

pub(super) fn run(call: &Call, format: Format) -> Result<Reply> {
    sweep_drafts(call.journal(), SystemTime::now());
    let Compaction { bytes_before, bytes_after } =
        with_progress(format, |progress| compact(call.journal(), progress))
            .map_err(super::explain)?;
    Ok(Reply::new(Compacted { bytes_before, bytes_after }))
}

impl Text for Compacted {
    fn text(&self, page: &mut Page) {
        let (before, after) = (size(self.bytes_before), size(self.bytes_after));
        page.headline(Mark::Done, format_args!("Compacted from {before} to {after}"));
    }
}
