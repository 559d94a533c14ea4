//! The process that a collector leaves behind for a reader that is late.

use std::time::Duration;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::AcknowledgementSource;
use agentctl_runtime::collect::late_reader;
use agentctl_runtime::{Call, platform};

use crate::output::{self, Reply};

#[derive(Debug, clap::Args)]
pub struct Args {
    source: AcknowledgementSource,
    patience_ms: u64,
    ids: Vec<ExecutionId>,
}

/// Its stdout carries another command's reply, so even a failure prints nothing.
pub fn run(args: &Args, call: &Call) -> Reply {
    let _ = std::env::set_current_dir("/");
    // Detaching closes every descriptor above stderr, so the copy of stdout is made afterwards.
    if let Ok(stdout) = platform::detach().and_then(|()| output::raw(std::io::stdout())) {
        let patience = Duration::from_millis(args.patience_ms);
        let _ = late_reader::acknowledge_once_read(call, &stdout, patience, args.source, &args.ids);
    }
    Reply::default()
}
