//! Puts the merged files into the checkout, all or none of them.
//!
//! No file system replaces several files at once. So the new ones are first written to a directory
//! in the checkout, and then renamed into place while the old ones are renamed into that directory.
//! A note in the checkout's Git directory, where a sandboxed agent cannot forge one, lists them:
//!
//! | The note's name | Whoever finds it |
//! |---|---|
//! | `agentctl-applying` | Puts the old files back. |
//! | `agentctl-applied` | Finishes: makes the commit, if one was asked for, and records the decision. |
//!
//! So renaming the note is the one step at which the changes count as applied.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use agentctl_guard::internal::record_disposition;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Disposition;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::commit::PreparedCommit;
use super::merge::{Edit, Merger, Tree};
use super::present::{Present, parents};
use super::target::busy;
use crate::call::Call;
use crate::call::error::{Busy, Error, Result};
use crate::documents::Warning;
use crate::workspace::changes::{Inspector, OnDisk};
use crate::workspace::disk::{RelativePath, is_present, remove_tree, write_durably};
use crate::workspace::git::{Checkout, git_dir_of};

const APPLYING: &str = "agentctl-applying";
const APPLIED: &str = "agentctl-applied";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Swap {
    turn: ExecutionId,
    /// Deletions come first, since they may make room for the others.
    steps: Vec<Step>,
    commit: Option<PreparedCommit>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Step {
    path: RelativePath,
    old: OnDisk,
    new: OnDisk,
}

impl Swap {
    /// Writes the new files and the note. If this fails, [`recover`] clears up.
    pub fn prepare(
        turn: ExecutionId,
        merger: &Merger<'_>,
        present: &Present<'_>,
        merged: &Tree,
        edits: &[Edit],
        commit: Option<PreparedCommit>,
    ) -> Result<Self> {
        let checkout = merger.shadow.checkout;
        let mut swap = Self { turn, steps: Vec::new(), commit };
        let directory = swap.directory(checkout);
        let begin = || {
            if is_present(&directory) {
                return Err(io::Error::other(format!("{} is in the way", directory.display())));
            }
            write_durably(&checkout.git_dir.join(APPLYING), &swap)?;
            fs::create_dir(&directory)?;
            fs::write(directory.join(".gitignore"), "*\n")?;
            fs::create_dir(directory.join("old"))?;
            fs::create_dir(directory.join("new"))
        };
        begin().map_err(failed)?;
        merger.write_out(merged, edits, &directory.join("new"))?;

        for edit in edits {
            let seen = present.seen.get(&edit.path);
            let file = directory.join("new").join(&edit.path);
            let mut new = OnDisk::Nothing;
            if edit.after.is_some() {
                keep_permissions(edit, &checkout.top.join(&edit.path), &file).map_err(failed)?;
                // It is about to be the only copy of the user's own edits.
                if seen.is_some_and(|it| it.is_unstaged) && !file.is_symlink() {
                    File::open(&file).and_then(|it| it.sync_data()).map_err(failed)?;
                }
                new = OnDisk::at(&file);
                if new.stat().is_none() {
                    return Err(failed(format!("Git did not write {}", file.display())));
                }
            }
            let old = seen.map_or(OnDisk::Nothing, |it| it.on_disk);
            swap.steps.push(Step { path: edit.path.clone(), old, new });
        }
        swap.steps.sort_by_key(|step| step.new != OnDisk::Nothing);
        write_durably(&checkout.git_dir.join(APPLYING), &swap).map_err(failed)?;
        sync(&checkout.git_dir).map_err(failed)?;
        Ok(swap)
    }

    /// Replaces the files, unless one has changed since it was merged. If this fails, [`recover`]
    /// puts back those that were replaced.
    pub fn carry_out(&self, checkout: &Checkout) -> Result<()> {
        let top = &checkout.top;
        let is_as_merged = |step: &Step| Inspector::new(top).look(&step.path) == step.old;
        if !self.steps.iter().all(is_as_merged) {
            return Err(busy(checkout, Busy::Changed));
        }
        for (number, step) in self.steps.iter().enumerate() {
            let path = top.join(&step.path);
            let failed = |error| Error::system(&format!("replace {}", path.display()), error);
            if step.old != OnDisk::Nothing {
                let old = self.old_file(checkout, number);
                fs::rename(&path, &old).map_err(failed)?;
                // Only now is it certain that nobody has saved the file in the last moment.
                if !OnDisk::at(&old).is_same_file_as(step.old) {
                    return Err(busy(checkout, Busy::Changed));
                }
            }
            if step.new != OnDisk::Nothing {
                put(&self.new_file(checkout, step), top, step.path.as_ref()).map_err(failed)?;
            }
        }
        fs::rename(checkout.git_dir.join(APPLYING), checkout.git_dir.join(APPLIED)).map_err(failed)
    }

    /// Does what remains once the files are in place. The changes stay applied whatever fails here.
    pub fn finish(&self, call: &Call, checkout: &Checkout) -> Finished {
        // If the note's old name came back after a loss of power, the old files would be needed.
        let _ = sync(&checkout.git_dir);
        let uncommitted = self.commit.as_ref().and_then(|it| it.publish(call, checkout).err());
        let uncommitted = uncommitted.map(|error| {
            Warning::new("not_committed", format!("it is applied, but not committed: {error}"))
        });
        let recorded = record_disposition(call.journal(), self.turn, Disposition::Applied);
        for step in self.steps.iter().filter(|step| step.new == OnDisk::Nothing) {
            remove_empty_parents(&checkout.top, step.path.as_ref());
        }
        remove_tree(&self.directory(checkout));
        let _ = fs::remove_file(checkout.git_dir.join(APPLIED));
        Finished { uncommitted, recorded: recorded.map(drop).map_err(Error::from) }
    }

    /// It is safe to repeat. A file that the user has edited since the swap stays as it is.
    fn undo(&self, checkout: &Checkout) -> io::Result<()> {
        let top = &checkout.top;
        for (number, step) in self.steps.iter().enumerate().rev() {
            let path = Path::new(&step.path);
            let old = self.old_file(checkout, number);
            let can_go = step.old == OnDisk::Nothing || is_present(&old);
            if can_go && Inspector::new(top).look(&step.path).is_same_file_as(step.new) {
                fs::remove_file(top.join(path))?;
            }
            if is_present(&old) {
                put(&old, top, path).or_else(|error| match error.kind() {
                    io::ErrorKind::AlreadyExists => {
                        put(&old, top, &path.with_added_extension("before-apply"))
                    }
                    _ => Err(error),
                })?;
            }
            remove_empty_parents(top, path);
        }
        remove_tree(&self.directory(checkout));
        fs::remove_file(checkout.git_dir.join(APPLYING))
    }

    fn directory(&self, checkout: &Checkout) -> PathBuf {
        checkout.top.join(format!(".agentctl-{}", self.turn))
    }

    fn old_file(&self, checkout: &Checkout, number: usize) -> PathBuf {
        self.directory(checkout).join("old").join(number.to_string())
    }

    fn new_file(&self, checkout: &Checkout, step: &Step) -> PathBuf {
        self.directory(checkout).join("new").join(&step.path)
    }
}

/// What has become of the steps after the files.
pub(super) struct Finished {
    pub uncommitted: Option<Warning>,
    pub recorded: Result<()>,
}

/// Whether an `apply` to the checkout at `top` is replacing files, or was killed while it did.
pub(super) fn is_under_way(top: &Path) -> bool {
    let note = git_dir_of(top).join(APPLYING);
    note.exists()
        || note.with_added_extension("new").exists()
        || note.with_file_name(APPLIED).exists()
}

/// Undoes or finishes an `apply` that has failed or was killed, and returns whether there was one.
/// The caller must have locked the checkout.
pub(super) fn recover(call: &Call, checkout: &Checkout) -> Result<bool> {
    let failed = |error| Error::system("undo an interrupted apply", error);
    let read = |name| match fs::read(checkout.git_dir.join(name)) {
        Ok(note) => postcard::from_bytes::<Swap>(&note).map(Some).map_err(io::Error::other),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    };
    let _ = fs::remove_file(checkout.git_dir.join(APPLYING).with_added_extension("new"));
    if let Some(swap) = read(APPLYING).map_err(failed)? {
        swap.undo(checkout).map_err(failed)?;
    } else if let Some(swap) = read(APPLIED).map_err(failed)? {
        swap.finish(call, checkout);
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Git knows only whether a file is executable, and would make a private one readable by all.
fn keep_permissions(edit: &Edit, old: &Path, new: &Path) -> io::Result<()> {
    let (Ok(old), Ok(written)) = (old.symlink_metadata(), new.symlink_metadata()) else {
        return Ok(());
    };
    if !old.is_file() || !written.is_file() {
        return Ok(());
    }
    let mut mode = old.permissions().mode() & 0o777;
    if edit.before.as_ref().map(|it| it.mode) != edit.after.as_ref().map(|it| it.mode) {
        let is_executable = written.permissions().mode() & 0o100 != 0;
        // Whoever may read it may run it.
        mode = if is_executable { mode | ((mode & 0o444) >> 2) } else { mode & !0o111 };
    }
    fs::set_permissions(new, fs::Permissions::from_mode(mode))
}

/// Renames `file` to `path` under `top`. It replaces nothing but empty directories, and follows no link.
fn put(file: &Path, top: &Path, path: &Path) -> io::Result<()> {
    for above in Vec::from_iter(parents(path)).into_iter().rev().map(|it| top.join(it)) {
        if !above.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            fs::create_dir(above)?;
        }
    }
    let path = top.join(path);
    if is_present(&path) {
        for entry in WalkDir::new(&path).follow_root_links(false).contents_first(true) {
            fs::remove_dir(entry?.path()).map_err(|_| io::ErrorKind::AlreadyExists)?;
        }
    }
    fs::rename(file, path)
}

fn remove_empty_parents(top: &Path, path: &Path) {
    let inspector = Inspector::new(top);
    for above in parents(path).filter(|it| inspector.is_directory(it)) {
        if fs::remove_dir(top.join(above)).is_err() {
            return;
        }
    }
}

fn sync(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::system("write the merged files", cause)
}
