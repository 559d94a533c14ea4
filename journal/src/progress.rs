//! The progress file: when running work last showed life, and what it is doing.
//!
//! It changes with every event, so it is kept beside the journal and costs no commit.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::record::{Execution, MAX_SUMMARY_BYTES};
use crate::side_files::{SideFiles, open_private};
use crate::value::{ExecutionId, Timestamp};

/// Each write covers the whole of the one before it. The line fits even if every byte is escaped.
const FILE_BYTES: usize = 7 * MAX_SUMMARY_BYTES;

/// The latest sign of life of work that is running.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LastActivity {
    /// When it last printed anything, or else when it started. What it prints while it is
    /// `retrying` does not count.
    pub progress_at: Timestamp,
    /// One line on what it is doing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<String>,
    /// Its CLI has reported a failed request to its model, and the agent has done nothing since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retrying: bool,
}

#[derive(Debug)]
pub struct ProgressFile(File);

impl ProgressFile {
    /// A failure is ignored: the work must go on, and the next write may succeed.
    pub fn write(&self, last: &LastActivity) {
        let cut = |line: &String| line[..line.floor_char_boundary(MAX_SUMMARY_BYTES)].to_owned();
        let last = LastActivity { activity: last.activity.as_ref().map(cut), ..*last };
        let mut json = serde_json::to_vec(&last).unwrap_or_default();
        json.resize(FILE_BYTES, b' ');
        let _ = self.0.write_all_at(&json, 0);
    }
}

impl SideFiles {
    pub fn open_progress(&self, id: ExecutionId) -> io::Result<ProgressFile> {
        // Never recreate a missing state directory: the original may be moved back.
        self.root().metadata()?;
        open_private(&self.progress(id)).map(ProgressFile)
    }

    /// `None` for work that is not running, and for work whose owner does not report its progress.
    pub fn last_activity(&self, execution: &Execution) -> Option<LastActivity> {
        let read = || fs::read(self.progress(execution.id)).ok();
        serde_json::from_slice(&(!execution.state.is_terminal()).then(read)??).ok()
    }

    pub fn remove_progress(&self, id: ExecutionId) {
        let _ = fs::remove_file(self.progress(id));
    }

    fn progress(&self, id: ExecutionId) -> PathBuf {
        self.root().join("progress").join(id.to_string())
    }
}
