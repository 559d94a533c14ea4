//! A checkout's files as work found them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use agentctl_journal::internal::{Execution, GitObjectId};
use serde::{Deserialize, Serialize};

use super::Scan;
use super::boundary::{Boundary, Reach};
use super::inspector::{Inspector, look_at_all};
use super::listing::{self, Blob, Index, Untracked};
use super::nested::Nested;
use super::staging::{Staging, Store};
use super::stat::{self, OnDisk};
use crate::call::error::{Error, Result};
use crate::workspace::disk::{disk_has_room, write_whole};
use crate::workspace::git::{Checkout, Shadow};

/// Git has no blob for what was uncommitted, so a patch for such a file needs a copy. These bound
/// the copies of one execution.
const MAX_COPIED_FILES: usize = 500;
const MAX_COPIED_BYTES: u64 = 4 << 20;
/// What one more small file takes of a disk.
const BLOCK_BYTES: u64 = 4 << 10;
/// The file does not describe its own layout, so raise the number when a stored type changes. A
/// worktree whose baseline is not found is compared without one.
const FILE_NAME: &str = "baseline-1";

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::workspace) struct Baseline {
    pub checkout: Checkout,
    pub(super) boundary: Boundary,
    /// No file that is written later has an earlier stamp.
    pub(super) taken_at: i64,
    /// The checkout's index. `None` if `files` was not taken from it.
    pub(super) index: Option<OnDisk>,
    /// Something was uncommitted.
    pub(super) was_dirty: bool,
    pub(super) files: BTreeMap<OsString, Original>,
    pub(super) nested: BTreeMap<OsString, Nested>,
    /// What Git did not look into: ignored paths, and directories that it could not open.
    pub(super) ignored: BTreeSet<OsString>,
    /// The object directory that has the copies.
    pub(super) copies: Option<PathBuf>,
    /// It was taken after work had run, so a change that a filter hides from Git is not seen.
    pub(super) is_late: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Original {
    /// `None` if the file has to be read to find out whether it has changed.
    pub on_disk: Option<OnDisk>,
    pub content: Content,
    /// It had the skip-worktree bit.
    pub was_skipped: bool,
}

/// What a patch starts from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Content {
    Blob(Blob),
    /// Nothing: a hook made the file in a new worktree, and the patch is from the commit.
    Absent,
    /// It was uncommitted, and was not copied.
    Unknown,
}

impl Baseline {
    /// The user's own checkout. What is uncommitted is copied under `directory`, within the bounds.
    pub fn of_checkout(
        scan: &Scan<'_>,
        checkout: &Checkout,
        work: &Execution,
        directory: &Path,
    ) -> Result<Self> {
        let shadow = scan.shadow(checkout, checkout.head.as_ref())?;
        let boundary = Boundary::new(scan.call, checkout, work.recipe.as_deref());
        // Three lists and our own look at the files run beside it, so threads would only add work.
        let status =
            listing::start_status(&shadow.git.clone().setting("core.preloadIndex", "false"))?;
        let ignored = listing::start_untracked(&shadow, &boundary, &listing::IGNORED)?;
        let (mut baseline, index, untracked) = Self::list(&shadow, boundary, Content::Unknown)?;
        baseline.ignored.extend(listing::read_ignored(ignored)?);
        let status = status.finish()?.success()?;
        baseline.was_dirty = !status.is_empty() || !untracked.is_empty();

        let mut uncommitted = uncertain(&index, &status);
        uncommitted.retain(|path| baseline.forget_content(path));
        let readable =
            untracked.files.iter().filter(|it| baseline.boundary.reach(it) == Reach::Read);
        uncommitted.extend(readable.map(OsString::as_os_str));
        let chosen = baseline.choose_copies(uncommitted, &index, directory);
        if !chosen.is_empty() {
            let copies = directory.join("objects");
            let staging = Staging::new(&shadow, "copies").storing_in(&copies)?;
            let conversions = staging.conversions(&chosen)?;
            // Git keeps a file's CRLF if the index has them, so it must see the index's blob first.
            let tracked =
                conversions.keys().filter_map(|it| Some((&**it, Some(&index.get(it)?.blob))));
            staging.set(tracked)?;
            let store = if work.omit_result { Store::Nothing } else { Store::Content };
            for (path, blob) in staging.add(&chosen, &conversions, store)? {
                baseline.files.entry(path).and_modify(|it| it.content = Content::Blob(blob));
            }
            baseline.copies = Some(copies);
        }
        Ok(baseline)
    }

