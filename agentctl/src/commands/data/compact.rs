use std::time::SystemTime;

use agentctl_journal::internal::{Compaction, compact, sweep_drafts};
use agentctl_runtime::{Call, Result};

use super::progress::with_progress;
use super::size;
use crate::output::{Format, Reply};
use crate::text::{Mark, Page, Text};

pub(super) fn run(call: &Call, format: Format) -> Result<Reply> {
    sweep_drafts(call.journal(), SystemTime::now());
    let compacted = with_progress(format, |progress| compact(call.journal(), progress));
    compacted.map(Reply::new).map_err(super::explain)
}

impl Text for Compaction {
    fn text(&self, page: &mut Page) {
        let before = size(self.bytes_before);
        let after = size(self.bytes_after);
        page.headline(Mark::Done, format_args!("Compacted from {before} to {after}"));
    }
}
