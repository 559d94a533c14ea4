//! What other processes do about work that has an owner: reach it, queue it, cancel it, and finish
//! what it left undone if it dies.

pub mod answer;
pub mod cancel;
pub mod go_now;
pub(crate) mod housekeeping;
pub(crate) mod owner_note;
pub mod reconcile;
pub mod send;
pub(crate) mod slots;
pub mod steer;
pub(crate) mod wait_monitor;
