//! Git's own merge, of trees that exist only in a throw-away directory.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentctl_journal::internal::GitObjectId;

use crate::call::Call;
use crate::call::error::{Error, NotApplied, Result};
use crate::workspace::changes::{Blob, Staging};
use crate::workspace::git::{Checkout, Limit, Shadow, items};

/// The first version that has `merge-tree --write-tree`.
const OLDEST_GIT: [u32; 2] = [2, 38];

pub(super) type Tree = GitObjectId;

/// How one path differs between two trees.
#[derive(Debug, Clone)]
pub(super) struct Edit {
    pub path: OsString,
    pub before: Option<Blob>,
    pub after: Option<Blob>,
}

#[derive(Debug, Clone)]
pub(super) enum Merged {
    Clean(Tree),
    Conflict(BTreeSet<OsString>),
}

/// Merges the changes of one worktree into any tree.
pub(super) struct Merger<'a> {
    pub shadow: Shadow<'a>,
    /// The commit on which the work's changes sit.
    pub base: GitObjectId,
    /// The files as the work has left them.
    pub work: Tree,
    earlier: Option<Earlier>,
}

/// What has been applied of the same worktree before.
struct Earlier {
    files: Tree,
    /// No turn has run since: the user has restored the worktree, to apply it again.
    is_same_turn: bool,
}

impl<'a> Merger<'a> {
    /// New objects go under `scratch`, and outlast the merger.
    pub fn new(
        call: &'a Call,
        checkout: &'a Checkout,
        base: &GitObjectId,
        patch: &[u8],
        scratch: &Path,
        limit: Limit<'a>,
    ) -> Result<Self> {
        let mut shadow = Shadow::new(&call.environment, checkout, Some(base), scratch, limit)?;
        let objects = scratch.join("objects");
        shadow.list_alternates(&objects, None)?;
        shadow.git = (shadow.git.clone())
            .variable("GIT_OBJECT_DIRECTORY", objects)
            .setting("core.splitIndex", "false")
            .setting("index.skipHash", "true");
        // History ends at the base, so Git does not look for commits that a shallow clone lacks.
        fs::write(shadow.path("shallow"), format!("{base}\n")).map_err(failed)?;
        let work = patched(&shadow, base, patch)?;
        Ok(Self { shadow, base: base.clone(), work, earlier: None })
    }

    /// Says that `patch`, which also starts at the base, has been applied before.
    pub fn set_earlier(&mut self, patch: &[u8], is_same_turn: bool) -> Result<()> {
        let files = patched(&self.shadow, &self.base, patch)?;
        self.earlier = Some(Earlier { files, is_same_turn });
        Ok(())
    }

    /// The paths that the work has changed, in this turn or in one that was applied before.
    pub fn paths(&self) -> Result<BTreeSet<OsString>> {
        let mut paths = BTreeSet::new();
        for tree in self.earlier.iter().map(|earlier| &earlier.files).chain([&self.work]) {
            paths.extend(self.edits(&self.base, tree)?.into_iter().map(|edit| edit.path));
        }
        Ok(paths)
    }

    /// Merges the work into `ours`. If that has the turn which was applied before, only what has
    /// happened since is merged, so the work does not conflict with itself.
    pub fn merge_into(&self, ours: &Tree) -> Result<Merged> {
        let mut base = self.base.clone();
        if let Some(earlier) = &self.earlier
            && self.builds_on(ours, earlier)?
        {
            [base] = self.commits(&self.base, [&earlier.files])?;
        }
        self.merge(&base, ours, &self.work)
    }

    /// What the user has edited or deleted of an earlier turn is their own change, and a later turn
    /// must not bring it back. But whoever applies the same turn again wants what is missing of it.
    fn builds_on(&self, ours: &Tree, earlier: &Earlier) -> Result<bool> {
        if earlier.is_same_turn {
            return self.changes_nothing(&self.base, ours, &earlier.files);
        }
        Ok(!self.has_nothing_of(ours, &earlier.files)?)
    }

    /// Whether `tree` has all of the work's changes.
    pub fn is_within(&self, tree: &Tree) -> Result<bool> {
        Ok(matches!(self.merge_into(tree)?, Merged::Clean(merged) if merged == *tree))
    }

    /// Whether `tree` has none of them, so that reverting them would change nothing.
    pub fn is_absent_from(&self, tree: &Tree) -> Result<bool> {
        self.has_nothing_of(tree, &self.work)
    }

    fn has_nothing_of(&self, tree: &Tree, changed: &Tree) -> Result<bool> {
        let [changed] = self.commits(&self.base, [changed])?;
        self.changes_nothing(&changed, tree, &self.tree_of(&self.base)?)
    }

    fn changes_nothing(&self, base: &GitObjectId, ours: &Tree, theirs: &Tree) -> Result<bool> {
        Ok(matches!(self.merge(base, ours, theirs)?, Merged::Clean(merged) if merged == *ours))
    }

    /// Git 2.39 cannot be told the merge base, so each tree gets a commit whose parent is `base`.
    fn merge(&self, base: &GitObjectId, ours: &Tree, theirs: &Tree) -> Result<Merged> {
        let sides = self.commits(base, [ours, theirs])?;
        let command = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"];
        let sides = [sides[0].as_str(), sides[1].as_str()];
        let finished = self.shadow.git.run(&[&command[..], &sides].concat())?;
        if finished.status == Some(1) && !finished.stdout.is_empty() {
            let files = items(&finished.stdout).skip(1).map(|name| without_side(name, sides));
            return Ok(Merged::Conflict(files.collect()));
        }
        let output = finished.success().map_err(|error| self.too_old().unwrap_or(error))?;
        Ok(Merged::Clean(object_id(items(&output).next().unwrap_or_default())?))
    }

