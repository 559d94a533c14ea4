//! The guard against real journals and real locks.
//!
//! Nothing here starts a process: between its fork and its exec, a child would keep alive the
//! locks that another test has just dropped.

mod adopted;
mod budgets;
mod cost;
mod decisions;
mod dispositions;
mod embedding;
mod exits;
mod expiry;
mod flips;
mod histories;
mod library;
mod limits;
mod model;
mod transitions;
mod verifying;
mod world;
