//! Has `git worktree add` make a worktree, and records when it is whole.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentctl_guard::internal::git_directory;
use agentctl_journal::internal::{Execution, MAX_SUMMARY_BYTES, Workspace, create_private_dir};

use super::aside::bring_back;
use super::claim::Claim;
use super::include::{Copied, Includes};
use super::remove::{delete_unused_branch, discard_unfinished, lock_repository};
use super::restart::{Start, where_to_start};
use super::site::Site;
use crate::call::Call;
use crate::call::error::{Error, NoWorktree, Result};
use crate::workspace::changes::{Baseline, Scan};
use crate::workspace::dir_lock::DirLock;
use crate::workspace::git::{Checkout, Git, Limit, Writable, git_dir_of};

/// A large checkout, with its filters and hooks, can take minutes.
const CHECKOUT_TIME: Duration = Duration::from_mins(30);

/// What went wrong while a worktree was made. It is whole all the same.
#[derive(Debug, Default)]
pub(crate) struct Mishaps {
    /// How the `post-checkout` hook failed.
    pub hook_failure: Option<String>,
    /// What `.worktreeinclude` lists and was not copied.
    pub not_included: Option<String>,
}

/// Makes the worktree of `work`, if it has one that is not there.
pub(crate) fn ensure_worktree(
    call: &Call,
    work: &Execution,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<Mishaps> {
    let Some(worktree) = work.workspace.as_ref().and_then(|it| it.for_next_turn(work.directory()))
    else {
        return Ok(Mishaps::default());
    };
    if Site::of(&worktree).may_be_elsewhere() {
        let limit = Limit::new(CHECKOUT_TIME, is_cancelled);
        bring_back(call, &Claim::take(Site::of(&worktree), limit)?)?;
    }
    let mut mishaps = Mishaps::default();
    if !Site::of(&worktree).is_whole() {
        mishaps = make(call, work, &worktree, Limit::new(CHECKOUT_TIME, is_cancelled))?;
    }
    // The caller's directory may be one that Git does not track.
    if let Some(cwd) = work.directory() {
        create_private_dir(cwd.as_ref()).map_err(failed)?;
    }
    Ok(mishaps)
}

fn make(call: &Call, work: &Execution, worktree: &Workspace, limit: Limit<'_>) -> Result<Mishaps> {
    let site = Site::of(worktree);
    let Some(_making) = mark_begun(site).map_err(failed)? else { return Ok(Mishaps::default()) };
    // Git may still list a directory that has been deleted. `add --force` would get past that too,
    // but it would also take a branch that the user has checked out since.
    if site.path().exists() || site.description_path().exists() {
        discard_unfinished(call, worktree, limit)?;
    }
    let made = where_to_start(call, work, worktree, limit)
        .and_then(|start| add(call, work, worktree, &start, limit))
        .and_then(|hook_failure| {
            let Copied { paths, omitted } = copy_includes(call, worktree, limit)?;
            note_files(call, site, paths, limit);
            Ok(Mishaps { hook_failure, not_included: omitted })
        });
    if made.is_err() && site.path().exists() {
        // Nothing has run in it. If it cannot be removed now, the marker stays for a later sweep.
        discard_unfinished(call, worktree, Limit::usual())?;
    }
    mark_finished(site).map_err(failed)?;
    if made.is_err()
        && work.is_first_turn()
        && let Some(described) = site.description()
    {
        delete_unused_branch(call, &described);
    }
    made
}

fn add(
    call: &Call,
    work: &Execution,
    worktree: &Workspace,
    start: &Start,
    limit: Limit<'_>,
) -> Result<Option<String>> {
    let site = Site::of(worktree);
    let repository = Path::new(worktree.worktree_of.as_deref().unwrap_or_default());
    // Git takes the sparse patterns, the worktree's settings and relative hooks from where it runs.
    let source = worktree.made_from.as_deref().map(Path::new);
    let source = source.filter(|top| git_directory(top).as_deref() == Some(repository));
    let git = match source {
        Some(top) => Git::as_user(&call.environment, top, limit),
        None => Git::as_user(&call.environment, repository, limit).variable("GIT_DIR", repository),
    };
    let git = match source {
        _ if !worktree.hooks_skipped => git,
        Some(top) => Checkout::around(&call.environment, top, limit)?.confine(git),
        None => git.without_hooks().without_programs_in(&Writable::by_caller_of(worktree)),
    };
    // The log of its `HEAD` shows which commits the work has made. Once there is one, Git keeps it up.
    let git = git.setting("core.logAllRefUpdates", "true");
    let path = worktree.path.as_str();
    let target = match start {
        Start::Branch(branch) => vec![path, branch.as_str()],
        Start::NewBranch(branch, commit) => vec!["-b", branch.as_str(), path, commit.as_str()],
        Start::Detached(commit) => vec!["--detach", path, commit.as_str()],
    };

    let mut turn = lock_repository(worktree, limit)?;
    // The description says that the branch is agentctl's to delete, so it must not be another's.
    if let Start::NewBranch(branch, _) = start
        && git.resolve(&format!("refs/heads/{branch}")).is_some()
    {
        return Err(Error::NoWorktree(NoWorktree::BranchExists(branch.clone())));
    }
    if site.description().is_none() {
        site.describe(worktree).map_err(failed)?;
    }
    let running = git.start(&[&["worktree", "add", "--quiet"], &target[..]].concat(), b"")?;
    let finished = running.finish_while(&mut || {
        // This is the last of the files on which another `git worktree add` could stumble, so the
        // checkout itself and its hook hold nobody up.
        let last_file = || git_dir_of(site.path()).join("commondir");
        if turn.is_some() && last_file().metadata().is_ok_and(|it| it.len() > 0) {
            turn = None;
        }
    })?;
    // Git removes a worktree that it could not check out. If one is there, the status is the hook's.
    match finished.status {
        Some(status @ 1..) if site.is_checked_out() => {
            let said =
                if work.omit_result { "" } else { finished.stderr.lines().last().unwrap_or("") };
            let said = &said[..said.floor_char_boundary(MAX_SUMMARY_BYTES)];
            Ok(Some(format!("exit status {status}: {said}").trim_end_matches([':', ' ']).into()))
        }
        _ => finished.success().map(|_| None),
    }
}

fn copy_includes(call: &Call, worktree: &Workspace, limit: Limit<'_>) -> Result<Copied> {
    let scan = Scan { call, scratch: &std::env::temp_dir(), limit };
    Includes::find(&scan, worktree)?.copy_into(&scan, || Site::of(worktree).checkout(call, limit))
}

/// Without a baseline the worktree is still sound, and only slower to compare.
fn note_files(call: &Call, site: Site<'_>, included: Vec<PathBuf>, limit: Limit<'_>) {
    let directory = site.baseline_directory();
    let note = || {
        create_private_dir(&directory).map_err(failed)?;
        let checkout = site.checkout(call, limit)?;
        if checkout.has_work_tree_setting {
            claim_work_tree(&checkout.refs(&call.environment, limit), site);
        }
        let scan = Scan { call, scratch: &directory, limit };
        let mut baseline = Baseline::of_new_worktree(&scan, &checkout)?;
        baseline.note_included(included);
        baseline.save(&directory)
    };
    if note().is_err() {
        let _ = fs::remove_dir_all(&directory);
    }
}

/// With `extensions.worktreeConfig`, a shared `core.worktree` holds in every worktree. The work's own
/// Git commands would then act on the user's checkout.
fn claim_work_tree(refs: &Git<'_>, site: Site<'_>) {
    // Without the extension, `--worktree` would write the shared settings.
    if refs
        .text(&["config", "--type=bool", "extensions.worktreeConfig"])
        .is_ok_and(|it| it == "true")
    {
        let _ =
            refs.run(&["config", "--worktree", "core.worktree", &site.path().to_string_lossy()]);
    }
}

/// Makes and locks the marker. After that, anything at the site is an interrupted checkout.
/// `None` if another process has made the worktree meanwhile.
fn mark_begun(site: Site<'_>) -> io::Result<Option<DirLock>> {
    while !site.is_whole() {
        if site.path().exists() && !site.making().exists() {
            let why =
                "its directory is there, but Git has no checkout in it. Move the directory away";
            return Err(io::Error::other(why));
        }
        let lock = DirLock::create(&site.making())?;
        // Whoever had the lock before removes the marker when it has finished.
        if site.making().exists() {
            return Ok(Some(lock));
        }
    }
    Ok(None)
}

/// A marker that came back after a loss of power would make a worktree with work in it look
/// half-made, so its removal is synced.
fn mark_finished(site: Site<'_>) -> io::Result<()> {
    fs::remove_dir(site.making())?;
    site.path().parent().map_or(Ok(()), |directory| File::open(directory)?.sync_all())
}

fn failed(error: io::Error) -> Error {
    Error::system("make the worktree", error)
}