    fn too_old(&self) -> Option<Error> {
        let version = self.shadow.git.text(&["version"]).ok()?;
        let mut numbers = version.split([' ', '.']).filter_map(|word| word.parse().ok());
        let is_old = [numbers.next()?, numbers.next()?] < OLDEST_GIT;
        is_old.then(|| NotApplied::GitTooOld(version).into())
    }

    /// One run of Git writes them all, where `commit-tree` would need one for each.
    pub fn commits<const N: usize>(
        &self,
        parent: &GitObjectId,
        trees: [&Tree; N],
    ) -> Result<[GitObjectId; N]> {
        const NOBODY: &str = "agentctl <agentctl@localhost> 0 +0000";
        let mut command = Vec::from(["hash-object", "-w", "-t", "commit"].map(OsString::from));
        for (number, tree) in trees.into_iter().enumerate() {
            let file = self.shadow.path(&format!("commit-{number}"));
            let commit =
                format!("tree {tree}\nparent {parent}\nauthor {NOBODY}\ncommitter {NOBODY}\n\n");
            fs::write(&file, commit).map_err(failed)?;
            command.push(file.into());
        }
        let listing = self.shadow.git.text(&command)?;
        let ids: Vec<_> = listing.lines().map(object_id).collect::<Result<_>>()?;
        ids.try_into().map_err(|_| failed("Git wrote too few commits"))
    }

    /// Copies the new objects that `wanted` lead to into the repository, which has `known` already.
    pub fn store(&self, call: &Call, wanted: &[&GitObjectId], known: &GitObjectId) -> Result<()> {
        let Shadow { git, checkout, .. } = &self.shadow;
        let wanted = Vec::from_iter(wanted.iter().map(|id| id.as_str()));
        let revisions = format!("{}\n^{known}\n", wanted.join("\n"));
        let pack =
            ["pack-objects", "--quiet", "--stdout", "--revs", "--local", "--missing=allow-any"];
        let pack = git.feed(&pack, revisions.as_bytes())?;
        checkout.refs(&call.environment, git.limit).feed(&["unpack-objects", "-q"], &pack).map(drop)
    }

    pub fn tree_of(&self, commit: &GitObjectId) -> Result<Tree> {
        object_id(self.shadow.git.text(&["rev-parse", &format!("{commit}^{{tree}}")])?)
    }

    pub fn edits(&self, from: &Tree, to: &Tree) -> Result<Vec<Edit>> {
        if from == to {
            return Ok(Vec::new());
        }
        let command = ["diff-tree", "-r", "-z", "--no-renames", from.as_str(), to.as_str()];
        let listing = self.shadow.git.bytes(&command)?;
        // Each edit is two items: `:MODE MODE ID ID STATUS`, and the path.
        let edit = |&[fields, path]: &[&[u8]; 2]| {
            let fields = str::from_utf8(fields).ok()?.strip_prefix(':')?;
            let [old_mode, new_mode, old, new, _] = Vec::from_iter(fields.split(' '))[..] else {
                return None;
            };
            let blob = |mode, id| Blob::parse(mode, id).filter(|blob| blob.mode != 0);
            let path = OsStr::from_bytes(path).into();
            Some(Edit { path, before: blob(old_mode, old), after: blob(new_mode, new) })
        };
        let edits: Option<_> =
            Vec::from_iter(items(&listing)).as_chunks().0.iter().map(edit).collect();
        edits.ok_or_else(|| failed("Git's list of changes has an unknown form"))
    }

    /// Writes the new content of `edits` under `directory`, as checking out `merged` would.
    pub fn write_out(&self, merged: &Tree, edits: &[Edit], directory: &Path) -> Result<()> {
        let written = Vec::from_iter(edits.iter().filter(|edit| edit.after.is_some()));
        if written.is_empty() {
            return Ok(());
        }
        let _ = fs::remove_file(self.shadow.path("written"));
        let staging = Staging::new(&self.shadow, "written");
        let mut git = staging.git().clone();
        if edits.iter().any(|edit| edit.path.as_bytes().ends_with(b".gitattributes")) {
            // The checkout's attributes are out of date. Away from it, Git reads those of the index.
            git = git.within(directory).variable("GIT_WORK_TREE", directory);
            git.bytes(&["read-tree", merged.as_str()])?;
        } else {
            staging.set(written.iter().map(|edit| (edit.path.as_os_str(), edit.after.as_ref())))?;
        }
        let prefix =
            OsString::from_iter(["--prefix=".as_ref(), directory.as_os_str(), "/".as_ref()]);
        let command = ["checkout-index".into(), prefix, "-z".into(), "--stdin".into()];
        let paths = Vec::from_iter(written.iter().map(|edit| edit.path.as_bytes()));
        git.feed(&command, &paths.join(&0)).map(drop)
    }
}

fn patched(shadow: &Shadow<'_>, base: &GitObjectId, patch: &[u8]) -> Result<Tree> {
    let staging = Staging::new(shadow, "work");
    staging.git().bytes(&["read-tree", base.as_str()])?;
    staging.git().feed(&["apply", "--cached", "--allow-empty", "--whitespace=nowarn"], patch)?;
    object_id(staging.tree()?)
}

/// Where a file and a directory want one name, Git calls the file `NAME~COMMIT`.
fn without_side(name: &[u8], sides: [&str; 2]) -> OsString {
    let strip = |side: &str| name.strip_suffix(side.as_bytes())?.strip_suffix(b"~");
    OsStr::from_bytes(sides.into_iter().find_map(strip).unwrap_or(name)).into()
}

pub(super) fn object_id(text: impl AsRef<[u8]>) -> Result<GitObjectId> {
    String::from_utf8_lossy(text.as_ref()).trim().parse().map_err(failed)
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::system("merge the changes", cause)
}
