//! Merges a worktree's changes into the user's checkout, or gives them up, and sets it aside.
//!
//! | Part | Job |
//! |---|---|
//! | `target` | Finds the checkout, and refuses one in which Git is busy. |
//! | `merge`, `present` | Merge the work into the checkout's files, without writing any. |
//! | `by_hand` | Notices changes that have been merged already. |
//! | `trial` | Runs the work's check on the result. |
//! | `commit`, `swap` | Change the checkout, wholly or not at all. |
//! | `application` | Takes one task through those steps. |
//! | `watchdog` | Clears up after a kill. |
//!
//! Locks are taken in this order: the worktree's claim, that of the worktree which it was made from,
//! the checkout, the repository's worktrees.

mod application;
mod by_hand;
mod commit;
mod merge;
mod present;
mod swap;
mod target;
mod trial;
pub mod watchdog;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentctl_guard::internal::{record_disposition, reopen_changes};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Disposition, Execution, Workspace, WorktreeTurns};
use tempfile::TempDir;

use self::application::Foreseen;
use super::dir_lock::DirLock;
use super::git::{Checkout, Limit};
use super::worktree::{
    self, Claim, Site, bring_back, find_set_aside, is_stand_in, record_or_stand_in, set_aside,
};
use crate::call::Call;
use crate::call::error::{Error, NotApplied, Result};
use crate::documents::{DecidedTask, Decision, TaskStatus, Warning};

/// Another `apply` may be running a long check.
const LOCK_PATIENCE: Duration = Duration::from_hours(1);

/// The tasks of one command, which are taken one after another.
pub(crate) struct Batch {
    call: Call,
    caller_is_in: PathBuf,
    is_plan: bool,
    /// Whether to wait for other commands on the same worktree or checkout.
    waits: bool,
    scratch: TempDir,
    /// For a plan, what its earlier tasks would have done to each checkout.
    foreseen: RefCell<HashMap<PathBuf, Foreseen>>,
}

/// One worktree, in which nothing is running.
struct Task<'a> {
    batch: &'a Batch,
    call: &'a Call,
    /// A plan moves nothing, so it has none.
    claim: Option<Claim<'a>>,
    turns: WorktreeTurns,
    worktree: &'a Workspace,
}

impl Batch {
    pub(crate) fn new(call: &Call, is_plan: bool) -> Result<Self> {
        let scratch = tempfile::tempdir().map_err(|it| Error::system("make a directory", it))?;
        let mut call = call.clone();
        // The caller may be inside a worktree that is about to move.
        let caller_is_in = std::mem::replace(&mut call.environment.directory, "/".into());
        Ok(Self { call, caller_is_in, is_plan, waits: true, scratch, foreseen: RefCell::default() })
    }

    /// Carries out `decision` for the worktree of the local execution `id`.
    pub(crate) fn decide(&self, id: ExecutionId, decision: Decision) -> Result<DecidedTask> {
        match decision {
            Decision::Apply(options) => self.with_task(id, |task| task.apply(options)),
            Decision::Discard => self.with_task(id, |task| task.discard()),
            Decision::Restore => self.restore(id),
        }
    }

    fn with_task<T>(&self, id: ExecutionId, act: impl FnOnce(&Task<'_>) -> Result<T>) -> Result<T> {
        let call = &self.call;
        let work = call.read(|snapshot| record_or_stand_in(call, snapshot, id))?;
        let worktree = work.worktree().ok_or(NotApplied::NoWorktree)?;
        let claim = if self.is_plan { None } else { Some(self.claim(Site::of(worktree))?) };
        let turns = call.read(|snapshot| {
            // This also finds a child that runs in its parent's worktree.
            let is_here = |live: &Execution| {
                live.directory().is_some_and(|it| Path::new(it).starts_with(&worktree.path))
            };
            let live = snapshot.open_executions(|row| !row.state.is_terminal())?;
            if let Some(live) = live.into_iter().find(is_here) {
                return Err(Error::NotEnded { id: live.id, state: live.state });
            }
            if is_stand_in(&work) {
                return Ok(WorktreeTurns { earlier: Vec::new(), latest: work.clone() });
            }
            Ok(snapshot.worktree_turns(&work)?.ok_or(NotApplied::NoWorktree)?)
        })?;
        act(&Task { batch: self, call, claim, turns, worktree })
    }

    fn claim<'a>(&self, site: Site<'a>) -> Result<Claim<'a>> {
        self.patiently(|limit| Claim::take(site, limit))
    }

    fn patiently<T>(&self, wait: impl FnOnce(Limit<'_>) -> Result<T>) -> Result<T> {
        let gives_up = || !self.waits || self.call.check_stopped().is_err();
        wait(Limit::new(LOCK_PATIENCE, &gives_up))
    }

    /// Waits for any other `apply` to the checkout, and clears up after one that was killed.
    fn lock_checkout(
        &self,
        worktree: &Workspace,
        top: &Path,
    ) -> Result<(Option<DirLock>, Checkout)> {
        let lock = self.patiently(|limit| {
            DirLock::wait_for(top, limit).map_err(|it| Error::system("wait for another apply", it))
        })?;
        let read = || target::read_checkout(&self.call, worktree, top, Limit::usual());
        let mut checkout = read()?;
        if !self.is_plan && swap::recover(&self.call, &checkout)? {
            checkout = read()?;
        }
        Ok((lock, checkout))
    }

    /// Only clears up, so it waits for no `apply` that is merely running its check.
    fn recover_checkout(&self, worktree: &Workspace) -> Result<()> {
        match target::find_top(&self.call, worktree, &self.caller_is_in) {
            Ok(top) if swap::is_under_way(&top) => self.lock_checkout(worktree, &top).map(drop),
            _ => Ok(()),
        }
    }

    /// A worktree may be kept for longer than its records are. Its ID then still names it.
    fn restore(&self, id: ExecutionId) -> Result<DecidedTask> {
        let call = &self.call;
        let work = call.read(|snapshot| Ok(snapshot.find(id)?))?;
        let path = match &work {
            Some(work) => work.worktree().ok_or(NotApplied::NoWorktree)?.path.as_str().into(),
            None => worktree::directory(call).join(id.to_string()),
        };
        let site = Site::at(&path);
        let claim = self.claim(site)?;
        if !path.exists() && find_set_aside(site).is_none() {
            return Err(NotApplied::NotSetAside.into());
        }
        bring_back(call, &claim)?;
        if work.is_some() {
            reopen_changes(call.journal(), id)?;
        }
        let name = work.map(|work| work.name).unwrap_or_default();
        let checkout = Some(path.to_string_lossy().into());
        Ok(DecidedTask { checkout, ..DecidedTask::new(id, &name, TaskStatus::Restored) })
    }
}

