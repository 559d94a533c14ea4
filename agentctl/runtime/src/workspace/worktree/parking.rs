//! Lends a worktree's path to a copy of it, in which a check may do what it likes.
//!
//! The copy has to be at the same path. Installed packages and build caches name that path, so a
//! check that ran anywhere else could test the worktree's own files and pass for the wrong reason.
//!
//! | In `ID.parked/` | What it is |
//! |---|---|
//! | `copy/` | The copy, while it is being made and again once it has been used. |
//! | `git/` | The copy's own `HEAD` and index, if the merge has brought anything in. |
//! | `loan` | What to undo. It is written before the worktree moves. |
//! | `files/` | The worktree itself. |

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use agentctl_journal::internal::create_private_dir;
use serde::{Deserialize, Serialize};

use super::claim::Claim;
use super::site::Site;
use crate::workspace::disk::{RelativePath, is_present, remove_tree, write_durably};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(in crate::workspace) struct Loan {
    /// Ignored directories, such as `node_modules`. They are too large to copy, so they are moved
    /// into the copy and back.
    pub directories: Vec<RelativePath>,
    /// The files in which the copy differs.
    pub differing: Vec<RelativePath>,
}

/// Returns the path at which to make the copy. From now on, the worktree does not count as whole.
pub(in crate::workspace) fn begin_copy(claim: &Claim<'_>) -> io::Result<PathBuf> {
    create_private_dir(&claim.site.parked())?;
    Ok(claim.site.parked().join("copy"))
}

/// Puts the copy in the worktree's place, until [`unpark`].
pub(in crate::workspace) fn park(claim: &Claim<'_>, loan: &Loan) -> io::Result<()> {
    let path = claim.site.path();
    let parked = claim.site.parked();
    write_durably(&parked.join("loan"), loan)?;
    fs::rename(path, parked.join("files"))?;
    fs::rename(parked.join("copy"), path)?;
    for directory in &loan.directories {
        fs::rename(parked.join("files").join(directory), path.join(directory))?;
    }
    Ok(())
}

/// Undoes however much of the above has been done. It is safe to repeat.
pub(in crate::workspace) fn unpark(site: Site<'_>) -> io::Result<()> {
    let parked = site.parked();
    let files = parked.join("files");
    if files.exists() {
        let loan: Loan =
            postcard::from_bytes(&fs::read(parked.join("loan"))?).map_err(io::Error::other)?;
        for directory in &loan.directories {
            let lent = site.path().join(directory);
            if is_present(&lent) && !is_present(&files.join(directory)) {
                fs::rename(lent, files.join(directory))?;
            }
        }
        // What the check has built is newer than these files, so a build tool would take it for theirs.
        for file in loan.differing.iter().map(|path| files.join(path)) {
            if file.symlink_metadata().is_ok_and(|it| it.is_file()) {
                let _ = File::open(file).and_then(|it| it.set_modified(SystemTime::now()));
            }
        }
        if is_present(site.path()) {
            fs::rename(site.path(), parked.join("copy"))?;
        }
        fs::rename(files, site.path())?;
    }
    if parked.exists() {
        remove_tree(&site.removed());
        fs::rename(parked, site.removed())?;
        remove_tree(&site.removed());
    }
    Ok(())
}
