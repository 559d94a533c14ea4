//! Finds the paths that work has touched, from lists and file stamps alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;

use agentctl_journal::internal::GitObjectId;

use super::Scan;
use super::baseline::Baseline;
use super::boundary::Reach;
use super::index::Index;
use super::inspector::{Inspector, look_at_all};
use super::listing::{self, Blob, Untracked};
use super::nested::Nested;
use super::stat::OnDisk;
use super::tracked::{Content, Original};
use crate::call::error::Result;
use crate::workspace::git::Shadow;

/// A file that has to be read, or that is gone.
#[derive(Debug)]
pub(super) struct Touched {
    pub before: Option<Blob>,
    /// The blob that the checkout's index has for it now.
    pub staged: Option<GitObjectId>,
    pub exists: bool,
    /// The larger of its sizes, before and now.
    pub size: u64,
    /// Its size is not what it was, so it has changed even if its blob has not.
    pub is_resized: bool,
    /// If it differs, it is named and stays out of the patch.
    pub is_withheld: bool,
}

#[derive(Debug, Default)]
pub(super) struct Survey {
    pub touched: BTreeMap<OsString, Touched>,
    /// The paths that have changed, or may have, in a way that no patch can hold.
    pub left_out: BTreeSet<OsString>,
    /// Something has been seen to be uncommitted. If not, something still may be.
    pub is_dirty: bool,
}

enum Verdict {
    Unchanged,
    Touched(Touched),
    LeftOut,
}

/// What Git lists now.
struct Lists<'a> {
    index: &'a Index,
    untracked: Untracked,
}

impl Survey {
    pub fn of(baseline: &mut Baseline, scan: &Scan<'_>, shadow: &Shadow<'_>) -> Result<Self> {
        // Git lists while this process looks at the files that it already knows.
        let untracked = listing::start_untracked(shadow, &baseline.boundary, &[])?;
        let has_same_index = baseline.has_same_index();
        let new_index = if has_same_index { None } else { Some(Index::start(&shadow.git)?) };
        let top = &shadow.checkout.top;
        let paths = Vec::from_iter(baseline.tracked.files().map(|(entry, _)| entry.path));
        let (now, new_index) = look_at_all(top, &paths, || new_index.map(Index::read).transpose());
        let new_index = new_index?;
        let mut now = now.into_iter();
        // What a missing file stands for is up to the index, so it may change with that.
        baseline.single_out(|before| {
            now.next() != Some(before) || (before == OnDisk::Nothing && !has_same_index)
        });

        let baseline = &*baseline;
        let paths = Vec::from_iter(baseline.files.keys().map(OsString::as_os_str));
        let (known, untracked) =
            look_at_all(top, &paths, || Untracked::read(untracked, &baseline.boundary));
        let index = new_index.as_ref().unwrap_or(&baseline.tracked.index);
        let lists = Lists { index, untracked: untracked? };

        let mut survey = Self { is_dirty: !lists.untracked.is_empty(), ..Self::default() };
        for ((path, original), now) in baseline.files.iter().zip(known) {
            survey.note(path, judge_known(baseline, &lists, path, original, now));
        }
        let mut inspector = Inspector::new(top);
        let staged = new_index.iter().flat_map(Index::entries).filter(|it| !it.is_submodule());
        let untracked = lists.untracked.files.iter().map(OsString::as_os_str);
        for path in staged.map(|entry| entry.path).chain(untracked) {
            if !baseline.has_file(path) {
                survey.note(path, judge_new(baseline, &lists, path, inspector.look(path)));
            }
        }
        survey.note_nested(baseline, &lists, scan, shadow)?;
        survey.left_out.extend(lists.untracked.unreadable.difference(&baseline.ignored).cloned());
        if baseline.checkout.ignores_case() {
            survey.leave_out_case_renames(baseline);
        }
        Ok(survey)
    }

    /// Where `notes` and `Notes` are one file, Git sees only half of a rename from the one to the
    /// other. The patch would delete the file, or create one that is there already.
    fn leave_out_case_renames(&mut self, baseline: &Baseline) {
        let parents =
            BTreeSet::from_iter(self.touched.keys().flat_map(|it| Path::new(it).parent()));
        let on_disk = parents.into_iter().flat_map(|parent| {
            let entries = baseline.checkout.top.join(parent).read_dir().into_iter().flatten();
            entries.flatten().map(|entry| parent.join(entry.file_name()).into_os_string())
        });
        let folded = |path: &OsString| path.to_string_lossy().to_lowercase();
        let mut spellings =
            BTreeMap::from_iter(self.touched.keys().map(|path| (folded(path), BTreeSet::new())));
        let tracked = baseline.tracked.files().map(|(entry, _)| entry.path.into());
        for path in on_disk.chain(tracked).chain(baseline.files.keys().cloned()) {
            spellings.entry(folded(&path)).and_modify(|same| _ = same.insert(path));
        }
        for path in spellings.into_values().filter(|same| same.len() > 1).flatten() {
            self.touched.remove(&path);
            self.left_out.insert(path);
        }
    }

