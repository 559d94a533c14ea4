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
use super::index::Index;
use super::inspector::{Inspector, look_at_all};
use super::listing::{self, Untracked};
use super::nested::Nested;
use super::staging::{Staging, Store};
use super::stat::{self, OnDisk};
use super::tracked::{Content, Original, Tracked};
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
const FILE_NAME: &str = "baseline-2";

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::workspace) struct Baseline {
    pub checkout: Checkout,
    pub(super) boundary: Boundary,
    /// No file that is written later has an earlier stamp.
    pub(super) taken_at: i64,
    /// The file that holds the checkout's index. `None` if `tracked` was not taken from it.
    pub(super) index_file: Option<OnDisk>,
    /// Something was uncommitted.
    pub(super) was_dirty: bool,
    pub(super) tracked: Tracked,
    /// The files that were not as the index had them, and those that are being compared. For a path
    /// that is in both, this overrides `tracked`.
    pub(super) files: BTreeMap<OsString, Original>,
    pub(super) nested: BTreeMap<OsString, Nested>,
    /// What Git did not look into: ignored paths, and directories that it could not open.
    pub(super) ignored: BTreeSet<OsString>,
    /// The ignored files that `.worktreeinclude` has had copied into a worktree.
    pub(super) included: BTreeMap<OsString, OnDisk>,
    /// The object directory that has the copies.
    pub(super) copies: Option<PathBuf>,
    /// It was taken after work had run, so a change that a filter hides from Git is not seen.
    pub(super) is_late: bool,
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
        let (mut baseline, untracked) = Self::list(&shadow, boundary, Content::Unknown)?;
        baseline.ignored.extend(listing::read_ignored(ignored)?);
        let status = status.finish()?.success()?;
        baseline.was_dirty = !status.is_empty() || !untracked.is_empty();

        let tracked = std::mem::take(&mut baseline.tracked);
        let index = &tracked.index;
        let mut uncommitted = uncertain(index, &status);
        uncommitted.retain(|path| baseline.forget_content(&tracked, path));
        let readable =
            untracked.files.iter().filter(|it| baseline.boundary.reach(it) == Reach::Read);
        uncommitted.extend(readable.map(OsString::as_os_str));
        let chosen = baseline.choose_copies(uncommitted, index, directory);
        if !chosen.is_empty() {
            let copies = directory.join("objects");
            let staging = Staging::new(&shadow, "copies").storing_in(&copies)?;
            let conversions = staging.conversions(&chosen)?;
            // Git keeps a file's CRLF if the index has them, so it must see the index's blob first.
            let staged = |path: &OsString| Some((path.clone(), index.get(path)?.blob()?));
            let staged = Vec::from_iter(conversions.keys().filter_map(staged));
            staging.set(staged.iter().map(|(path, blob)| (path.as_os_str(), Some(blob))))?;
            let store = if work.omit_result { Store::Nothing } else { Store::Content };
            for (path, blob) in staging.add(&chosen, &conversions, store)? {
                baseline.files.entry(path).and_modify(|it| it.content = Content::Blob(blob));
            }
            baseline.copies = Some(copies);
        }
        baseline.tracked = tracked;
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
        let (mut baseline, _) = Self::list(&shadow, Boundary::default(), Content::Absent)?;
        let status = status.finish()?.success()?;
        let tracked = std::mem::take(&mut baseline.tracked);
        let uncertain = uncertain(&tracked.index, &status);
        let unchanged = tracked.files().filter(|(entry, _)| !uncertain.contains(entry.path));
        baseline.files = unchanged
            .map(|(entry, on_disk)| (entry.path.into(), Original::of(entry, on_disk)))
            .collect();
        baseline.nested.clear();
        baseline.is_late = true;
        baseline.move_to(&shadow, base)?;
        baseline.checkout.head = Some(base.clone());
        Ok(baseline)
    }

    /// Notes every tracked and untracked file, taking the index's word for the content.
    fn list(
        shadow: &Shadow<'_>,
        boundary: Boundary,
        of_untracked: Content,
    ) -> Result<(Self, Untracked)> {
        let checkout = shadow.checkout;
        let taken_at = stat::last_tick();
        let index_file = Some(OnDisk::at(&checkout.index()));
        let untracked = listing::start_untracked(shadow, &boundary, &[])?;
        let index = Index::of(&shadow.git)?;
        let paths = Vec::from_iter(index.entries().map(|entry| entry.path));
        let (on_disk, untracked) =
            look_at_all(&checkout.top, &paths, || Untracked::read(untracked, &boundary));
        let mut nested = BTreeMap::new();
        for entry in index.entries().filter(|entry| entry.is_submodule()) {
            let commit = entry.blob().map(|blob| blob.id);
            nested.insert(entry.path.into(), Nested::of(shadow, entry.path, commit)?);
        }
        let mut files = Vec::new();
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
            index_file,
            was_dirty: false,
            tracked: Tracked { index, on_disk },
            files: files.into_iter().collect(),
            nested,
            ignored: untracked.unreadable.clone(),
            included: BTreeMap::new(),
            copies: None,
            is_late: false,
        };
        Ok((baseline, untracked))
    }

    /// Notes the ignored files that have been copied into a new worktree. They stay out of its patch
    /// even if the work changes the rules that ignore them, because they often hold secrets.
    pub fn note_included(&mut self, paths: Vec<PathBuf>) {
        for path in paths {
            self.included.insert(path.clone().into(), OnDisk::at(&self.checkout.top.join(&path)));
            self.ignored.insert(path.into());
        }
    }

    /// Whether nothing has been staged, committed or checked out since.
    pub(super) fn has_same_index(&self) -> bool {
        self.index_file == Some(OnDisk::at(&self.checkout.index()))
    }

    /// Notes that a tracked file may not be as the index has it. Returns whether there is a file to copy.
    fn forget_content(&mut self, tracked: &Tracked, path: &OsStr) -> bool {
        let Some((entry, on_disk)) = tracked.file(path) else { return false };
        let content = match on_disk {
            // It is outside the sparse cone, so it is what the index says.
            OnDisk::Nothing if entry.is_skipped() => return false,
            OnDisk::Nothing => Content::Absent,
            OnDisk::File(_) | OnDisk::Opaque => Content::Unknown,
        };
        self.files.insert(path.into(), Original { content, ..Original::of(entry, on_disk) });
        on_disk.stat().is_some()
    }

    /// Whether a file at `path` was noted, tracked or not.
    pub(super) fn has_file(&self, path: &OsStr) -> bool {
        self.files.contains_key(path)
            || self.tracked.index.get(path).is_some_and(|it| !it.is_submodule())
    }

    /// Puts into `files` each tracked file for which `is_wanted`, given what was on disk, says so.
    /// It is asked in the order of [`Tracked::files`].
    pub(super) fn single_out(&mut self, mut is_wanted: impl FnMut(OnDisk) -> bool) {
        for (entry, on_disk) in self.tracked.files().filter(|&(_, on_disk)| is_wanted(on_disk)) {
            self.files.entry(entry.path.into()).or_insert_with(|| Original::of(entry, on_disk));
        }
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
        candidates.sort_by_key(|&(path, stat)| (!index.has(path), Reverse(stat.modified), path));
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
        self.single_out(|_| true);
        self.tracked = Tracked::default();
        self.index_file = None;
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
        let noted = self
            .files
            .values()
            .filter_map(|it| it.on_disk)
            .chain(self.tracked.on_disk.iter().copied())
            .chain(self.included.values().copied());
        let stamps = noted.filter_map(|it| Some(it.stat()?.changed));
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
pub(super) fn uncertain<'a>(index: &'a Index, status: &'a [u8]) -> HashSet<&'a OsStr> {
    let unchecked = index.entries().filter(|entry| entry.is_unchecked());
    unchecked.map(|entry| entry.path).chain(listing::unstaged(status)).collect()
}
