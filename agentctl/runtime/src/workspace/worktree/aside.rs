//! Takes a worktree and its branch out of Git's lists without losing either, and brings them back.
//!
//! | In `ID.aside/` | What it is |
//! |---|---|
//! | `objects/` | Its commits and staged files, since `git gc` deletes what no ref leads to. |
//! | `note` | When it was set aside, and its branch. It is written before anything moves. |
//! | `files/`, `git/`, `baseline/` | The worktree, its Git directory, and `ID.baseline/`. |
//!
//! The files move first on the way out, and last on the way back. The description goes last, and
//! comes back first. So either way can be repeated, or reversed, after a kill at any point.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentctl_journal::internal::{GitObjectId, Timestamp, Workspace, create_private_dir, now};
use serde::{Deserialize, Serialize};

use super::claim::Claim;
use super::history::head_log;
use super::remove::lock_repository;
use super::site::{Site, directory, repository};
use crate::call::Call;
use crate::call::error::{Error, NotApplied, Result};
use crate::documents::SetAside;
use crate::workspace::disk::{move_tree, remove_tree, write_bytes_durably};
use crate::workspace::git::{Git, Limit, git_dir_of, items};

const KEPT_FOR: Duration = Duration::from_hours(7 * 24);
/// Packing what work has committed can take a while.
const MOVING_TIME: Duration = Duration::from_mins(10);

#[derive(Debug, Serialize, Deserialize)]
struct Note {
    set_aside_at: Timestamp,
    /// As the worktree was first made.
    worktree: Workspace,
    /// Where its Git directory belongs. `None` if the repository was gone.
    git_dir: Option<PathBuf>,
    /// The commit of its branch, if that is deleted with it.
    tip: Option<GitObjectId>,
}

impl Note {
    fn read(site: Site<'_>) -> Option<Self> {
        serde_json::from_slice(&fs::read(site.aside().join("note")).ok()?).ok()
    }

    /// The branch's full name, and its commit.
    fn branch(&self) -> Option<(String, &GitObjectId)> {
        Some((format!("refs/heads/{}", self.worktree.branch.as_ref()?), self.tip.as_ref()?))
    }
}

/// Sets aside the worktree, if it is there, or finishes doing so. Nothing may be running in it.
pub(in crate::workspace) fn set_aside(
    call: &Call,
    claim: &Claim<'_>,
    recorded: &Workspace,
) -> Result<()> {
    let site = claim.site;
    let limit = Limit::new(MOVING_TIME, &|| false);
    let failed = |error| Error::system("set the worktree aside", error);
    let _turn = lock_repository(recorded, limit)?;
    if site.path().exists() {
        // Without a description, nothing says that the branch is agentctl's to delete.
        let worktree =
            site.description().unwrap_or_else(|| Workspace { branch: None, ..recorded.clone() });
        let git_dir = own_git_dir(site, &worktree);
        if git_dir.as_ref().is_some_and(|it| it.join("locked").exists()) {
            return Err(failed(io::Error::other("`git worktree lock` has locked it")));
        }
        remove_tree(&site.aside());
        create_private_dir(&site.aside()).map_err(failed)?;
        let saved = git_dir.as_ref().map(|it| save_history(call, site, &worktree, it, limit));
        let tip = saved.transpose().inspect_err(|_| remove_tree(&site.aside()))?.flatten();
        let note = Note { set_aside_at: now(), worktree, git_dir, tip };
        let note = serde_json::to_vec(&note).map_err(|error| failed(error.into()))?;
        write_bytes_durably(&site.aside().join("note"), &note).map_err(failed)?;
        fs::rename(site.path(), site.aside().join("files")).map_err(failed)?;
    }
    let Some(note) = Note::read(site) else { return Ok(()) };
    move_tree(&site.baseline_directory(), &site.aside().join("baseline")).map_err(failed)?;
    if let Some(git_dir) = &note.git_dir {
        move_tree(git_dir, &site.aside().join("git")).map_err(failed)?;
        // Git, too, removes `worktrees` with the last of them.
        let _ = git_dir.parent().map(fs::remove_dir);
    }
    if let Some((branch, tip)) = note.branch()
        && site.description_path().exists()
    {
        // This fails if the branch is gone, or if somebody has moved it and so made it theirs.
        repository(call, &note.worktree, limit).run(&[
            "update-ref",
            "-d",
            &branch,
            tip.as_str(),
        ])?;
    }
    let _ = fs::remove_file(site.description_path());
    Ok(())
}

