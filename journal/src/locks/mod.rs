//! Kernel locks: the only proof that an owner or a waiter is alive.
//!
//! A holder locks its file exclusively. Other processes probe it with a shared lock, so one probe
//! never mistakes another for the holder.

pub(crate) mod flock;
mod loan;
mod opened;
mod owner;
mod reminder;
mod sender;
mod unread;
mod waiter;

pub use flock::{TransientLock, take_turn};
pub use loan::{Loan, LoanLock, Until};
pub use owner::OwnerLock;
pub use waiter::{LeftBehind, Waiter, WaiterLink, WaiterLock, Watch};
