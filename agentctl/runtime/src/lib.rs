//! What agentctl does, apart from how it is asked and how it answers.
//!
//! A front end makes one [`Runtime`], and one [`Call`] for each request. Functions here take the
//! call and return values: plain [`documents`], a delivery to acknowledge, or an [`Error`]. They
//! print nothing, never exit, read nothing from the process's own environment, and install no
//! signal handler, so one process can serve many callers at once. The exceptions are
//! [`owner::serve`] and [`notify::serve`], each of which is the whole life of its own process.
//!
//! The crate is internal to agentctl, and has no stable API.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

// What a call is made of.
mod call;
pub mod caller;
pub mod caller_shell;
pub mod config;
mod confinement;
pub mod environment;
pub mod reader;
mod tool_limits;

// What it can do.
pub mod cancel;
mod choice;
pub mod collect;
pub mod launch;
pub mod open;
pub mod query;
pub mod reconcile;
pub mod sessions;

// What it answers with.
pub mod documents;
mod error;
mod explain;
pub mod suggest;

// The processes that it starts, and the other end of `ssh`.
pub mod handoff;
pub mod notify;
pub mod owner;
pub mod remote;
pub mod server;

mod access;
pub mod duration;
mod housekeeping;
pub mod input;
pub mod logs;
pub mod lookup;
mod monitor;
mod owner_note;
pub mod platform;
pub mod program;
mod reference;
mod relocate;
pub mod sandbox;
mod scheduling;
mod slots;
pub mod task;
pub mod workspace;

pub use call::{Call, Client, NamedCaller, Observer, Options, Runtime};
pub use confinement::Confinement;
pub use error::{Error, PathError, Result, Stopped};
pub use tool_limits::ToolLimits;
