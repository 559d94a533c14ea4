//! Reads Codex's transcript of a session, which it calls a rollout.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde_json::Value;

/// The first line holds the model's instructions, so it is long.
const MAX_READ_BYTES: u64 = 1 << 20;

/// What the first line says of how the session began.
#[derive(Debug)]
pub(super) struct Origin(Value);

impl Origin {
    pub(super) fn read(rollout: &Path) -> Option<Self> {
        let mut line = Vec::new();
        BufReader::new(open(rollout)?.take(MAX_READ_BYTES)).read_until(b'\n', &mut line).ok()?;
        Some(Self(serde_json::from_slice::<Value>(&line).ok()?.get_mut("payload")?.take()))
    }

    pub(super) fn forked_from(&self) -> Option<&str> {
        self.0["forked_from_id"].as_str()
    }

    /// Through the daemon, the terminal UI's sessions have the same `source` as an editor's.
    pub(super) fn is_terminal(&self) -> bool {
        self.0["source"] == "cli" || self.0["originator"] == "codex-tui"
    }
}

/// Opening a pipe would block.
fn open(rollout: &Path) -> Option<File> {
    rollout.is_file().then(|| File::open(rollout).ok())?
}
