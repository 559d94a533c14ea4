//! The `agentctl` command: the front ends of `agentctl-runtime`, and all rendering.
//!
//! A command returns a [`Reply`](output::Reply) and prints nothing. [`deliver()`] prints the reply, and only then
//! acknowledges the delivery that it held, so no command can get that order wrong.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod args;
mod brief;
mod cli;
mod collect;
mod commands;
mod deciding;
mod deliver;
mod doctor;
mod filter;
mod help;
mod hook;
mod launch;
mod mcp;
mod output;
mod panics;
mod pattern;
mod probe;
mod setup;
mod text;
mod waiting;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use clap::CommandFactory;

use crate::cli::Cli;
use crate::commands::Command;
use crate::deliver::deliver;

fn main() -> ExitCode {
    // A write past the file size limit must fail, not kill. Unlike ignoring the signal, catching it
    // is not passed on to the work.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());

    let argv: Vec<OsString> = std::env::args_os().collect();
    let (command, call, format) = match cli::parse(&argv) {
        Ok(parsed) => parsed,
        Err((reply, _)) if cli::names_hook(&argv) => return hook::print(*reply),
        Err((reply, format)) => return output::print(&reply.render(format, None)).status.into(),
    };
    if matches!(command, Command::Owner) {
        panics::keep_for_doctor(&call);
    }
    let is_hook = matches!(command, Command::Hook(_));
    let reply = panics::contain(format, is_hook, || match &command {
        // The server is a front end beside the commands, and uses some of them.
        Command::Mcp(args) => {
            mcp::serve(&call, args.call_limit.map(|limit| limit.0), args.collect_only)
        }
        _ => command.run(&call, format, Cli::command),
    });
    let reply = reply.unwrap_or_else(|error| call.explain(&error).into());
    let status = if is_hook { hook::print(reply) } else { deliver(reply, &call, format).into() };
    call.journal().abandon();
    status
}