/// The work can rewrite its `.git` file, so what that names is used only if it is where Git puts one.
fn own_git_dir(site: Site<'_>, worktree: &Workspace) -> Option<PathBuf> {
    let all = Path::new(worktree.worktree_of.as_ref()?).join("worktrees");
    let name = site.path().file_name()?;
    let named = git_dir_of(site.path());
    // Git adds a number to the name if another worktree has it.
    let numbered = named.file_name().filter(|it| it.as_bytes().starts_with(name.as_bytes()));
    Some(all.join(numbered.unwrap_or(name))).filter(|it| it.is_dir())
}

/// Packs what only this worktree leads to. Returns the commit of its branch, unless another
/// checkout is on that branch.
fn save_history(
    call: &Call,
    site: Site<'_>,
    worktree: &Workspace,
    git_dir: &Path,
    limit: Limit<'_>,
) -> Result<Option<GitObjectId>> {
    let Some(base) = &worktree.base else { return Ok(None) };
    let git = repository(call, worktree, limit).variable("GIT_DIR", git_dir);
    let branch = worktree.branch.as_ref().map(|branch| format!("refs/heads/{branch}"));
    let checkouts = git.start(&["worktree", "list", "--porcelain"], b"")?;
    let staged =
        git.start(&["diff-index", "--cached", "-z", "--no-renames", base.as_str()], b"")?;
    let head = git.start(&["rev-parse", "--quiet", "--verify", "HEAD"], b"")?;
    let tip = branch.as_ref().and_then(|branch| git.resolve(branch));

    // The log cannot be read while `HEAD` is on a branch that has no commit.
    let visits = head_log(&git).unwrap_or_default();
    let mut wanted = BTreeSet::from_iter(visits.into_iter().map(|visit| visit.commit));
    wanted.extend(String::from_utf8_lossy(&head.finish()?.stdout).lines().map(String::from));
    wanted.extend(tip.iter().map(ToString::to_string));
    wanted.extend(items(&staged.finish()?.success()?).step_by(2).filter_map(staged_blob));
    wanted.remove(base.as_str());
    if !wanted.is_empty() {
        pack(&git, site, worktree, wanted, base)?;
    }

    let checkouts = String::from_utf8_lossy(&checkouts.finish()?.success()?).into_owned();
    let is_other = |entry: &&str| !entry.starts_with(&format!("worktree {}\n", worktree.path));
    let mut lines = checkouts.split("\n\n").filter(is_other).flat_map(str::lines);
    let is_in_use = lines.any(|line| line.strip_prefix("branch ") == branch.as_deref());
    Ok(if is_in_use { None } else { tip })
}

/// `fields` is `:MODE MODE ID ID STATUS`, of which the second mode and ID are the index's.
fn staged_blob(fields: &[u8]) -> Option<String> {
    let [_, mode, _, id, _] = Vec::from_iter(str::from_utf8(fields).ok()?.split(' '))[..] else {
        return None;
    };
    (!["000000", "160000"].contains(&mode)).then(|| id.into())
}

fn pack(
    git: &Git<'_>,
    site: Site<'_>,
    worktree: &Workspace,
    wanted: BTreeSet<String>,
    base: &GitObjectId,
) -> Result<()> {
    let objects = site.aside().join("objects");
    let prepare = || {
        create_private_dir(&objects.join("pack"))?;
        create_private_dir(&objects.join("info"))?;
        let shared = worktree.worktree_of.as_deref().unwrap_or_default();
        fs::write(objects.join("info/alternates"), format!("{shared}/objects"))
    };
    prepare().map_err(|error| Error::system("save the worktree's commits", error))?;
    let revisions = format!("{}\n^{base}\n^{base}^{{tree}}\n", Vec::from_iter(wanted).join("\n"));
    let git = git.clone().variable("GIT_OBJECT_DIRECTORY", &objects).within(&objects);
    let command = ["pack-objects", "--quiet", "--revs", "--missing=allow-any", "pack/pack"];
    git.feed(&command, revisions.as_bytes()).map(drop)
}

