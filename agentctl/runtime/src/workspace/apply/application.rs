//! The steps of applying one task, from its patch to the files in the checkout.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Disposition, GitObjectId, State, Workspace};

use super::by_hand::merged_in;
use super::commit::{Move, PreparedCommit};
use super::merge::{Edit, Merged, Merger, Tree};
use super::present::{Assumed, Present};
use super::swap::{self, Swap};
use super::target::{busy, check_at_rest, onto};
use super::trial::Trial;
use super::watchdog::Watchdog;
use super::{Task, names};
use crate::call::error::{Busy, Error, NotApplied, Result, Side};
use crate::documents::{ApplyOptions, DecidedTask, TaskStatus, Warning};
use crate::workspace::changes::Scan;
use crate::workspace::diff::{Patch, diff, incomplete_diff_warning};
use crate::workspace::git::{Checkout, Limit};
use crate::workspace::worktree::{self, AppliedPatch, Site, is_idle, why_unfinished};

const CHECK_TIME: Duration = Duration::from_mins(30);
/// For all the runs of Git for one task, with their filters.
const GIT_TIME: Duration = Duration::from_mins(10);
const MAX_LISTED_FILES: usize = 100;

/// What the earlier tasks of a plan would have done to a checkout.
#[derive(Debug, Clone, Default)]
pub(super) struct Foreseen {
    files: Assumed,
    /// With `--commit`, the trees of `HEAD` and of the index.
    head: Option<Tree>,
    index: Option<Tree>,
}

/// A merge that has no conflict, and has not been written anywhere.
struct Outcome<'a> {
    present: Present<'a>,
    tree: Tree,
    edits: Vec<Edit>,
    /// With `--commit`, what happens to `HEAD` and to the index.
    commit: Option<(Move, Move)>,
}

