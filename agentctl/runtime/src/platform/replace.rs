//! Writes a file that other processes may be reading or writing at the same time.

use std::io::{self, Write};
use std::path::Path;

use agentctl_journal::internal::create_private_dir;

/// Replaces `path` in one step, creating it and its directory for the user alone.
///
/// The draft has the stem of `path`, so whatever removes files by their stem also finds the draft
/// of a writer that was killed.
pub(crate) fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    create_private_dir(directory)?;
    let mut prefix = path.file_stem().unwrap_or_default().to_owned();
    prefix.push(".");
    let mut draft = tempfile::Builder::new().prefix(&prefix).tempfile_in(directory)?;
    draft.write_all(bytes)?;
    draft.persist(path)?;
    Ok(())
}
