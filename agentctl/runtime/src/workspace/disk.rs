//! Resolves paths, moves directories, and writes beside the journal without taking the room that its commits need.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use agentctl_journal::internal::open_private;
use serde::Serialize;
use walkdir::WalkDir;

use crate::logs::has_room;

/// A path from the top of a checkout. Unlike a `PathBuf`, it can be stored even if it is not UTF-8.
pub(super) type RelativePath = OsString;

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

/// Unlike [`Path::exists`], it also finds a link that leads nowhere.
pub(super) fn is_present(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// For a note that says how to undo what comes next, so it must outlast a loss of power.
pub(super) fn write_durably(path: &Path, note: &impl Serialize) -> io::Result<()> {
    write_bytes_durably(path, &postcard::to_extend(note, Vec::new()).map_err(io::Error::other)?)
}

pub(super) fn write_bytes_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        file.sync_data()?;
        fs::rename(&draft, path)
    };
    write().inspect_err(|_| _ = fs::remove_file(&draft))
}

/// Deletes a directory, even if some in it are read-only, as those of Go's module cache are.
pub(super) fn remove_tree(path: &Path) {
    if fs::remove_dir_all(path).is_err_and(|it| it.kind() == io::ErrorKind::PermissionDenied) {
        for entry in WalkDir::new(path).into_iter().flatten().filter(|it| it.file_type().is_dir()) {
            let _ = fs::set_permissions(entry.path(), Permissions::from_mode(0o700));
        }
        let _ = fs::remove_dir_all(path);
    }
}

/// Copies a regular file, by reflink where that is possible, or a link. Anything else is skipped.
pub(super) fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.symlink_metadata()?;
    if metadata.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if metadata.is_file() {
        fs::copy(from, to)?;
    }
    Ok(())
}

/// Copies a directory with the times of its files, by which build tools and Git tell what has
/// changed. `is_wanted` is asked about each path from the top.
pub(super) fn copy_tree(
    from: &Path,
    to: &Path,
    is_wanted: impl Fn(&Path) -> bool,
) -> io::Result<()> {
    let relative = |path: &Path| path.strip_prefix(from).unwrap_or(path).to_owned();
    for entry in WalkDir::new(from).into_iter().filter_entry(|it| is_wanted(&relative(it.path()))) {
        let entry = entry?;
        let copy = to.join(relative(entry.path()));
        if entry.file_type().is_dir() {
            fs::create_dir(&copy)?;
        } else {
            copy_file(entry.path(), &copy)?;
        }
        if entry.file_type().is_file() {
            File::open(copy)?.set_modified(entry.metadata()?.modified()?)?;
        }
    }
    Ok(())
}

/// Moves a directory if it is there, even to another file system. Each of the two names only ever
/// has all of it or none, so the move can be repeated after a kill.
pub(super) fn move_tree(from: &Path, to: &Path) -> io::Result<()> {
    let on_the_way = |path: &Path| path.with_added_extension("moving");
    if from.exists() && !to.exists() {
        match fs::rename(from, to) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                remove_tree(&on_the_way(to));
                copy_tree(from, &on_the_way(to), |_| true)?;
                fs::rename(on_the_way(to), to)?;
            }
            renamed => return renamed,
        }
    }
    remove_tree(&on_the_way(from));
    if from.exists() {
        fs::rename(from, on_the_way(from))?;
        remove_tree(&on_the_way(from));
    }
    Ok(())
}
