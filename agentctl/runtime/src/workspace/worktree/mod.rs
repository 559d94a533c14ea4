//! Makes worktrees, and removes those that hold nothing. A worktree with any work in it is never removed.

mod history;
mod make;
mod plan;
mod remove;
mod restart;
mod site;

pub(super) use self::history::own_base;
pub(crate) use self::make::ensure_worktree;
pub use self::plan::WorktreeRequest;
pub(crate) use self::plan::{WorktreePlan, plan_worktree};
pub use self::remove::sweep_worktrees;
pub(super) use self::remove::{is_idle, remove_if_empty, sweep_unfinished};
pub(super) use self::site::Site;
pub use self::site::kept_worktrees;