/// Brings back the worktree, with its branch, commits and index, if it is set aside.
pub(in crate::workspace) fn bring_back(call: &Call, claim: &Claim<'_>) -> Result<()> {
    let site = claim.site;
    let failed = |error| Error::system("bring the worktree back", error);
    if !site.path().exists() {
        let Some(note) = Note::read(site) else { return Ok(()) };
        let limit = Limit::new(MOVING_TIME, &|| false);
        let _turn = lock_repository(&note.worktree, limit)?;
        let shared = Path::new(note.worktree.worktree_of.as_deref().unwrap_or_default());
        let git = repository(call, &note.worktree, limit);
        let mut missing_branch = None;
        if let Some((branch, tip)) = note.branch() {
            match git.resolve(&branch) {
                Some(other) if other != *tip => return Err(NotApplied::BranchTaken(branch).into()),
                Some(_) => {}
                None => missing_branch = Some((branch, tip)),
            }
        }
        if note.git_dir.is_some() && !shared.is_dir() {
            let worktree = site.aside().join("files");
            return Err(NotApplied::RepositoryMoved { repository: shared.into(), worktree }.into());
        }
        site.describe(&note.worktree).map_err(failed)?;
        return_packs(&site.aside().join("objects/pack"), shared).map_err(failed)?;
        if let Some((branch, tip)) = missing_branch {
            git.bytes(&["update-ref", &branch, tip.as_str(), ""])?;
        }
        if let Some(git_dir) = &note.git_dir {
            fs::create_dir_all(shared.join("worktrees")).map_err(failed)?;
            move_tree(&site.aside().join("git"), git_dir).map_err(failed)?;
        }
        move_tree(&site.aside().join("baseline"), &site.baseline_directory()).map_err(failed)?;
        fs::rename(site.aside().join("files"), site.path()).map_err(failed)?;
    }
    remove_tree(&site.aside());
    Ok(())
}

fn return_packs(packs: &Path, repository: &Path) -> io::Result<()> {
    let mut files = Vec::from_iter(fs::read_dir(packs).into_iter().flatten().flatten());
    // Git takes a pack into use as soon as it sees its index.
    files.sort_by_key(|file| file.file_name().as_bytes().ends_with(b".idx"));
    for file in files {
        let target = repository.join("objects/pack").join(file.file_name());
        let draft = target.with_file_name("tmp_agentctl");
        let _ = fs::remove_file(&draft);
        fs::copy(file.path(), &draft)?;
        fs::rename(draft, target)?;
    }
    Ok(())
}

/// Where and until when the worktree is kept, if it is set aside.
pub(in crate::workspace) fn find_set_aside(site: Site<'_>) -> Option<SetAside> {
    let files = site.aside().join("files");
    if !files.exists() {
        return None;
    }
    let set_aside_at = Note::read(site)?.set_aside_at;
    Some(SetAside {
        execution_id: site.path().file_name()?.to_str()?.parse().ok()?,
        path: files.to_string_lossy().into(),
        set_aside_at,
        kept_until: set_aside_at.after(KEPT_FOR),
    })
}

/// Every worktree that is set aside, oldest first.
pub fn list_set_aside(call: &Call) -> Vec<SetAside> {
    let read = |entry: fs::DirEntry| {
        let path = entry.path().with_extension("");
        let site = Site::at(&path);
        if entry.path() == site.aside() { find_set_aside(site) } else { None }
    };
    let entries = fs::read_dir(directory(call)).into_iter().flatten().flatten();
    let mut all = Vec::from_iter(entries.filter_map(read));
    all.sort_by_key(|it| (it.set_aside_at, it.execution_id));
    all
}

/// Deletes a worktree for good. Returns false if it is being brought back, or has been since.
pub fn delete_set_aside(call: &Call, listed: &SetAside) -> bool {
    let path = directory(call).join(listed.execution_id.to_string());
    let site = Site::at(&path);
    let Some(_claim) = Claim::try_take(site) else { return false };
    if find_set_aside(site).is_none_or(|it| it.set_aside_at != listed.set_aside_at) {
        return false;
    }
    remove_tree(&site.removed());
    let is_gone = fs::rename(site.aside(), site.removed()).is_ok();
    remove_tree(&site.removed());
    is_gone
}

/// Finishes setting a worktree aside after a kill, and deletes one whose time is up.
pub(super) fn sweep_set_aside(call: &Call, site: Site<'_>) {
    let Some(found) = find_set_aside(site) else { return };
    if let Some(worktree) = site.description()
        && let Some(claim) = Claim::try_take(site)
        && !site.path().exists()
    {
        let _ = set_aside(call, &claim, &worktree);
    }
    if found.kept_until <= now() {
        delete_set_aside(call, &found);
    }
}
