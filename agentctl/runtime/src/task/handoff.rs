//! Both ends of the socket between a launcher and its owner: one order in, one receipt out.
//!
//! Nothing goes through argv, so a prompt is never visible to other users.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use agentctl_guard::internal::{Admission, Interruption, Request};
use agentctl_journal::internal::{Execution, HostId};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::Call;
use crate::call::error::{Error, Result, Stopped};
use crate::documents::{Problem, json_line};
use crate::platform;
use crate::platform::ProcessIdentity;

pub const SUBCOMMAND: &str = "__owner";
/// A launcher can outlive an upgrade, and then starts an owner of another version, which refuses
/// the order. Raise this whenever an order or a receipt changes.
const ORDER_VERSION: u32 = 3;
/// While it waits for the journal, an owner sends an empty line this often.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// If the owner sends nothing for this long, the launcher treats the receipt as lost.
const MAX_SILENCE: Duration = Duration::from_secs(25);

#[derive(Debug)]
pub(crate) struct Order {
    pub request: Request,
    /// `None` for a turn of an agent, whose recipe says what to run.
    pub command: Option<CommandLine>,
    /// What to keep in its place, if it has the values of variables in it.
    pub command_to_keep: Option<CommandLine>,
    pub prompt: Vec<u8>,
    /// The processes of the calling session, if the work is to be cancelled once they have ended.
    pub ends_with: Vec<ProcessIdentity>,
}

impl Order {
    pub(crate) fn new(request: Request, prompt: Vec<u8>) -> Self {
        Self { request, command: None, command_to_keep: None, prompt, ends_with: Vec::new() }
    }
}

/// The first line of an order: its request, its command, the length of the prompt that follows, its
/// version, the processes that it ends with, and the command to keep.
type Head = (Request, Option<CommandLine>, u64, u32, Vec<ProcessIdentity>, Option<CommandLine>);
/// Where a [`Head`] has the length and the version. Every version keeps them in these places.
const LENGTH_AT: usize = 2;
const VERSION_AT: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct CommandLine {
    /// Absolute.
    pub program: OsString,
    pub argv: Vec<OsString>,
    pub cwd: OsString,
}

/// Says that an execution is durable and has an owner.
#[derive(Debug, Serialize, Deserialize)]
pub struct LaunchReceipt {
    pub execution: Execution,
    pub reused: bool,
    pub host: HostId,
}

impl LaunchReceipt {
    pub(crate) fn new(admission: Admission, host: HostId) -> Self {
        match admission {
            Admission::New(execution) => Self { execution, reused: false, host },
            Admission::Reused(execution) => Self { execution, reused: true, host },
        }
    }
}

/// Starts an owner, gives it the order, and waits for its receipt.
///
/// If the call is interrupted while the owner waits for the journal, the work is still recorded.
/// After [`Interruption::Abort`] it is recorded as cancelled, and does not start.
pub(crate) fn hand_off(call: &Call, order: &Order) -> Result<LaunchReceipt> {
    let socket = start_owner(call).map_err(Error::OwnerSpawnFailed)?;
    exchange(call, socket, order)
        .unwrap_or_else(|cause| Err(Error::OwnerSilent { id: order.request.draft.id, cause }))
}

fn start_owner(call: &Call) -> io::Result<UnixStream> {
    let budget = call.runtime.busy_budget;
    let budget = budget.map(|budget| format!("--journal-busy-budget={}ms", budget.as_millis()));
    let mut command = call.own_command();
    command.args(budget).arg(SUBCOMMAND);
    platform::spawn_detaching(command)
}

/// Codex's sandbox forbids `send` and `setsockopt`, so the socket is used as a plain file, and
/// there it does without its timeouts.
fn as_file(socket: UnixStream, read: Option<Duration>, write: Duration) -> File {
    let _ = socket.set_read_timeout(read);
    let _ = socket.set_write_timeout(Some(write));
    OwnedFd::from(socket).into()
}

