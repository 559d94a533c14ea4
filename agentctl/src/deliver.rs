//! Prints a reply, and acknowledges its results only if its reader can have got them.
//!
//! Doubt costs a second reading, never a result: the reply is printed all the same, with a warning
//! and a command that fits, and the work stays open.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use agentctl_guard::Delivery;
use agentctl_harness::CLIS;
use agentctl_runtime::collect::output_reader::Reader;
use agentctl_runtime::collect::{late_reader, output_reader};
use agentctl_runtime::documents::{Action, Awaited, NextAction, WaitFlags, Warning};
use agentctl_runtime::platform::Receipt;
use agentctl_runtime::{Call, ToolLimits, collect, platform};

use crate::brief::Brief;
use crate::output::{self, Format, Printed, Rendered, Reply};
use crate::{panics, text, waiting};

/// Some programs read a command's output only once it has exited, so this wait has to be short.
const WAIT_FOR_FIRST_READ: Duration = Duration::from_millis(250);
/// A reader that has begun is given longer to go on.
const WAIT_FOR_NEXT_READ: Duration = Duration::from_secs(2);

/// Why the reader may not get what is printed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    TooLong,
    TooLate,
    Discarded,
    LeftBehind,
    Piped,
}

/// Returns the exit status.
pub fn deliver(mut reply: Reply, call: &Call, format: Format) -> u8 {
    waiting::end();
    let rendered = reply.render(format, Some(call));
    let Some(delivery) = reply.delivery.take().filter(|it| it.open().next().is_some()) else {
        return output::print(&rendered).status;
    };
    let room = call.tool_limits().map(|tool| tool.less(output::bytes_taken(call)));
    let doubt = doubt_about_reader(call, format, &delivery).or(doubt_about_size(room, &rendered));
    if let Some(doubt) = doubt {
        let again = command_that_fits(call, &delivery, reply.again.take());
        return print_uncollected(reply, call, format, doubt, again);
    }

    let printed = output::print(&rendered);
    panics::answered(printed.status);
    if !printed.is_whole {
        return printed.status;
    }
    let receipt = output::raw(io::stdout()).map_or(Receipt::Lost, |stdout| wait_briefly(&stdout));
    if receipt == Receipt::Lost {
        return Printed::failed(io::Error::other("its reader left before the end")).status;
    }
    // Printing can block for a long time, and a pipeline may only now be complete.
    let notes = match doubt_about_reader(call, format, &delivery) {
        Some(Doubt::Piped) => {
            let notes = notes_for_pipeline(call, command_that_fits(call, &delivery, reply.again));
            let _ = output::write_stdout(notes.as_bytes());
            notes
        }
        Some(doubt) => {
            let again = command_that_fits(call, &delivery, reply.again);
            text::notes(None, &[doubt.warning()], &[again])
        }
        None if receipt == Receipt::Read => text::notes(None, &acknowledge(call, delivery), &[]),
        None => {
            let left = late_reader::spawn_acknowledger(call, &delivery, time_left(call));
            text::notes(None, left.err().map(not_acknowledged).as_slice(), &[])
        }
    };
    // The caller already has its one document, so this goes to stderr.
    output::write_stderr(&notes);
    printed.status
}

/// Prints a reply that collects nothing, with the reason and the command `again` that would.
fn print_uncollected(
    mut reply: Reply,
    call: &Call,
    format: Format,
    doubt: Doubt,
    again: NextAction,
) -> u8 {
    // The same command again would end the same way, so it is no longer offered.
    reply.next_actions.clear();
    reply.failure.iter_mut().for_each(|problem| problem.next_actions.clear());
    // One tool or filter keeps only the start of an output and another only its end, so a reply
    // that may be cut has the warning at both.
    if doubt == Doubt::Piped {
        let notes = notes_for_pipeline(call, again);
        output::write_stderr(&notes);
        let mut rendered = reply.render(format, Some(call));
        rendered.stdout.extend(notes.bytes());
        return output::print(&rendered).status;
    }
    if doubt == Doubt::TooLong {
        output::write_stderr(&text::notes(None, &[doubt.warning()], std::slice::from_ref(&again)));
    }
    output::print(&reply.warn([doubt.warning()]).suggest([again]).render(format, Some(call))).status
}

/// Here the warning comes after the command, so that even `tail -1` shows it.
fn notes_for_pipeline(call: &Call, mut again: NextAction) -> String {
    again.label = "To collect it, run this with no pipe".into();
    let brief = Brief::of(call);
    brief.action(&again) + &brief.warnings(&[Doubt::Piped.warning()])
}

/// Waits for the reader for as long as it is seen to be reading.
fn wait_briefly(stdout: &File) -> Receipt {
    let mut give_up = Instant::now() + WAIT_FOR_FIRST_READ;
    let mut before = None;
    Receipt::wait(stdout, |unread| {
        if before.replace(unread).is_some_and(|before| unread < before) {
            give_up = Instant::now() + WAIT_FOR_NEXT_READ;
        }
        Instant::now() < give_up
    })
}

