//! Notes of the results that a collector has written to a pipe or a socket, and that lie there unread.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::flock;
use crate::ExecutionId;
use crate::side_files::SideFiles;

/// Long enough to outlast the brief lock of a probe.
const LOCK_TIMEOUT: Duration = Duration::from_millis(50);

impl SideFiles {
    /// Notes that `ids` lie unread in `output`, which is the identity of a file. The note counts
    /// for as long as any process has the returned file open.
    pub fn note_unread(&self, output: &str, ids: &[ExecutionId]) -> io::Result<File> {
        for note in self.unread_notes() {
            let _ = flock::remove_if_free(&note);
        }
        let path = self.unread().join(format!("{output}.{}", std::process::id()));
        let mut file = flock::hold(&path, LOCK_TIMEOUT)?.ok_or(io::ErrorKind::TimedOut)?;
        file.write_all(&serde_json::to_vec(ids)?)?;
        Ok(file)
    }

    /// The results that lie unread in `output`.
    pub fn unread_in(&self, output: &str) -> HashSet<ExecutionId> {
        let counts = |note: &PathBuf| {
            note.file_stem() == Some(output.as_ref()) && flock::is_held(note).unwrap_or(false)
        };
        let read = |note| serde_json::from_slice::<Vec<_>>(&fs::read(note).ok()?).ok();
        self.unread_notes().filter(counts).filter_map(read).flatten().collect()
    }

    fn unread_notes(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(self.unread()).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    fn unread(&self) -> PathBuf {
        self.root().join("unread")
    }
}