fn exchange(call: &Call, socket: UnixStream, order: &Order) -> io::Result<Result<LaunchReceipt>> {
    let mut socket = as_file(socket, Some(MAX_SILENCE), MAX_SILENCE);
    let Order { request, command, command_to_keep, prompt, ends_with } = order;
    let mut head = serde_json::to_vec(&(
        request,
        command,
        prompt.len(),
        ORDER_VERSION,
        ends_with,
        command_to_keep,
    ))?;
    head.push(b'\n');
    socket.write_all(&head)?;
    socket.write_all(&order.prompt)?;
    for line in BufReader::new(&socket).lines() {
        let line = line?;
        if !line.is_empty() {
            return Ok(serde_json::from_str::<Result<_, Problem>>(&line)?.map_err(Error::Reported));
        }
        if let Some(why) = call.interrupt.raised() {
            if why == Interruption::Abort {
                (&socket).write_all(b"\n")?;
            }
            return Ok(Err(Error::Stopped(Stopped::Interrupted(why))));
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

/// The owner's end. The launcher may die at any time, so failures to reach it are ignored.
#[derive(Debug)]
pub(crate) struct Launcher(File);

impl Launcher {
    pub(crate) fn new(socket: UnixStream) -> Self {
        // A launcher that is stopped must not hold up the work.
        Self(as_file(socket, None, HEARTBEAT))
    }

    /// Reads the whole order. One that was cut short starts nothing.
    pub(crate) fn receive(&mut self) -> Result<Order> {
        let receive = || -> io::Result<_> {
            let mut reader = BufReader::new(&self.0);
            let mut head = Vec::new();
            reader.read_until(b'\n', &mut head)?;
            let head: Value = serde_json::from_slice(&head)?;
            let length = u64::deserialize(&head[LENGTH_AT])?;
            // Read even if the order is refused, because the launcher listens only after sending it.
            let mut prompt = Vec::new();
            if reader.take(length).read_to_end(&mut prompt)? as u64 != length {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if head[VERSION_AT] != ORDER_VERSION {
                return Ok(None);
            }
            let (request, command, _, _, ends_with, command_to_keep): Head =
                serde_json::from_value(head)?;
            Ok(Some(Order { request, command, command_to_keep, prompt, ends_with }))
        };
        let order = receive().map_err(|error| Error::system("read the launcher's order", error))?;
        order.ok_or(Error::OwnerOfOtherVersion)
    }

    /// Runs `admit`, telling the launcher meanwhile that its owner is alive and waits for the journal.
    pub(crate) fn send_heartbeats_during<T>(&self, admit: impl FnOnce() -> T) -> T {
        let (done, waiting) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                while waiting.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                    let _ = (&self.0).write_all(b"\n");
                }
            });
            let _done = done;
            admit()
        })
    }

    /// Whether the launcher has asked to cancel. If it has only gone away, the work goes ahead.
    pub(crate) fn has_cancelled(&self) -> bool {
        let mut socket = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
        poll(&mut socket, PollTimeout::ZERO) == Ok(1)
            && (&self.0).read(&mut [0]).is_ok_and(|read| read > 0)
    }

    pub(crate) fn answer(mut self, receipt: &Result<LaunchReceipt, Problem>) {
        let _ = self.0.write_all(&json_line(receipt));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn receive(sent: &str) -> Result<Order> {
        let (mut launcher, owner) = UnixStream::pair().unwrap();
        launcher.write_all(sent.as_bytes()).unwrap();
        drop(launcher);
        Launcher::new(owner).receive()
    }

    #[test]
    fn an_order_of_any_other_version_is_refused_for_its_version() {
        let is_refused = |version: u32| {
            let received = receive(&format!("[{{}},null,2,{version},[]]\nhi"));
            matches!(received, Err(Error::OwnerOfOtherVersion))
        };
        assert!(is_refused(ORDER_VERSION - 1) && is_refused(ORDER_VERSION + 1));
        assert!(!is_refused(ORDER_VERSION));
        assert!(matches!(receive("[{},null,2]\nhi"), Err(Error::OwnerOfOtherVersion)));
    }
}
