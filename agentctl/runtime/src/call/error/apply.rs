//! Why a worktree's changes were not applied, discarded or brought back.

use std::path::PathBuf;

use agentctl_journal::internal::State;

use crate::documents::{Code, Problem};

const MAX_NAMED: usize = 10;
const MAX_LISTED: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum NotApplied {
    #[error(
        "it has no worktree, so whatever it changed is already where it ran. Launch work with \
         --worktree to apply or discard it later"
    )]
    NoWorktree,
    #[error(
        "its repository is no longer at {}. Move it back, or take the files from {} and then \
         discard it",
        repository.display(),
        worktree.display()
    )]
    RepositoryMoved { repository: PathBuf, worktree: PathBuf },
    #[error(
        "the checkout that it was made from is no longer at {}. Put it back, or pipe `diff` into \
         `git apply` in another and then discard it",
        .0.display()
    )]
    CheckoutGone(PathBuf),
    #[error("{} {why}", top.display())]
    CheckoutBusy { top: PathBuf, why: Busy },
    #[error("its changes conflict with {side} in {}. {}", named(files), side.next_step())]
    Conflict { files: Vec<String>, side: Side, onto: String },
    #[error("{} cannot be replaced: {why}", named(files))]
    InTheWay { files: Vec<String>, why: Obstacle },
    #[error("the work did not complete (its state is {0}). Pass --force to apply it anyway")]
    DidNotComplete(State),
    #[error(
        "its check fails on the merged files (`{command}` {how}). Pass --force to apply it anyway"
    )]
    CheckFailed { command: String, how: String, output: String, onto: String },
    #[error(
        "Git cannot carry its changes to {}. Take those from {}, and pass --force to apply the rest",
        named(files),
        worktree.display()
    )]
    Incomplete { files: Vec<String>, worktree: PathBuf },
    #[error(
        "its worktree {why}, so the files there are not all of its work. Put that right in {}, or \
         pass --force to apply them as they are",
        worktree.display()
    )]
    Unfinished { why: Unfinished, worktree: PathBuf },
    #[error("its changes were discarded. Bring them back first")]
    Discarded,
    #[error(
        "nothing of it is set aside. A worktree is kept for seven days, or until `data cleanup`"
    )]
    NotSetAside,
    #[error("its branch {0} has been made again since. Rename that one first")]
    BranchTaken(String),
    #[error("applying needs Git 2.38 or later, and this is {0}. Upgrade Git")]
    GitTooOld(String),
}

/// What the person is in the middle of.
#[derive(Debug, thiserror::Error)]
pub enum Busy {
    #[error("has {0} in progress. Finish or abort it first")]
    Operation(&'static str),
    #[error("has unresolved conflicts. Resolve them first")]
    Unmerged,
    #[error("is in use by Git. Try again, or if no Git is running, remove {}", .0.display())]
    Locked(PathBuf),
    #[error("changed while the changes were being merged. Try again")]
    Changed,
}

/// What the work has left its worktree in the middle of.
#[derive(Debug, thiserror::Error)]
pub enum Unfinished {
    #[error("has {0} in progress")]
    Operation(&'static str),
    #[error("has left the branch {0}, which holds its commits")]
    LeftBranch(String),
}

/// What the work's changes conflict with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Side {
    #[error("later commits")]
    Committed,
    #[error("uncommitted changes")]
    Uncommitted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Obstacle {
    #[error("something that Git does not track is in the way. Move it")]
    Untracked,
    #[error("your sparse checkout leaves it out. Add it with `git sparse-checkout add`")]
    OutsideCone,
    #[error("it cannot be read, or its filter fails or may not be run. Merge it by hand")]
    Unreadable,
    #[error(
        "your copy has content that its filter hides from Git, which would be lost. Save it, and \
         check the file out again"
    )]
    Filtered,
}

impl Side {
    fn next_step(self) -> &'static str {
        match self {
            Self::Committed => "Have the work rebased",
            Self::Uncommitted => {
                "Commit those and have the work rebased, or move them out of the way"
            }
        }
    }
}

impl NotApplied {
    pub(crate) fn explain(&self) -> Problem {
        use Code::{
            CapabilityUnavailable, Conflict, DependencyUnavailable, InvalidState, NotFound,
        };
        let new = |code, diagnostic| Problem::new(code, diagnostic, self.to_string());
        let with_files = |diagnostic, files: &[String]| {
            new(Conflict, diagnostic).detail("files", &files[..files.len().min(MAX_LISTED)])
        };
        match self {
            Self::NoWorktree => new(CapabilityUnavailable, "no_worktree"),
            Self::RepositoryMoved { .. } => new(InvalidState, "repository_moved"),
            Self::CheckoutGone(_) => new(InvalidState, "checkout_gone"),
            Self::CheckoutBusy { .. } => new(InvalidState, "checkout_busy").retryable(),
            Self::Conflict { files, side, onto } => with_files("apply_conflict", files)
                .detail("onto", onto)
                .detail("uncommitted", *side == Side::Uncommitted),
            Self::InTheWay { files, .. } => with_files("apply_conflict", files),
            Self::DidNotComplete(state) => {
                new(InvalidState, "apply_unverified").detail("state", state)
            }
            Self::CheckFailed { output, onto, .. } => new(InvalidState, "apply_unverified")
                .detail("check_output", output)
                .detail("onto", onto),
            Self::Incomplete { files, .. } => with_files("apply_incomplete", files),
            Self::Unfinished { .. } => new(InvalidState, "worktree_unfinished"),
            Self::Discarded => new(InvalidState, "changes_discarded"),
            Self::NotSetAside => new(NotFound, "not_set_aside"),
            Self::BranchTaken(_) => new(Conflict, "branch_exists"),
            Self::GitTooOld(_) => new(DependencyUnavailable, "git_too_old"),
        }
    }
}

fn named(files: &[String]) -> String {
    match files.split_at_checked(MAX_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => files.join(", "),
    }
}
