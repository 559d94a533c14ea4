//! What an owner does about its work's checkout, before the first attempt and after the last.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentctl_guard::internal::git_directory;
use agentctl_journal::internal::{Execution, Liveness, MAX_SUMMARY_BYTES, Stream, Workspace};

use super::changes::{Baseline, Changes, Scan};
use super::dir_lock::DirLock;
use super::disk::write_whole;
use super::git::{Checkout, Limit};
use super::sharing::may_write;
use super::worktree::{self, AppliedPatch, Mishaps, Site, ensure_worktree, own_base};
use crate::call::Call;
use crate::call::error::{Error, Result};

/// An agent's start is not put off for longer, in a checkout that is slow to read.
const BASELINE_TIME: Duration = Duration::from_secs(10);

/// Follows the changes of one launch. The baseline stays on disk, so that an idle owner is small
/// and `diff` can use it meanwhile.
#[derive(Debug)]
pub(crate) struct ChangeTracker {
    /// As it was when the work began.
    workspace: Workspace,
    /// It has the baseline of work without a worktree, and all temporary files.
    directory: PathBuf,
    /// It shows that the directory is in use. An owner that is killed loses it.
    _lock: Option<DirLock>,
}

impl ChangeTracker {
    /// Whether [`Self::begin`] can have anything to do.
    pub(crate) fn may_follow(work: &Execution) -> bool {
        work.workspace.is_some() || may_write(work)
    }

    /// Makes the worktree if the work has one, and otherwise notes the state of its files.
    ///
    /// `None` for work that is not followed: a command or a read-only agent without a worktree, and
    /// anything that runs where Git does not look.
    pub(crate) fn begin(
        call: &Call,
        work: &Execution,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Option<Self>> {
        let Mishaps { hook_failure, not_included } = ensure_worktree(call, work, is_cancelled)?;
        if let Some(worktree) =
            work.workspace.as_ref().and_then(|it| it.for_next_turn(work.directory()))
        {
            return Ok(Some(Self::new(
                call,
                work,
                Workspace { hook_failure, not_included, ..*worktree },
            )));
        }
        let Some(cwd) = work.directory() else { return Ok(None) };
        if !may_write(work) || git_directory(cwd.as_ref()).is_none() {
            return Ok(None);
        }
        let mut tracker =
            Self::new(call, work, Workspace { path: cwd.into(), ..Workspace::default() });
        match tracker.note_checkout(call, work, Limit::new(BASELINE_TIME, is_cancelled)) {
            Ok(true) => {}
            Ok(false) => return Ok(None),
            Err(error) => tracker.workspace.not_followed = Some(summary(&error)),
        }
        Ok(Some(tracker))
    }

    fn new(call: &Call, work: &Execution, workspace: Workspace) -> Self {
        let directory = call.journal().side_files().baseline(work.id);
        Self { workspace, _lock: DirLock::create(&directory).ok(), directory }
    }

    /// Returns false if Git ignores the work's directory.
    fn note_checkout(&mut self, call: &Call, work: &Execution, limit: Limit<'_>) -> Result<bool> {
        let checkout = Checkout::around(&call.environment, self.workspace.path.as_ref(), limit)?;
        self.workspace.path = checkout.top.to_string_lossy().into();
        self.workspace.base = checkout.head.clone();
        let scan = Scan { call, scratch: &self.directory, limit };
        if scan.is_ignored(&checkout)? {
            return Ok(false);
        }
        Baseline::of_checkout(&scan, &checkout, work, &self.directory)?.save(&self.directory)?;
        Ok(true)
    }

    /// Says what has changed and keeps the patch. A worktree that holds nothing is removed.
    pub(crate) fn finish(&self, call: &Call, work: &Execution) -> Workspace {
        let mut workspace = self.workspace.clone();
        if workspace.not_followed.is_none()
            && let Err(error) = self.conclude(call, work, &mut workspace)
        {
            workspace.not_followed = Some(summary(&error));
        }
        workspace
    }

    fn conclude(&self, call: &Call, work: &Execution, workspace: &mut Workspace) -> Result<()> {
        let is_idle = workspace.is_worktree() && worktree::is_idle(call, workspace, Some(work.id));
        let scan = Scan { call, scratch: &self.directory, limit: Limit::usual() };
        let (baseline, changes) = look(&scan, workspace, &self.directory)?;
        if workspace.is_worktree() && changes.are_none() {
            workspace.may_have_changes = !is_idle || AppliedPatch::has_changes(workspace);
        }
        // A later turn makes it again.
        if is_idle
            && let Some(removal) =
                worktree::remove_if_empty(call, workspace, &baseline, &changes, Some(work.id))
        {
            workspace.set_aside = removal == worktree::Removal::SetAside;
            workspace.removed = true;
            workspace.branch = self.workspace.branch.clone();
        } else if workspace.is_worktree() && changes.are_none() {
            workspace.may_have_changes |=
                !matches!(worktree::why_unfinished(call, workspace, false), Ok(None));
        }
        if work.omit_result {
            return Ok(());
        }
        let patch = changes.patch?;
        if !patch.is_empty() {
            write_whole(&call.journal().side_files().log(work.id, Stream::Diff), &patch)
                .map_err(|error| Error::system("keep the patch", error))?;
        }
        Ok(())
    }
}

impl Drop for ChangeTracker {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.directory);
    }
}