    /// A worktree that Git has just made. Its patch is from the commit, so nothing is copied.
    pub fn of_new_worktree(scan: &Scan<'_>, checkout: &Checkout) -> Result<Self> {
        let shadow = scan.shadow(checkout, None)?;
        Ok(Self::list(&shadow, Boundary::default(), Content::Absent)?.0)
    }

    /// A worktree in which work has run, and that has no baseline. Git has to say which files are
    /// as `base` has them.
    pub fn of_used_worktree(
        scan: &Scan<'_>,
        checkout: &Checkout,
        base: &GitObjectId,
    ) -> Result<Self> {
        let shadow = scan.shadow(checkout, checkout.head.as_ref())?;
        let status = listing::start_status(&shadow.git)?;
        let (mut baseline, index, _) = Self::list(&shadow, Boundary::default(), Content::Absent)?;
        let status = status.finish()?.success()?;
        let uncertain = uncertain(&index, &status);
        baseline.files.retain(|path, _| index.contains_key(path) && !uncertain.contains(&**path));
        baseline.nested.clear();
        baseline.is_late = true;
        baseline.index = None;
        baseline.move_to(&shadow, base)?;
        baseline.checkout.head = Some(base.clone());
        Ok(baseline)
    }

    /// Notes every tracked and untracked file, taking the index's word for the content.
    fn list(
        shadow: &Shadow<'_>,
        boundary: Boundary,
        of_untracked: Content,
    ) -> Result<(Self, Index, Untracked)> {
        let checkout = shadow.checkout;
        let taken_at = stat::last_tick();
        let index_on_disk = Some(OnDisk::at(&checkout.index()));
        let untracked = listing::start_untracked(shadow, &boundary, &[])?;
        let index = listing::index(&shadow.git)?;
        let tracked = Vec::from_iter(index.keys().map(OsString::as_os_str));
        let (found, untracked) =
            look_at_all(&checkout.top, &tracked, || Untracked::read(untracked, &boundary));
        let mut files = Vec::with_capacity(index.len());
        let mut nested = BTreeMap::new();
        for ((path, entry), on_disk) in index.iter().zip(found) {
            let mut blob = entry.blob.clone();
            if blob.is_submodule() {
                nested.insert(path.clone(), Nested::of(shadow, path, Some(blob.id))?);
                continue;
            }
            // With `core.fileMode` off, the index need not have the mode that the file has.
            if let Some(stat) = on_disk.stat().filter(|it| it.is_same_kind_as(blob.mode)) {
                blob.mode = stat.git_mode();
            }
            let content = Content::Blob(blob);
            let original =
                Original { on_disk: Some(on_disk), content, was_skipped: entry.is_skipped };
            files.push((path.clone(), original));
        }
        let untracked = untracked?;
        let mut inspector = Inspector::new(&checkout.top);
        for path in &untracked.files {
            let on_disk = Some(inspector.look(path));
            let original = Original { on_disk, content: of_untracked.clone(), was_skipped: false };
            files.push((path.clone(), original));
        }
        for path in &untracked.repositories {
            nested.insert(path.clone(), Nested::of(shadow, path, None)?);
        }
        let baseline = Self {
            checkout: checkout.clone(),
            boundary,
            taken_at,
            index: index_on_disk,
            was_dirty: false,
            files: files.into_iter().collect(),
            nested,
            ignored: untracked.unreadable.clone(),
            copies: None,
            is_late: false,
        };
        Ok((baseline, index, untracked))
    }

