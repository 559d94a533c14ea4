//! Makes worktrees, removes those that hold nothing, and sets aside those whose changes are settled.

mod applied;
mod aside;
mod claim;
mod history;
mod include;
mod make;
mod parking;
mod plan;
mod remove;
mod restart;
mod site;
mod stand_in;
mod unfinished;

pub(super) use self::applied::AppliedPatch;
pub(super) use self::aside::{bring_back, find_set_aside, set_aside};
pub use self::aside::{delete_set_aside, list_set_aside};
pub(super) use self::claim::Claim;
pub(super) use self::history::own_base;
pub(crate) use self::make::{Mishaps, ensure_worktree};
pub(super) use self::parking::{Loan, begin_copy, park, unpark};
pub use self::plan::WorktreeRequest;
pub(crate) use self::plan::{WorktreePlan, plan_worktree};
pub(crate) use self::remove::sweep_after_guest;
pub use self::remove::sweep_worktrees;
pub(super) use self::remove::{Removal, is_idle, remove_if_empty, sweep_unfinished};
pub(crate) use self::restart::missing_for_next_turn;
pub(super) use self::site::Site;
pub(super) use self::site::directory;
pub use self::site::kept_worktrees;
pub(super) use self::stand_in::is_stand_in;
pub use self::stand_in::record_or_stand_in;
pub(crate) use self::stand_in::stand_in;
pub(super) use self::unfinished::why_unfinished;