    fn note(&mut self, path: &OsStr, verdict: Verdict) {
        match verdict {
            Verdict::Unchanged => {}
            Verdict::Touched(touched) => _ = self.touched.insert(path.into(), touched),
            Verdict::LeftOut => _ = self.left_out.insert(path.into()),
        }
    }

    fn note_nested(
        &mut self,
        baseline: &Baseline,
        lists: &Lists<'_>,
        scan: &Scan<'_>,
        shadow: &Shadow<'_>,
    ) -> Result<()> {
        let submodules = lists.index.entries().filter(|entry| entry.is_submodule());
        let others = lists.untracked.repositories.iter().chain(baseline.nested.keys());
        let paths = submodules.map(|entry| entry.path).chain(others.map(OsString::as_os_str));
        for path in BTreeSet::from_iter(paths) {
            let Some(before) = baseline.nested.get(path) else {
                self.left_out.insert(path.into());
                continue;
            };
            let now = Nested::of(shadow, path, lists.staged(path))?;
            if now != *before && !now.was_only_checked_out(before, scan, &baseline.checkout, path) {
                self.left_out.insert(path.into());
            }
        }
        Ok(())
    }
}

fn judge_known(
    baseline: &Baseline,
    lists: &Lists<'_>,
    path: &OsStr,
    original: &Original,
    now: OnDisk,
) -> Verdict {
    let was_outside_cone = original.was_skipped && original.on_disk == Some(OnDisk::Nothing);
    if now == OnDisk::Nothing {
        let skipped = lists.index.get(path).filter(|entry| entry.is_skipped());
        let had_the_bit_and_a_file = original.was_skipped && !was_outside_cone;
        match (skipped, &original.content) {
            (Some(_), _) if had_the_bit_and_a_file => {}
            // A file outside the sparse cone is not deleted. It is what the index says.
            (Some(_), Content::Blob(blob)) if lists.staged(path).as_ref() == Some(&blob.id) => {
                return Verdict::Unchanged;
            }
            (Some(_), _) => return Verdict::LeftOut,
            (None, _) if was_outside_cone => return Verdict::LeftOut,
            (None, Content::Absent) => return Verdict::Unchanged,
            (None, _) => {}
        }
    }
    if original.on_disk == Some(now) {
        return Verdict::Unchanged;
    }
    let before = match &original.content {
        Content::Blob(blob) if now != OnDisk::Opaque => blob.clone(),
        Content::Absent if lists.has(path) => return judge_new(baseline, lists, path, now),
        _ => return Verdict::LeftOut,
    };
    let exists = now != OnDisk::Nothing;
    Verdict::Touched(Touched {
        before: Some(before),
        staged: lists.staged(path),
        exists,
        size: now.size().max(original.on_disk.map_or(0, OnDisk::size)),
        is_resized: original.on_disk.and_then(OnDisk::stat).is_some_and(|it| it.size != now.size()),
        // A patch for a file that was not checked out would not apply, and one for a file that is
        // now ignored would store what the user wants kept out of Git.
        is_withheld: was_outside_cone || (exists && !lists.has(path)),
    })
}

/// A path that Git lists, and of which the baseline has no content.
fn judge_new(baseline: &Baseline, lists: &Lists<'_>, path: &OsStr, now: OnDisk) -> Verdict {
    let stat = match now {
        OnDisk::File(stat) => stat,
        OnDisk::Nothing if !lists.index.get(path).is_some_and(|it| it.is_skipped()) => {
            return Verdict::Unchanged;
        }
        OnDisk::Nothing | OnDisk::Opaque => return Verdict::LeftOut,
    };
    let mut itself_and_above = Path::new(path).ancestors().map(Path::as_os_str);
    if itself_and_above.clone().skip(1).any(|it| baseline.nested.contains_key(it)) {
        // The nested repository is named as a whole.
        return Verdict::Unchanged;
    }
    let reach = baseline.boundary.reach(path);
    if reach == Reach::Hidden || itself_and_above.any(|it| baseline.ignored.contains(it)) {
        // It may have been there all along, so a patch that creates it could be false.
        return if stat.changed < baseline.taken_at {
            Verdict::Unchanged
        } else {
            Verdict::LeftOut
        };
    }
    if reach == Reach::Named && !lists.index.has(path) {
        return Verdict::LeftOut;
    }
    Verdict::Touched(Touched {
        before: None,
        staged: lists.staged(path),
        exists: true,
        size: stat.size,
        is_resized: false,
        is_withheld: false,
    })
}

impl Lists<'_> {
    fn staged(&self, path: &OsStr) -> Option<GitObjectId> {
        Some(self.index.get(path)?.blob()?.id)
    }

    fn has(&self, path: &OsStr) -> bool {
        self.index.has(path) || self.untracked.files.contains(path)
    }
}
