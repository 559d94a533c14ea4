//! Resolves paths, and writes beside the journal without taking the room that its commits need.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use agentctl_journal::internal::open_private;

use crate::logs::has_room;

/// Whether `bytes` more under `directory` leave free what the journal needs for its commits.
pub(super) fn disk_has_room(directory: &Path, bytes: u64) -> bool {
    fs::File::open(directory).is_ok_and(|it| has_room(&it, bytes.try_into().unwrap_or(usize::MAX)))
}

/// A reader finds all of `bytes` at `path`, or no file.
pub(super) fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let write = || {
        let mut file = open_private(&draft)?;
        if !has_room(&file, bytes.len()) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        file.set_len(0)?;
        file.write_all(bytes)?;
        fs::rename(&draft, path)
    };
    write().inspect_err(|_| _ = fs::remove_file(&draft))
}

/// The path without symbolic links, even if its last parts do not exist yet.
pub(super) fn real(path: &Path) -> PathBuf {
    let through =
        |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    path.ancestors().find_map(through).unwrap_or_else(|| path.into()).components().collect()
}
