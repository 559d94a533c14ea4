//! What agentctl does, apart from how it is asked and how it answers.
//!
//! A front end makes one [`Runtime`], and one [`Call`] for each request. Functions here take the
//! call and return values: plain [`documents`], a delivery to acknowledge, or an [`Error`]. They
//! print nothing, never exit, read nothing from the process's own environment, and install no
//! signal handler, so one process can serve many callers at once. The exceptions are
//! [`owner::serve`] and [`notify::serve`], each of which is the whole life of its own process.
//!
//! `docs/architecture.md` says what each module is for, and which may use which.
//!
//! The crate is internal to agentctl, and has no stable API.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod call;
pub mod collect;
pub mod control;
pub mod decide;
pub mod documents;
pub mod launch;
pub mod logs;
pub mod notify;
pub mod owner;
pub mod platform;
pub mod query;
pub mod remote;
pub mod resume;
pub mod server;
pub mod sessions;
pub mod task;
pub mod workspace;

pub use call::confinement::Confinement;
pub use call::error::{Error, PathError, Result, Stopped};
pub use call::tool_limits::ToolLimits;
pub use call::{Call, Client, NamedCaller, Observer, Options, Runtime};
