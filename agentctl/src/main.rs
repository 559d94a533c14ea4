//! The `agentctl` command: the front ends of `agentctl-runtime`, and all rendering.
//!
//! A command returns a [`Reply`] and prints nothing. [`main`] prints the reply, and only then
//! acknowledges the delivery that it held, so no command can get that order wrong.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod args;
mod cli;
mod collect;
mod commands;
mod doctor;
mod help;
mod hook;
mod launch;
mod output;
mod panics;
mod setup;
mod text;
mod waiting;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use agentctl_runtime::Call;
use agentctl_runtime::documents::Warning;
use clap::CommandFactory;

use crate::cli::Cli;
use crate::commands::Command;
use crate::output::{Format, Reply};

fn main() -> ExitCode {
    // A write past the file size limit must fail, not kill. Unlike ignoring the signal, catching it
    // is not passed on to the work.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());

    let argv: Vec<OsString> = std::env::args_os().collect();
    let (command, call, format) = match cli::parse(&argv) {
        Ok(parsed) => parsed,
        Err((reply, _)) if cli::names_hook(&argv) => return hook::print(*reply),
        Err((reply, format)) => return output::print(*reply, format).status.into(),
    };
    let is_hook = matches!(command, Command::Hook(_));
    let reply = panics::contain(format, is_hook, || command.run(&call, format, Cli::command));
    let reply = reply.unwrap_or_else(|error| call.explain(&error).into());
    let status = if is_hook { hook::print(reply) } else { deliver(reply, &call, format) };
    call.journal().abandon();
    status
}

/// Prints a reply. If all of it reached stdout, acknowledges the results that it held.
fn deliver(mut reply: Reply, call: &Call, format: Format) -> ExitCode {
    let delivery = reply.delivery.take();
    let printed = output::print(reply, format);
    panics::answered(printed.status);
    if let Some(delivery) = delivery.filter(|_| printed.is_whole) {
        // The caller already has its one document, so a failure can only go to stderr.
        let warnings =
            agentctl_runtime::collect::acknowledge(call, delivery).unwrap_or_else(|error| {
                let message = format!(
                    "delivered, but not marked collected: {}",
                    call.explain(&error).message
                );
                vec![Warning::new("acknowledgement_failed", message)]
            });
        output::write_stderr(&text::notes(None, &warnings, &[]));
    }
    printed.status.into()
}
