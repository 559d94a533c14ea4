//! Reads the files that work has touched, and makes the patch.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentctl_journal::internal::{GitObjectId, Workspace};
use walkdir::WalkDir;

use super::Scan;
use super::baseline::Baseline;
use super::listing::{self, Blob};
use super::staging::{Conversions, Staging, Store};
use super::stat::OnDisk;
use super::touched::Survey;
use super::tracked::Original;
use crate::call::error::Result;
use crate::workspace::disk::disk_has_room;
use crate::workspace::git::Shadow;

/// The most file content that goes into one patch. Past it, the largest files are left out.
const MAX_CONTENT_BYTES: u64 = 48 << 20;

#[derive(Debug)]
pub(in crate::workspace) struct Changes {
    /// The files in the patch.
    changed: BTreeSet<OsString>,
    /// The paths with changes that the patch lacks, wholly or in part.
    left_out: BTreeSet<OsString>,
    /// Whether the checkout differs from its `HEAD`.
    is_dirty: bool,
    pub patch: Result<Vec<u8>>,
}

impl Baseline {
    /// How the files differ now. `head` is the commit that is checked out now. For a worktree,
    /// `base` is the commit from which the patch is to start.
    pub fn compare(
        &mut self,
        scan: &Scan<'_>,
        head: Option<&GitObjectId>,
        base: Option<&GitObjectId>,
    ) -> Result<Changes> {
        let checkout = self.checkout.clone();
        let shadow = scan.shadow(&checkout, head)?;
        if let Some(copies) = &self.copies {
            shadow.borrow_objects(copies)?;
        }
        if let Some(base) = base.filter(|&base| Some(base) != checkout.head.as_ref()) {
            self.move_to(&shadow, base)?;
        }
        let mut survey = Survey::of(self, scan, &shadow)?;
        leave_out_withheld(&mut survey, &shadow, scan.scratch)?;
        let (changed, patch) = self.make_patch(&mut survey, &shadow)?;

        let has_changes = !changed.is_empty() || !survey.left_out.is_empty();
        let is_as_staged = head == checkout.head.as_ref() && self.has_same_index();
        let is_dirty = match (is_as_staged, self.was_dirty, has_changes) {
            (true, false, _) => has_changes,
            (true, true, false) => true,
            // Git is not asked about nested repositories, so a change in one counts as uncommitted.
            _ => {
                survey.is_dirty
                    || survey.left_out.iter().any(|path| checkout.top.join(path).is_dir())
                    || !listing::start_status(&shadow.git)?.finish()?.success()?.is_empty()
            }
        };
        Ok(Changes { changed, left_out: survey.left_out, is_dirty, patch })
    }

    /// Returns the files in the patch, and the patch.
    fn make_patch(
        &self,
        survey: &mut Survey,
        shadow: &Shadow<'_>,
    ) -> Result<(BTreeSet<OsString>, Result<Vec<u8>>)> {
        if survey.touched.is_empty() {
            return Ok((BTreeSet::new(), Ok(Vec::new())));
        }
        let Survey { touched, left_out, is_dirty } = survey;
        let before = |path: &OsStr| touched.get(path).and_then(|it| it.before.as_ref());
        let all = Vec::from_iter(touched.keys().map(OsString::as_os_str));
        let (existing, deleted): (Vec<_>, Vec<_>) = all.iter().partition(|&&it| touched[it].exists);

        let staging = Staging::new(shadow, "patch");
        let conversions = staging.ask_conversions(&existing)?;
        staging.set(all.iter().filter_map(|&path| Some((path, Some(before(path)?)))))?;
        let start = staging.tree()?;
        let conversions = conversions()?;
        let refiltered = refiltered(&staging, &all, &existing, &conversions)?;
        let wanted = Vec::from_iter(existing.iter().copied().filter(|it| !refiltered.contains(it)));
        staging.set(deleted.iter().map(|&path| (path, None)))?;
        let mut after = staging.add(&wanted, &conversions, Store::Content)?;

        let blocked =
            Vec::from_iter(after.extract_if(.., |path, _| self.is_in_the_way_of(path, &deleted)));
        staging.set(blocked.iter().map(|(path, _)| (path.as_os_str(), before(path))))?;
        let (read, unread): (Vec<_>, Vec<_>) =
            existing.iter().partition(|&&it| after.contains_key(it));
        left_out.extend(unread.into_iter().map(OsString::from));
        left_out.extend(staging.lossy(&read, &conversions));

        *is_dirty |=
            after.iter().any(|(path, blob)| touched[path].staged.as_ref() != Some(&blob.id));

        let differs = |path: &&OsStr| after.get(*path) != before(path);
        // Git's conversion hides the change, as when a notebook's output has been cleared.
        let hidden = read.iter().filter(|&path| touched[*path].is_resized && !differs(path));
        left_out.extend(hidden.map(OsString::from));
        let changed = read.into_iter().filter(differs).chain(deleted);
        Ok((changed.map(OsString::from).collect(), staging.patch_from(&start)))
    }

