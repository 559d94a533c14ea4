//! Lets the person at a terminal answer what the agent of a foreground launch asks.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use agentctl_harness::Response;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{AgentRequest, RequestKind};
use agentctl_runtime::control::answer::{MAX_ANSWER_TEXT_BYTES, answer};
use agentctl_runtime::documents::Code;
use agentctl_runtime::{Call, Error, Result};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{FlushArg, tcflush};
use nix::unistd::{getpgrp, read, tcgetpgrp};

use crate::output::{self, Reply};
use crate::text::{self, Page};

/// How often it looks whether the request still waits, in milliseconds.
const LOOK_INTERVAL: u16 = 200;

/// What came of waiting for a line.
enum Typed {
    Line(String),
    /// The request has been answered elsewhere or withdrawn, or the work has ended.
    TooLate,
    EndOfInput,
}

/// Waits again after each request that is answered here. With no person to ask, the wait's own
/// reply has the request.
pub(super) fn while_answering(call: &Call, wait: impl Fn() -> Result<Reply>) -> Result<Reply> {
    loop {
        let reply = wait()?;
        let Some((id, request)) = first_request(&reply) else { return Ok(reply) };
        if !has_person(call) || !ask(call, id, &request)? {
            return Ok(reply);
        }
    }
}

fn first_request(reply: &Reply) -> Option<(ExecutionId, AgentRequest)> {
    let problem = reply.failure.as_ref().filter(|it| it.code == Code::AttentionRequired)?;
    let id = problem.details.more.get("execution_id")?.as_str()?.parse().ok()?;
    Some((id, problem.requests().into_iter().next()?))
}

/// Some agents' shell tools have a terminal too, and a job in the background may not read its own.
fn has_person(call: &Call) -> bool {
    call.tool_limits().is_none()
        && io::stderr().is_terminal()
        && tcgetpgrp(io::stdin()) == Ok(getpgrp())
}

/// Returns false if the person has closed the input instead.
fn ask(call: &Call, id: ExecutionId, request: &AgentRequest) -> Result<bool> {
    // What was typed before the request was shown is no answer to it.
    let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
    let mut page = Page::for_stderr();
    text::requests::show(&mut page, std::slice::from_ref(request));
    output::write_stderr(&page.finish());
    loop {
        output::write_stderr(prompt(request));
        let line = match read_line(call, id, request)? {
            Typed::Line(line) => line,
            Typed::TooLate => {
                output::write_stderr("\nIt no longer waits for this answer.\n");
                return Ok(true);
            }
            Typed::EndOfInput => return Ok(false),
        };
        let Some(response) = response_to(request, line.trim()) else { continue };
        match answer(call, id, Some(&request.id), &response) {
            Ok(_) => {}
            Err(error @ Error::NotAnswered { .. }) => {
                output::write_stderr(&format!("{}\n", text::neutralise(&error.to_string())));
            }
            Err(error) => return Err(error),
        }
        return Ok(true);
    }
}

fn prompt(request: &AgentRequest) -> &'static str {
    match request.kind {
        RequestKind::Question if request.options.is_empty() => "Your answer: ",
        RequestKind::Question => "A number, or your own answer: ",
        RequestKind::Permission if request.can_be_allowed() => {
            "Allow it once? [y, n, or n REASON] "
        }
        RequestKind::Permission => "Deny it? [n, or n REASON] ",
    }
}

/// `None` if the line is no answer. There is no default, so a stray Enter decides nothing.
fn response_to(request: &AgentRequest, line: &str) -> Option<Response> {
    if request.kind == RequestKind::Question {
        let place = line.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        let text = place.and_then(|place| request.options.get(place)).map_or(line, String::as_str);
        return (!text.is_empty()).then(|| Response::Text(text.into()));
    }
    let (word, reason) = line.split_once(' ').unwrap_or((line, ""));
    match (word.to_lowercase().as_str(), reason.trim()) {
        ("y" | "yes", "") if request.can_be_allowed() => Some(Response::Allow),
        ("n" | "no", "") => Some(Response::Deny(None)),
        ("n" | "no", reason) => Some(Response::Deny(Some(reason.into()))),
        _ => None,
    }
}

/// A terminal gives one line to each read, so nothing is kept back for a later request.
fn read_line(call: &Call, id: ExecutionId, request: &AgentRequest) -> Result<Typed> {
    let stdin = io::stdin();
    loop {
        call.check_stopped()?;
        if poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], LOOK_INTERVAL) == Ok(1) {
            let mut line = vec![0; MAX_ANSWER_TEXT_BYTES];
            return Ok(match read(&stdin, &mut line) {
                Ok(length @ 1..) => Typed::Line(String::from_utf8_lossy(&line[..length]).into()),
                Ok(0) | Err(_) => Typed::EndOfInput,
            });
        }
        let work = call.read(|snapshot| Ok(snapshot.execution(id)?))?;
        if !work.requests.contains(request) {
            return Ok(Typed::TooLate);
        }
    }
}
