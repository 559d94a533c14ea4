//! A scripted model server, and the real agent CLIs wired to it.
//!
//! A test plays the model. Whichever API a CLI speaks, its request reaches the test's script as
//! a [`Conversation`], and the script's [`Reply`] goes back in that API's terms:
//!
//! ```
//! use agentctl_testkit::{ModelServer, Reply};
//!
//! let server = ModelServer::start(|conversation| {
//!     if conversation.ends_with_shell_result() { Reply::say("done") } else { Reply::shell("ls") }
//! });
//! assert!(server.url().starts_with("http://127.0.0.1:"));
//! ```
//!
//! [`RealCli::configure`] points a CLI at that URL. Tests that do so need `tests/install-clis`
//! once, and run under `tests/offline`. [`Terminal`] runs a CLI in its terminal UI.

#![warn(missing_docs)]

mod conversation;
mod directives;
mod http;
mod offers;
mod outage;
mod processes;
mod real_cli;
mod reply;
mod server;
mod terminal;
mod wire;

pub use conversation::{Conversation, Entry, Tool};
pub use directives::{follow_directives, long_text};
pub use offers::{NO_MORE_OFFERS, follow_offers, offered_commands};
pub use outage::Outage;
pub use processes::{Process, processes_in};
pub use real_cli::{Environment, ExtraCli, RealCli, inspector};
pub use reply::Reply;
pub use server::{ModelRequest, ModelServer};
pub use terminal::{Terminal, Tui};
