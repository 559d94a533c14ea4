//! Runs the user's `git`.
//!
//! agentctl runs outside every sandbox, in checkouts that sandboxed agents have written. Git starts
//! whatever programs its settings name, so there are three ways to run it:
//!
//! - [`Git::as_user`] has all of the user's settings and hooks. It only makes worktrees.
//! - [`Git::for_repository`] runs no hook. It reads and writes refs, and never looks at a file of the checkout.
//! - [`Shadow`] looks at files. It has a Git directory of its own, and only the settings that
//!   [`Checkout`] noted before the work began.

mod checkout;
mod command;
mod operation;
mod shadow;
mod trust;

pub(super) use agentctl_guard::internal::git_dir_of;

pub(super) use self::checkout::Checkout;
pub(crate) use self::command::LOCATION_VARIABLES;
pub(super) use self::command::{Git, Limit, Running, items};
pub(super) use self::operation::operation_in_progress;
pub(super) use self::shadow::Shadow;
pub(super) use self::trust::Writable;
pub(crate) use self::trust::path_out_of_reach;
