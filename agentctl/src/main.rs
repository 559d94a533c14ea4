//! The `agentctl` command.
//!
//! A command returns a [`Reply`] and prints nothing. [`output`] prints the reply
//! and only then acknowledges what it held, so no command can get that order wrong.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod args;
mod caller;
mod cli;
mod commands;
mod config;
mod context;
mod doctor;
mod documents;
mod error;
mod help;
mod hook;
mod input;
mod launch;
mod logs;
mod lookout;
mod notify;
mod output;
mod owner;
mod panics;
mod platform;
mod program;
mod remote;
mod sandbox;
mod setup;
mod surroundings;
mod text;
mod wait;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use agentctl_harness as harness;

use crate::commands::Command;
use crate::output::Reply;

fn main() -> ExitCode {
    platform::keep_freed_memory();
    // A write past the file size limit must fail, not kill. Unlike ignoring the signal, catching it
    // is not passed on to the work.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());

    let argv: Vec<OsString> = std::env::args_os().collect();
    let (command, context) = match cli::parse(&argv) {
        Ok(parsed) => parsed,
        Err((reply, _)) if cli::names_hook(&argv) => return hook::print(*reply),
        Err((reply, format)) => return output::print(*reply, format),
    };
    let is_hook = matches!(command, Command::Hook(_));
    let reply = panics::contain(context.format, is_hook, || command.run(&context));
    let reply = reply.unwrap_or_else(Reply::from);
    let status = if is_hook { hook::print(reply) } else { output::deliver(reply, &context) };
    context.journal.abandon();
    status
}