/// Compares the checkout with its baseline, and brings `workspace` up to date. Work without a
/// worktree has its baseline in `directory`.
pub(super) fn look(
    scan: &Scan<'_>,
    workspace: &mut Workspace,
    directory: &Path,
) -> Result<(Baseline, Changes)> {
    let gone = |what| Error::system("compare the files", what);
    let site = Site::of(workspace);
    let (mut baseline, made_at) = if workspace.is_worktree() {
        let made_at = site.description().and_then(|made| made.base).or(workspace.base.clone());
        let (Some(made_at), true) = (made_at, site.is_whole()) else {
            return Err(gone("the worktree is gone"));
        };
        (site.baseline(scan, &made_at)?, Some(made_at))
    } else {
        (Baseline::load(directory).ok_or_else(|| gone("their baseline is gone"))?, None)
    };
    // Without its repository, every file would look untracked. Without its top, every file deleted.
    if !baseline.checkout.top.is_dir() || !baseline.checkout.git_dir.is_dir() {
        return Err(gone("the checkout or its repository has been moved or deleted"));
    }

    let refs = baseline.checkout.refs(&scan.call.environment, scan.limit);
    let branch = refs.start(&["symbolic-ref", "--quiet", "HEAD"], b"")?;
    let head = refs.resolve("HEAD^{commit}");
    let branch = String::from_utf8_lossy(&branch.finish()?.stdout).into_owned();
    workspace.branch = branch.trim_end().strip_prefix("refs/heads/").and_then(|it| it.parse().ok());
    let base = match made_at {
        None => None,
        // The user may have merged the work since, which would make its commits look like upstream's.
        Some(_) if head.is_some() && head == workspace.head => workspace.base.clone(),
        Some(made_at) => Some(own_base(&refs, workspace, &made_at, head.as_ref())?),
    };
    workspace.head = head.clone();
    let changes = baseline.compare(scan, head.as_ref(), base.as_ref())?;
    // If it was moved meanwhile, its files have looked deleted.
    if workspace.is_worktree() && !Site::of(workspace).is_whole() {
        return Err(gone("the worktree is being applied or discarded"));
    }
    workspace.base = base.or(workspace.base.take());
    changes.record_in(workspace);
    Ok((baseline, changes))
}

/// Deletes what owners have left behind: the copies of one that was killed, and removed worktrees.
pub(crate) fn sweep_leftovers(call: &Call) {
    let files = call.journal().side_files();
    for entry in fs::read_dir(files.baselines()).into_iter().flatten().flatten() {
        let id = entry.file_name().to_str().and_then(|name| name.parse().ok());
        // An owner locks the directory just after making it, so its own lock covers that moment.
        let has_owner = id.is_some_and(|id| files.probe_owner(id) == Liveness::Alive);
        if !has_owner && !DirLock::is_held(&entry.path()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    worktree::sweep_unfinished(call);
}

fn summary(error: &Error) -> String {
    let text = error.to_string();
    text[..text.floor_char_boundary(2 * MAX_SUMMARY_BYTES)].into()
}
