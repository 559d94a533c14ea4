//! The user's checkout as it is now, as a tree to merge into.
//!
//! It starts as a copy of the index. Only the files that a merge touches are then read from the
//! disk, so the cost does not depend on how many others there are.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use walkdir::WalkDir;

use super::merge::{Edit, Merged, Merger, Tree, object_id};
use super::names;
use super::target::busy;
use crate::call::error::{Busy, Error, NotApplied, Obstacle, Result};
use crate::workspace::changes::{Blob, Index, Inspector, OnDisk, Staging, Store};
use crate::workspace::disk::is_present;

/// The files as the earlier tasks of a plan would have left them. `None` is a deleted one.
pub(super) type Assumed = BTreeMap<OsString, Option<Blob>>;

pub(super) struct Present<'a> {
    merger: &'a Merger<'a>,
    staging: Staging<'a>,
    assumed: &'a Assumed,
    /// The user's own index.
    pub index: Index,
    /// The same as a tree.
    pub staged: Tree,
    /// That tree, with the files that have been looked at as the disk has them.
    tree: Tree,
    pub seen: BTreeMap<OsString, Seen>,
}

/// What was found at one path.
pub(super) struct Seen {
    pub on_disk: OnDisk,
    /// Git has no other copy of what the file holds.
    pub is_unstaged: bool,
    /// Why the file must not be replaced.
    obstacle: Option<Obstacle>,
}

impl<'a> Present<'a> {
    pub fn new(merger: &'a Merger<'a>, assumed: &'a Assumed) -> Result<Self> {
        let checkout = merger.shadow.checkout;
        fs::copy(checkout.index(), merger.shadow.path("present"))
            .map_err(|error| Error::system("read the checkout's index", error))?;
        let staging = Staging::new(&merger.shadow, "present");
        let listing = Index::start(staging.git())?;
        let staged = staging.tree();
        let index = Index::read(listing)?;
        if index.entries().any(|entry| entry.is_unmerged()) {
            return Err(busy(checkout, Busy::Unmerged));
        }
        let staged = object_id(staged?)?;
        let tree = staged.clone();
        Ok(Self { merger, staging, assumed, index, staged, tree, seen: BTreeMap::new() })
    }

    /// Merges the work into these files. `paths` are those that it has changed. Returns the merge,
    /// and the edits that would bring the checkout there.
    pub fn merge(&mut self, paths: &BTreeSet<OsString>) -> Result<(Merged, Vec<Edit>)> {
        let mut unseen = BTreeSet::from_iter(paths.iter().chain(self.assumed.keys()).cloned());
        loop {
            self.look_at(unseen)?;
            let merged = self.merger.merge_into(&self.tree)?;
            let mut edits = Vec::new();
            // Git follows renames, so the merge may have reached files that have not been read yet.
            unseen = match &merged {
                Merged::Conflict(files) => files.clone(),
                Merged::Clean(tree) => {
                    edits = self.merger.edits(&self.tree, tree)?;
                    edits.iter().map(|edit| edit.path.clone()).collect()
                }
            };
            unseen.retain(|path| !self.seen.contains_key(path));
            if unseen.is_empty() {
                return Ok((merged, edits));
            }
        }
    }

    fn look_at(&mut self, mut paths: BTreeSet<OsString>) -> Result<()> {
        paths.extend(self.clashing_with(&paths));
        paths.retain(|path| !self.seen.contains_key(path));
        let mut inspector = Inspector::new(&self.merger.shadow.checkout.top);
        let mut differences = Assumed::new();
        let mut files = Vec::new();
        for path in &paths {
            let on_disk = inspector.look(path);
            let entry = self.index.get(path);
            let mut obstacle = None;
            if let Some(blob) = self.assumed.get(path) {
                differences.insert(path.clone(), blob.clone());
            } else if on_disk == OnDisk::Opaque || entry.is_some_and(|it| it.is_submodule()) {
                obstacle = Some(Obstacle::Unreadable);
            } else if on_disk != OnDisk::Nothing {
                files.push(path.as_os_str());
            } else if entry.is_some_and(|it| it.is_skipped()) {
                obstacle = Some(Obstacle::OutsideCone);
            } else if entry.is_some() {
                differences.insert(path.clone(), None);
            }
            self.seen.insert(path.clone(), Seen { on_disk, is_unstaged: false, obstacle });
        }
        self.read(&files, &mut differences)?;
        if !differences.is_empty() {
            self.staging.set(differences.iter().map(|(path, blob)| (&**path, blob.as_ref())))?;
            self.tree = object_id(self.staging.tree()?)?;
        }
        Ok(())
    }