    /// Whether something that the patch does not delete keeps it from creating `path`: a file where
    /// `path` needs a directory, or a directory where it needs a file. `deleted` is sorted.
    fn is_in_the_way_of(&self, path: &OsStr, deleted: &[&OsStr]) -> bool {
        let stays = |(path, original): (&OsString, &Original)| {
            original.on_disk != Some(OnDisk::Nothing) && deleted.binary_search(&&**path).is_err()
        };
        let mut above = Path::new(path).ancestors().skip(1).map(Path::as_os_str);
        // `0` is the character after `/`.
        let below =
            OsString::from_iter([path, "/".as_ref()])..OsString::from_iter([path, "0".as_ref()]);
        above.any(|it| self.files.get_key_value(it).is_some_and(stays))
            || self.files.range(below.clone()).any(stays)
            || self.ignored.range(below.clone()).next().is_some()
            || self.nested.range(below).next().is_some()
            || self.nested.contains_key(path)
    }

    /// Whether a filter could hide a change from a comparison with this baseline.
    pub fn may_hide_changes(&self) -> bool {
        self.is_late && !self.checkout.filters.is_empty()
    }

    /// Whether the disk has nothing under the top but the files that were noted. This asks Git
    /// nothing, so it also finds ignored files, sockets, and whatever a submodule holds.
    pub fn accounts_for_every_file(&self) -> bool {
        let top = &self.checkout.top;
        let is_noted = |entry: walkdir::DirEntry| {
            let path = entry.path().strip_prefix(top).unwrap_or(entry.path()).as_os_str();
            let is_as_copied = |copied: &OnDisk| *copied == OnDisk::at(entry.path());
            entry.file_type().is_dir()
                || path == ".git"
                || self.has_file(path)
                || self.included.get(path).is_some_and(is_as_copied)
        };
        WalkDir::new(top).into_iter().all(|entry| entry.is_ok_and(is_noted))
    }
}

impl Changes {
    pub fn are_none(&self) -> bool {
        self.changed.is_empty() && self.left_out.is_empty() && !self.is_dirty
    }

    pub fn record_in(&self, workspace: &mut Workspace) {
        let names = |paths: &BTreeSet<OsString>| {
            Vec::from_iter(paths.iter().map(|path| path.to_string_lossy().into_owned()))
        };
        workspace.set_changed_files(names(&self.changed));
        workspace.set_not_in_diff(names(&self.left_out));
        workspace.dirty = Some(self.is_dirty);
    }
}

/// Takes out of `touched` what is not to be stored: the withheld files, and the largest ones until
/// the rest fit. Those that turn out to be unchanged are not named.
fn leave_out_withheld(survey: &mut Survey, shadow: &Shadow<'_>, disk: &Path) -> Result<()> {
    let fits =
        |bytes: u64| bytes == 0 || (bytes <= MAX_CONTENT_BYTES && disk_has_room(disk, 2 * bytes));
    let total = |survey: &Survey| survey.touched.values().map(|it| it.size).sum::<u64>();
    if fits(total(survey)) && !survey.touched.values().any(|it| it.is_withheld) {
        return Ok(());
    }
    let rewritten = survey.touched.iter().filter(|(_, it)| it.exists && !it.is_resized);
    let before = BTreeMap::from_iter(
        rewritten.filter_map(|(path, it)| Some((&**path, it.before.as_ref()?))),
    );
    for path in unchanged(shadow, &before)? {
        survey.touched.remove(&path);
    }
    let withheld = survey.touched.extract_if(.., |_, it| it.is_withheld);
    survey.left_out.extend(withheld.map(|(path, _)| path));

    let mut bytes = total(survey);
    let mut largest_first =
        Vec::from_iter(survey.touched.iter().map(|(path, it)| (it.size, path.clone())));
    largest_first.sort_by_key(|&(size, _)| Reverse(size));
    for (size, path) in largest_first {
        if fits(bytes) {
            break;
        }
        bytes -= size;
        survey.touched.remove(&path);
        survey.left_out.insert(path);
    }
    Ok(())
}

/// Which of these files still are their blobs. A filter can hide a change, so none with one is.
fn unchanged(shadow: &Shadow<'_>, before: &BTreeMap<&OsStr, &Blob>) -> Result<Vec<OsString>> {
    let staging = Staging::new(shadow, "unchanged");
    let mut paths = Vec::from_iter(before.keys().copied());
    let conversions = staging.conversions(&paths)?;
    paths.retain(|&path| conversions.get(path).is_none_or(Option::is_none));
    staging.set(paths.iter().map(|&path| (path, Some(before[path]))))?;
    let mut now = staging.add(&paths, &conversions, Store::Nothing)?;
    now.retain(|path, blob| before[&**path] == blob);
    Ok(now.into_keys().collect())
}

/// The files to which the work has given another filter. `git apply` would use the old one for
/// their new content. `staging` must still have the files as they were.
fn refiltered<'p>(
    staging: &Staging<'_>,
    touched: &[&OsStr],
    existing: &[&'p OsStr],
    conversions: &Conversions,
) -> Result<BTreeSet<&'p OsStr>> {
    if !touched.iter().any(|path| path.as_bytes().ends_with(b".gitattributes")) {
        return Ok(BTreeSet::new());
    }
    let earlier = staging.staged_conversions(existing)?;
    let filter = |of: &Conversions, path: &OsStr| of.get(path).cloned().flatten();
    let differs = |path: &&OsStr| filter(&earlier, path) != filter(conversions, path);
    Ok(existing.iter().copied().filter(differs).collect())
}