impl Task<'_> {
    pub(super) fn apply(&self, options: ApplyOptions) -> Result<DecidedTask> {
        let top = self.top()?;
        if self.batch.is_plan || !top.starts_with(worktree::directory(self.call)) {
            return self.apply_to(&top, options);
        }
        // The checkout is a worktree too. Applying that one swaps it for a copy, and then moves it.
        let claim = self.batch.claim(Site::at(&top))?;
        if top.exists() {
            return self.apply_to(&top, options);
        }
        drop(claim);
        self.apply(options)
    }

    fn apply_to(&self, top: &Path, options: ApplyOptions) -> Result<DecidedTask> {
        let (_lock, checkout) = self.batch.lock_checkout(self.worktree, top)?;
        let checkout_name = Some(top.to_string_lossy().into_owned());
        let mut report =
            DecidedTask { checkout: checkout_name, ..self.report(TaskStatus::AlreadyApplied) };
        match self.disposition()? {
            Some(Disposition::Applied) => return self.conclude(report, Disposition::Applied),
            Some(Disposition::Discarded) => return Err(NotApplied::Discarded.into()),
            None => {}
        }
        let has_completed = self.work().state == State::Completed || options.force;
        let did_not_complete = || Error::from(NotApplied::DidNotComplete(self.work().state));
        let patch = match self.patch() {
            Ok(patch) if has_completed || !patch.bytes.is_empty() => patch,
            Err(error) if has_completed => return Err(error),
            _ => return Err(did_not_complete()),
        };

        let check_time = options.check_time.unwrap_or(CHECK_TIME);
        let is_stopped = || self.call.check_stopped().is_err();
        let merger =
            self.merger(&checkout, &patch, Limit::new(GIT_TIME + check_time, &is_stopped))?;
        let paths = merger.paths()?;
        let lacking = lacking(&patch.workspace, &paths);
        report.warnings.extend(left_out_warning(&patch.workspace));
        if !options.force
            && let Some(why) = why_unfinished(self.call, self.worktree, !paths.is_empty())?
        {
            let worktree = self.worktree.path.as_str().into();
            return Err(NotApplied::Unfinished { why, worktree }.into());
        }
        if paths.is_empty() && (lacking.is_empty() || options.force) {
            report.status = TaskStatus::NoChanges;
            return self.conclude(report, Disposition::Applied);
        }
        check_at_rest(&checkout)?;
        if !options.force && lacking.is_empty() {
            report.commit = merged_in(self.call, &merger, &paths)?;
            if report.commit.is_some() {
                return self.conclude_as_merged(report, &patch);
            }
        }
        if !has_completed {
            return Err(did_not_complete());
        }
        if !options.force && !lacking.is_empty() {
            let worktree = self.worktree.path.as_str().into();
            return Err(NotApplied::Incomplete { files: lacking, worktree }.into());
        }

        let foreseen = self.batch.foreseen.borrow().get(top).cloned().unwrap_or_default();
        let outcome = self.merge(&merger, &paths, &foreseen, options)?;
        if outcome.edits.is_empty() && outcome.commit.is_none() {
            return self.conclude_as_merged(report, &patch);
        }
        report.status = TaskStatus::Applied;
        report.changed_count = outcome.edits.len();
        report.files = names(outcome.edits.iter().take(MAX_LISTED_FILES).map(|edit| &edit.path));
        if !options.force {
            report.check = self.work().check().map(|check| check.command.clone());
        }
        if self.batch.is_plan {
            self.foresee(top.into(), &outcome);
            return Ok(report);
        }

        let scratch = self.batch.scratch.path();
        let watchdog = Watchdog::start(self.call, self.turns.latest.id, top, scratch);
        if !options.force {
            self.try_check(&merger, &outcome, check_time, watchdog.as_ref())?;
        }
        self.write(&merger, outcome, &patch, report)
    }

    /// For `reconcile`. Only a commit counts, since the user may just be trying uncommitted changes.
    pub(super) fn close_if_merged(&self) -> Result<Option<ExecutionId>> {
        if !self.turns.has_pending_changes() || self.disposition()?.is_some() {
            return Ok(None);
        }
        let (_lock, checkout) = self.batch.lock_checkout(self.worktree, &self.top()?)?;
        if checkout.head == self.worktree.base {
            return Ok(None);
        }
        check_at_rest(&checkout)?;
        let patch = self.patch()?;
        let merger = self.merger(&checkout, &patch, Limit::usual())?;
        let paths = merger.paths()?;
        if paths.is_empty()
            || !lacking(&patch.workspace, &paths).is_empty()
            || why_unfinished(self.call, self.worktree, true)?.is_some()
            || merged_in(self.call, &merger, &paths)?.is_none()
            // Nobody has asked for it to go, so it is not taken from under a shell or an editor.
            || !is_idle(self.call, self.worktree, None)
        {
            return Ok(None);
        }
        Ok(Some(self.conclude_as_merged(self.report(TaskStatus::AlreadyApplied), &patch)?.id))
    }

    fn patch(&self) -> Result<Patch> {
        diff(self.call, self.work())
    }

    fn merger<'a>(
        &'a self,
        checkout: &'a Checkout,
        patch: &Patch,
        limit: Limit<'a>,
    ) -> Result<Merger<'a>> {
        let unknown = || Error::NoDiff { id: self.work().id, why: "its base is unknown".into() };
        let base = patch.workspace.base.as_ref().ok_or_else(unknown)?;
        let scratch = self.batch.scratch.path();
        let mut merger = Merger::new(self.call, checkout, base, &patch.bytes, scratch, limit)?;
        if let Some(earlier) = AppliedPatch::load(&patch.workspace) {
            merger.set_earlier(&earlier.bytes, earlier.turn == self.work().id)?;
        }
        Ok(merger)
    }

    /// Keeps the patch for the case that a turn follows. If that fails, such a turn is merged whole.
    fn remember(&self, patch: &Patch) {
        if !self.batch.is_plan {
            let _ = AppliedPatch::save(&patch.workspace, self.work().id, &patch.bytes);
        }
    }

    /// Concludes a task whose changes the checkout has already.
    fn conclude_as_merged(&self, report: DecidedTask, patch: &Patch) -> Result<DecidedTask> {
        self.remember(patch);
        self.conclude(report, Disposition::Applied)
    }

    fn merge<'a>(
        &self,
        merger: &'a Merger<'a>,
        paths: &BTreeSet<OsString>,
        foreseen: &'a Foreseen,
        options: ApplyOptions,
    ) -> Result<Outcome<'a>> {
        let checkout = merger.shadow.checkout;
        let head = || match &foreseen.head {
            Some(tree) => Ok(tree.clone()),
            None => merger.tree_of(self.head(checkout)?),
        };
        let clean = |merged| match merged {
            Merged::Clean(tree) => Ok(tree),
            Merged::Conflict(files) => {
                let side = match merger.merge_into(&head()?)? {
                    Merged::Conflict(committed) if files.is_subset(&committed) => Side::Committed,
                    _ => Side::Uncommitted,
                };
                let onto = onto(self.call, checkout);
                Err(Error::from(NotApplied::Conflict { files: names(files), side, onto }))
            }
        };
        let mut present = Present::new(merger, &foreseen.files)?;
        let (merged, edits) = present.merge(paths)?;
        let tree = clean(merged)?;
        present.check_way(&edits)?;
        let mut commit = None;
        if options.commit {
            let moved =
                |from: Tree| Ok::<_, Error>(Move { to: clean(merger.merge_into(&from)?)?, from });
            let head = moved(head()?)?;
            let staged = foreseen.index.as_ref().unwrap_or(&present.staged).clone();
            let index = if staged == head.from { head.clone() } else { moved(staged)? };
            if head.from != head.to {
                commit = Some((head, index));
            }
        }
        Ok(Outcome { present, tree, edits, commit })
    }

    fn head<'a>(&self, checkout: &'a Checkout) -> Result<&'a GitObjectId> {
        let unborn = || busy(checkout, Busy::Operation("the first commit of a branch"));
        checkout.head.as_ref().ok_or_else(unborn)
    }

    fn foresee(&self, top: PathBuf, outcome: &Outcome<'_>) {
        let mut all = self.batch.foreseen.borrow_mut();
        let foreseen = all.entry(top).or_default();
        foreseen.files.extend(outcome.edits.iter().map(|it| (it.path.clone(), it.after.clone())));
        if let Some((head, index)) = &outcome.commit {
            foreseen.head = Some(head.to.clone());
            foreseen.index = Some(index.to.clone());
        }
    }

    fn try_check(
        &self,
        merger: &Merger<'_>,
        outcome: &Outcome<'_>,
        time: Duration,
        watchdog: Option<&Watchdog>,
    ) -> Result<()> {
        let (Some(check), Some(claim)) = (self.work().check(), &self.claim) else { return Ok(()) };
        let checkout = merger.shadow.checkout;
        if !claim.site.is_whole() {
            return Err(Error::from(NotApplied::CheckFailed {
                command: check.command.clone(),
                how: "cannot be run, because the worktree is gone".into(),
                output: String::new(),
                onto: onto(self.call, checkout),
            }));
        }
        let limit = merger.shadow.git.limit;
        let scan = Scan { call: self.call, scratch: self.batch.scratch.path(), limit };
        let directory = Path::new(self.work().directory().unwrap_or(&self.worktree.path));
        let trial = Trial {
            scan,
            claim,
            merger,
            present: &outcome.present,
            merged: &outcome.tree,
            watchdog,
        };
        trial.run(check, directory, time)?;
        // The check may have taken minutes, and says nothing about another commit.
        check_at_rest(checkout)?;
        if checkout.refs(&self.call.environment, limit).resolve("HEAD") != checkout.head {
            return Err(busy(checkout, Busy::Changed));
        }
        Ok(())
    }

    fn write(
        &self,
        merger: &Merger<'_>,
        outcome: Outcome<'_>,
        patch: &Patch,
        mut report: DecidedTask,
    ) -> Result<DecidedTask> {
        let checkout = merger.shadow.checkout;
        let Outcome { present, tree, edits, commit } = outcome;
        let prepare = |(head, index)| {
            PreparedCommit::new(self.call, merger, self.work(), self.head(checkout)?, &head, index)
        };
        let commit = commit.map(prepare).transpose()?;
        let commit_id = commit.as_ref().map(|commit| commit.id.clone());
        let swap = Swap::prepare(self.turns.latest.id, merger, &present, &tree, &edits, commit);
        let swap = match swap.and_then(|swap| swap.carry_out(checkout).map(|()| swap)) {
            Ok(swap) => swap,
            Err(error) => return swap::recover(self.call, checkout).and(Err(error)),
        };
        self.remember(patch);
        let finished = swap.finish(self.call, checkout);
        match finished.uncommitted {
            Some(warning) => report.warnings.push(warning),
            None => report.commit = commit_id,
        }
        if let Err(error) = finished.recorded {
            let message = format!("it is applied, but still listed ({error}). Apply it again");
            report.warnings.push(Warning::new("apply_not_recorded", message));
            return Ok(report);
        }
        Ok(self.put_away(report))
    }
}

/// The changed paths of which the patch has nothing, such as a submodule. A file that is named only
/// because Git converts it is in the patch as Git would commit it, which is what a merge would bring.
fn lacking(workspace: &Workspace, in_patch: &BTreeSet<OsString>) -> Vec<String> {
    let mut lacking = workspace.not_in_diff.clone();
    if workspace.more_not_in_diff == 0 {
        lacking.retain(|path| !in_patch.contains(OsStr::new(path)));
    }
    lacking
}

fn left_out_warning(workspace: &Workspace) -> Option<Warning> {
    let path = "the worktree, which is set aside".into();
    incomplete_diff_warning(&Workspace { path, ..workspace.clone() })
}