    /// The index's files that lie above or below one of `paths`. If the user has deleted them, they
    /// are not in the way.
    fn clashing_with(&self, paths: &BTreeSet<OsString>) -> Vec<OsString> {
        let new = BTreeSet::from_iter(paths.iter().filter(|it| !self.index.has(it)).map(Path::new));
        if new.is_empty() {
            return Vec::new();
        }
        let above = new.iter().flat_map(|it| parents(it)).filter(|it| self.index.has(it.as_ref()));
        let tracked = self.index.entries().map(|entry| Path::new(entry.path));
        let below = tracked.filter(|path| parents(path).any(|it| new.contains(it)));
        above.chain(below).map(OsString::from).collect()
    }

    /// Reads `files`, and adds those that are not as the index has them to `differences`.
    fn read(&mut self, files: &[&OsStr], differences: &mut Assumed) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let staging = Staging::new(&self.merger.shadow, "read");
        let conversions = staging.ask_conversions(files)?;
        // Git keeps a file's CRLF if the index has them, so it must see the index's blob first.
        let staged = |&path: &&OsStr| Some((path.to_owned(), self.index.get(path)?.blob()?));
        let staged = BTreeMap::from_iter(files.iter().filter_map(staged));
        staging.set(staged.iter().map(|(path, blob)| (&**path, Some(blob))))?;
        let mut conversions = conversions()?;
        let mut blobs = staging.add(files, &conversions, Store::Content)?;
        conversions.retain(|_, filter| filter.is_some());
        let filtered = staging.lossy(files, &conversions);
        for &path in files {
            let Some(seen) = self.seen.get_mut(path) else { continue };
            let Some(blob) = blobs.remove(path) else {
                seen.obstacle = Some(Obstacle::Unreadable);
                continue;
            };
            if filtered.iter().any(|it| it == path) {
                seen.obstacle = Some(Obstacle::Filtered);
            }
            seen.is_unstaged = staged.get(path) != Some(&blob);
            // An entry from `git add --intent-to-add` is listed, but is not part of the index's tree.
            if seen.is_unstaged || seen.on_disk.size() == 0 {
                differences.insert(path.into(), Some(blob));
            }
        }
        Ok(())
    }

    /// Fails if making `edits` would destroy something that the merge has not seen.
    pub fn check_way(&self, edits: &[Edit]) -> Result<()> {
        let deleted = edits.iter().filter(|edit| edit.after.is_none()).map(|edit| &edit.path);
        let assumed = self.assumed.iter().filter(|(_, blob)| blob.is_none()).map(|(path, _)| path);
        let deleted = BTreeSet::from_iter(deleted.chain(assumed).map(Path::new));
        let mut blocked = BTreeMap::<Obstacle, Vec<&OsString>>::new();
        for Edit { path, after, .. } in edits {
            let mut obstacle = self.seen.get(path).and_then(|seen| seen.obstacle);
            if after.as_ref().is_some_and(Blob::is_submodule)
                || (after.is_some() && !self.has_room_for(path.as_ref(), &deleted))
            {
                obstacle.get_or_insert(Obstacle::Untracked);
            }
            if let Some(obstacle) = obstacle {
                blocked.entry(obstacle).or_default().push(path);
            }
        }
        match blocked.pop_first() {
            Some((why, files)) => Err(NotApplied::InTheWay { files: names(files), why }.into()),
            None => Ok(()),
        }
    }

    /// Whether a file can be put at `path` once the `deleted` ones are gone.
    fn has_room_for(&self, path: &Path, deleted: &BTreeSet<&Path>) -> bool {
        let top = &self.merger.shadow.checkout.top;
        for above in Vec::from_iter(parents(path)).into_iter().rev() {
            match top.join(above).symlink_metadata() {
                Err(_) => return true,
                Ok(found) if !found.is_dir() => return deleted.contains(above),
                // It is another repository.
                Ok(_) if is_present(&top.join(above).join(".git")) => return false,
                Ok(_) => {}
            }
        }
        let is_going = |entry: walkdir::DirEntry| {
            entry.file_type().is_dir()
                || entry.path().strip_prefix(top).is_ok_and(|it| deleted.contains(it))
        };
        let is_directory = top.join(path).symlink_metadata().is_ok_and(|it| it.is_dir());
        !is_directory || WalkDir::new(top.join(path)).into_iter().all(|it| it.is_ok_and(is_going))
    }
}

/// The directories that a relative path is in, from the innermost.
pub(super) fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty())
}