impl Task<'_> {
    /// The turn that left the files as they are.
    fn work(&self) -> &Execution {
        self.turns.last_finished().unwrap_or(&self.turns.latest)
    }

    fn report(&self, status: TaskStatus) -> DecidedTask {
        DecidedTask::new(self.turns.latest.id, &self.turns.latest.name, status)
    }

    fn discard(&self) -> Result<DecidedTask> {
        self.batch.recover_checkout(self.worktree)?;
        if self.disposition()? == Some(Disposition::Applied) {
            return self.conclude(self.report(TaskStatus::AlreadyApplied), Disposition::Applied);
        }
        let mut report = self.report(TaskStatus::Discarded);
        if let Some(left) = self.work().worktree() {
            report.files.clone_from(&left.changed_files);
            report.changed_count = left.changed_count.unwrap_or(0);
        }
        self.conclude(report, Disposition::Discarded)
    }

    fn top(&self) -> Result<PathBuf> {
        let top = target::find_top(self.call, self.worktree, &self.batch.caller_is_in)?;
        target::check_sandbox(self.call, &top)?;
        Ok(top)
    }

    /// It is read again, because a recovery may just have recorded one.
    fn disposition(&self) -> Result<Option<Disposition>> {
        if is_stand_in(&self.turns.latest) {
            return Ok(None);
        }
        let turns = self.call.read(|snapshot| Ok(snapshot.worktree_turns(&self.turns.latest)?))?;
        Ok(turns.and_then(|turns| turns.disposition()))
    }

    /// Records the decision, and sets the worktree aside.
    fn conclude(&self, report: DecidedTask, disposition: Disposition) -> Result<DecidedTask> {
        if !self.batch.is_plan {
            record_disposition(self.call.journal(), self.turns.latest.id, disposition)?;
        }
        Ok(self.put_away(report))
    }

    /// The decision stands even if the worktree cannot be moved.
    fn put_away(&self, mut report: DecidedTask) -> DecidedTask {
        if let Some(claim) = &self.claim
            && let Err(error) = set_aside(self.call, claim, self.worktree)
        {
            let message = format!("{error}. `agentctl reconcile` tries again");
            report.warnings.push(Warning::new("worktree_not_set_aside", message));
        }
        report.set_aside = find_set_aside(Site::of(self.worktree));
        report
    }

    /// Finishes whatever a killed `apply` or `discard` has left undone.
    fn tidy_up(&self) -> Result<()> {
        self.batch.recover_checkout(self.worktree)?;
        if self.disposition()?.is_some() {
            self.put_away(self.report(TaskStatus::AlreadyApplied));
        }
        Ok(())
    }
}

/// Closes the worktrees whose changes have been committed by hand, and returns their latest turns.
/// It also finishes what a killed `apply` or `discard` has left. A worktree that is in use, or
/// cannot be compared, stays as it is.
pub(crate) fn notice_merged(call: &Call, is_plan: bool) -> Result<Vec<ExecutionId>> {
    let worktrees = worktree::kept_worktrees(call);
    if worktrees.is_empty() {
        return Ok(Vec::new());
    }
    let batch = Batch { waits: false, ..Batch::new(call, is_plan)? };
    let notice = |task: &Task<'_>| {
        task.tidy_up()?;
        task.close_if_merged()
    };
    Ok(worktrees.iter().filter_map(|(id, _)| batch.with_task(*id, notice).ok()?).collect())
}

fn names(paths: impl IntoIterator<Item: AsRef<OsStr>>) -> Vec<String> {
    paths.into_iter().map(|path| path.as_ref().to_string_lossy().into()).collect()
}
