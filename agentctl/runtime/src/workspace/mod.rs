//! The Git checkout in which work runs: a worktree of its own if it asks, and what it changes there.
//!
//! Each part uses only those above it.
//!
//! | Part | Job |
//! |---|---|
//! | `git` | Runs Git, either as the user would or so that it starts nothing that work has configured. |
//! | `changes` | Notes how a checkout's files began, and says how they differ now. |
//! | `worktree` | Plans, makes and removes worktrees. |
//! | `tracker` | What an owner does before and after a turn. |
//! | `checked_files` | Says which files a check has run on, and whether they have changed since. |
//! | `freshness` | Says which files have changed since a command started. |
//! | `diff` | Answers `agentctl diff`. |
//! | `apply` | Merges a worktree's changes into the user's checkout, or gives them up. |

mod apply;
mod changes;
mod checked_files;
mod diff;
mod dir_lock;
mod disk;
mod freshness;
mod git;
mod sharing;
mod tracker;
mod worktree;

pub use self::apply::watchdog;
pub(crate) use self::apply::{Batch, notice_merged};
pub use self::checked_files::changed_since_check;
pub(crate) use self::checked_files::{CheckedFiles, FilesAfterCheck};
pub use self::diff::incomplete_diff_warning;
pub(crate) use self::diff::{diff, warnings};
pub use self::freshness::{ChangedFiles, Freshness};
pub(crate) use self::git::{LOCATION_VARIABLES, path_out_of_reach};
pub(crate) use self::sharing::shared_with_others;
pub(crate) use self::tracker::{ChangeTracker, sweep_leftovers};
pub(crate) use self::worktree::missing_for_next_turn;
pub use self::worktree::record_or_stand_in;
pub(crate) use self::worktree::sweep_after_guest;
pub(crate) use self::worktree::{WorktreePlan, ensure_worktree, plan_worktree, stand_in};
pub use self::worktree::{WorktreeRequest, kept_worktrees, sweep_worktrees};
pub use self::worktree::{delete_set_aside, list_set_aside};