pub fn acknowledge(call: &Call, delivery: Delivery) -> Vec<Warning> {
    collect::acknowledge(call, delivery)
        .unwrap_or_else(|error| vec![not_acknowledged(&call.explain(&error).message)])
}

fn not_acknowledged(cause: impl std::fmt::Display) -> Warning {
    Warning::new("acknowledgement_failed", format!("delivered, but not marked collected: {cause}"))
}

pub fn doubt_about_size(room: Option<ToolLimits>, rendered: &Rendered) -> Option<Doubt> {
    let both = String::from_utf8_lossy(&rendered.stdout) + &*rendered.stderr;
    (!room?.passes(&both, rendered.status)).then_some(Doubt::TooLong)
}

/// Why whoever asked for `delivery`, in a shell or through MCP, may not get what is written to
/// stdout. Ask before writing, so that the reply can say so, and again before acknowledging.
pub fn doubt_about_reader(call: &Call, format: Format, delivery: &Delivery) -> Option<Doubt> {
    // Whoever sends a signal or cancels a call has stopped listening.
    if call.interrupt.raised().is_some() {
        return Some(Doubt::TooLate);
    }
    let is_agent = call.tool_limits().is_some();
    // A person is watching.
    if !is_agent && io::stdout().is_terminal() {
        return None;
    }
    // A server's streams belong to its client, and say nothing about the caller of one tool.
    let outputs: Vec<File> = match call.client {
        Some(_) => Vec::new(),
        None => {
            [output::raw(io::stdout()), output::raw(io::stderr())].into_iter().flatten().collect()
        }
    };
    if delivery.was_left_behind() || output_reader::turn_has_ended(call, &outputs) {
        return Some(Doubt::LeftBehind);
    }
    if time_left(call) == Some(Duration::ZERO) {
        return Some(Doubt::TooLate);
    }
    let stdout = outputs.first()?;
    if is_agent && is_null_device(stdout) {
        return Some(Doubt::Discarded);
    }
    // JSON and an answer's bytes are made for programs, so a program that reads them has got them.
    let is_for_model = format == Format::Brief || (format == Format::Text && is_agent);
    (is_for_model && is_piped(stdout, is_agent)).then_some(Doubt::Piped)
}

/// Whether a command stands between this one and the model, and may drop any part of the output.
fn is_piped(stdout: &File, is_agent: bool) -> bool {
    match Reader::of(stdout) {
        Reader::NextCommand => true,
        // A script may well pass on what it has captured, but a model does not see a variable.
        Reader::Shell if is_agent => true,
        // Whoever takes all of the output waits for its end, so a reader that has gone was a filter.
        Reader::Shell | Reader::Caller => platform::has_hung_up(stdout.as_fd()),
    }
}

fn is_null_device(output: &File) -> bool {
    let identity = |file: std::fs::Metadata| (file.dev(), file.ino());
    let null = std::fs::metadata("/dev/null").map(identity);
    null.is_ok_and(|null| output.metadata().is_ok_and(|output| identity(output) == null))
}

/// How much longer the calling tool listens, if it ever stops. It starts its clock before agentctl
/// does, so a tenth of its time is kept in hand.
fn time_left(call: &Call) -> Option<Duration> {
    let limit = call.tool_limits()?.listens_for?;
    Some((limit - limit / 10).saturating_sub(age_of_tool_call(call)))
}

/// A shell tool's clock has also been running during earlier commands of the same line.
fn age_of_tool_call(call: &Call) -> Duration {
    if call.client.is_some() {
        return call.started.elapsed();
    }
    let names = CLIS.iter().filter_map(|cli| cli.shell_tool.as_ref()?.call_variable);
    let shells = names
        .filter_map(|name| platform::head_start_of_shell(name, &call.environment.variable(name)?));
    call.started.elapsed() + shells.max().unwrap_or_default()
}

/// `again` is what repeats the reply, if that is more than awaiting its first result.
pub fn command_that_fits(call: &Call, delivery: &Delivery, again: Option<Action>) -> NextAction {
    let action = again.unwrap_or_else(|| {
        let first = delivery.results().iter().take(1).map(|first| first.id()).collect();
        let flags = WaitFlags { follow: delivery.results().len() > 1, ..WaitFlags::default() };
        Action::Await(Awaited::Named(first), flags)
    });
    call.suggest().offer_in_brief("Read it in a form that fits, which collects it", action)
}

impl Doubt {
    pub fn warning(self) -> Warning {
        let (cause, why) = match self {
            Self::TooLong => ("too_long", "this output is more than the calling tool passes on"),
            Self::TooLate => ("too_late", "the calling tool may have stopped listening"),
            Self::Discarded => ("discarded", "this output goes to /dev/null"),
            Self::LeftBehind => ("left_behind", "the turn that ran this command has ended"),
            Self::Piped => ("piped", "another command takes this output and may drop part of it"),
        };
        let message = format!("{why}, so nothing here is marked collected");
        Warning::new("result_left_uncollected", message).detail("cause", cause)
    }
}