    /// Whether nothing has been staged, committed or checked out since.
    pub(super) fn has_same_index(&self) -> bool {
        self.index == Some(OnDisk::at(&self.checkout.index()))
    }

    /// Notes that a tracked file may not be as the index has it. Returns whether there is a file to copy.
    fn forget_content(&mut self, path: &OsStr) -> bool {
        let Some(original) = self.files.get_mut(path) else { return false };
        match original.on_disk {
            // It is outside the sparse cone, so it is what the index says.
            Some(OnDisk::Nothing) if original.was_skipped => {}
            Some(OnDisk::Nothing) => original.content = Content::Absent,
            _ => original.content = Content::Unknown,
        }
        matches!(original.on_disk, Some(OnDisk::File(_)))
    }

    /// The files that work is most likely to edit come first: tracked ones, and then the newest.
    fn choose_copies<'p>(
        &self,
        paths: HashSet<&'p OsStr>,
        index: &Index,
        disk: &Path,
    ) -> Vec<&'p OsStr> {
        let with_stat = |path: &'p OsStr| Some((path, self.files.get(path)?.on_disk?.stat()?));
        let mut candidates = Vec::from_iter(paths.into_iter().filter_map(with_stat));
        candidates
            .sort_by_key(|&(path, stat)| (!index.contains_key(path), Reverse(stat.modified), path));
        let mut chosen = Vec::new();
        let mut bytes = 0;
        for (path, stat) in candidates {
            if chosen.len() < MAX_COPIED_FILES && bytes + stat.size <= MAX_COPIED_BYTES {
                chosen.push(path);
                bytes += stat.size;
            }
        }
        if !disk_has_room(disk, bytes + BLOCK_BYTES * chosen.len() as u64) {
            chosen.clear();
        }
        chosen
    }

    /// Makes a worktree's patch start from another commit than the one that was checked out.
    pub(super) fn move_to(&mut self, shadow: &Shadow<'_>, base: &GitObjectId) -> Result<()> {
        let mut files = std::mem::take(&mut self.files);
        self.files.extend(files.extract_if(.., |_, it| it.content == Content::Absent));
        let mut nested = std::mem::take(&mut self.nested);
        for (path, blob) in listing::tree(&shadow.git, base)? {
            if blob.is_submodule() {
                let files = nested.remove(&path).and_then(|it| it.files);
                self.nested.insert(path, Nested { commit: Some(blob.id), files });
                continue;
            }
            let content = Content::Blob(blob);
            let original = match files.remove(&path) {
                Some(original) if original.content == content => original,
                _ => Original { on_disk: None, content, was_skipped: false },
            };
            self.files.insert(path, original);
        }
        Ok(())
    }

    /// Writes it under `directory`, whole or not at all. Work may begin once this has returned.
    pub fn save(&self, directory: &Path) -> Result<()> {
        let write = || -> io::Result<()> {
            let bytes = postcard::to_extend(self, Vec::new()).map_err(io::Error::other)?;
            write_whole(&directory.join(FILE_NAME), &bytes)
        };
        write().map_err(|error| Error::system("note the checkout's files", error))?;
        let stamps = self.files.values().filter_map(|it| Some(it.on_disk?.stat()?.changed));
        if let Some(newest) = stamps.max() {
            stat::outwait(newest);
        }
        Ok(())
    }

    pub fn load(directory: &Path) -> Option<Self> {
        postcard::from_bytes(&fs::read(directory.join(FILE_NAME)).ok()?).ok()
    }
}

/// The tracked files that may not be as the index has them.
fn uncertain<'a>(index: &'a Index, status: &'a [u8]) -> HashSet<&'a OsStr> {
    let unchecked = index.iter().filter(|(_, entry)| entry.is_unchecked);
    unchecked.map(|(path, _)| path.as_os_str()).chain(listing::unstaged(status)).collect()
}
