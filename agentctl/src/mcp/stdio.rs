//! One JSON-RPC message a line, on stdin and stdout.
//!
//! `rmcp`'s own transport does not say when an answer has been read, nor whether a cancellation
//! came before that.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};

use agentctl_journal::internal::spawn_thread;
use agentctl_runtime::platform::has_error;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::calls::Calls;
use crate::output::{self, Blocking};

/// Twice the largest prompt.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub(super) struct Stdio {
    received: mpsc::Receiver<ClientJsonRpcMessage>,
    wire: Arc<Wire>,
}

struct Wire {
    stdout: Mutex<Blocking>,
    /// The same stream, for asking whether it has been read while a write is blocked.
    written: File,
    /// Held from the first byte of an answer until it is known whether the client has read it.
    answering: Mutex<()>,
    calls: Arc<Calls>,
}

/// Stdin, read so that it leaves a socket's error in place. If stdout is the same socket, that
/// error is the only sign that the client went away with an answer unread.
struct Input(File);

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)?;
        if has_error(self.0.as_fd()) { Ok(0) } else { self.0.read(buffer) }
    }
}

/// An error for a message that `rmcp` never sees, with the id of its request if that is known.
type Refusal = Box<(Option<RequestId>, ErrorData)>;

impl Stdio {
    pub(super) fn open(calls: Arc<Calls>) -> io::Result<Self> {
        let wire = Arc::new(Wire {
            stdout: Mutex::new(Blocking(output::raw(io::stdout())?)),
            written: output::raw(io::stdout())?,
            answering: Mutex::default(),
            calls,
        });
        let stdin = BufReader::new(Input(output::raw(io::stdin())?));
        let (sender, received) = mpsc::channel(1);
        let reader = Arc::clone(&wire);
        spawn_thread(move || {
            let _ = reader.read(stdin, &sender);
            reader.calls.close();
        })?;
        Ok(Self { received, wire })
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let wire = Arc::clone(&self.wire);
        let write = move || wire.write(&message).inspect_err(|_| wire.calls.close());
        let written = tokio::task::spawn_blocking(write);
        async { written.await? }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.received.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Wire {
    fn write(&self, message: &ServerJsonRpcMessage) -> io::Result<()> {
        let id = match message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        let answering = self.answering.lock().unwrap_or_else(PoisonError::into_inner);
        let mut stdout = self.stdout.lock().unwrap_or_else(PoisonError::into_inner);
        if id.is_some_and(|id| self.calls.end_if_cancelled(id)) {
            return Ok(());
        }
        stdout.write_all(&serde_json::to_vec(message)?)?;
        // A client acts on a message only at its newline. So a cancellation that has been read by
        // then came before the answer, however long the write above took.
        let Some(id) = id else { return stdout.write_all(b"\n") };
        stdout.wait_for_room()?;
        let sent = self.calls.send(id, || stdout.write_all(b"\n"))?;
        drop(stdout);
        if let Some(sent) = sent {
            self.calls.settle(sent, &self.written, || drop(answering));
        }
        Ok(())
    }

    fn read(
        &self,
        mut stdin: impl BufRead,
        to: &mpsc::Sender<ClientJsonRpcMessage>,
    ) -> io::Result<()> {
        loop {
            let mut line = Vec::new();
            if stdin.by_ref().take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0
            {
                return Ok(());
            }
            let is_cut = line.len() > MAX_MESSAGE_BYTES && !line.ends_with(b"\n");
            match if is_cut { Err(too_large(&line)) } else { self.accept(&line) } {
                Ok(Some(message)) => to.blocking_send(message).map_err(io::Error::other)?,
                Ok(None) => {}
                Err(refusal) => {
                    let reply = json!({"jsonrpc": "2.0", "id": refusal.0, "error": refusal.1});
                    let mut stdout = self.stdout.lock().unwrap_or_else(PoisonError::into_inner);
                    stdout.write_all(format!("{reply}\n").as_bytes())?;
                }
            }
            if is_cut {
                stdin.skip_until(b'\n')?;
            }
        }
    }

    /// `None` for a line that needs no answer and means nothing here.
    fn accept(&self, line: &[u8]) -> Result<Option<ClientJsonRpcMessage>, Refusal> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        let not_json = |error| (None, ErrorData::parse_error(format!("not JSON: {error}"), None));
        let value: Value = serde_json::from_slice(line).map_err(not_json)?;
        let id = RequestId::deserialize(&value["id"]).ok();
        let invalid = |why: String| Box::new((id.clone(), ErrorData::invalid_request(why, None)));
        let malformed =
            || invalid("expected one JSON-RPC 2.0 request or notification on each line".into());
        let message = ClientJsonRpcMessage::deserialize(&value).map_err(|_| malformed())?;
        match &message {
            JsonRpcMessage::Request(request) => match &request.request {
                ClientRequest::CallToolRequest(_) => {
                    self.calls.begin(&request.id).map_err(invalid)?
                }
                _ if value["method"] == "tools/call" => {
                    let why = "tools/call takes a name, and its arguments as an object";
                    return Err(Box::new((id, ErrorData::invalid_params(why, None))));
                }
                _ => {}
            },
            // It was meant as a request, but its id is neither a string nor a whole number.
            JsonRpcMessage::Notification(_) if value.get("id").is_some() => return Err(malformed()),
            JsonRpcMessage::Notification(notice) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notice.notification {
                    if let Some(id) = &cancelled.params.request_id {
                        self.calls.cancel(id, &self.written);
                    }
                    // `rmcp` would drop the answer before it gets here, and the call would never end.
                    return Ok(None);
                }
            }
            // This server asks nothing, so no response is due.
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => return Ok(None),
        }
        Ok(Some(message))
    }
}

/// `start` is the part that was read. If the id stands there before the parameters, it is used.
fn too_large(start: &[u8]) -> Refusal {
    let head = String::from_utf8_lossy(&start[..start.len().min(256)]);
    let id = head.split_once("\"params\"").and_then(|(members, _)| {
        let members: Value = format!("{members}\"params\":0}}").parse().ok()?;
        RequestId::deserialize(&members["id"]).ok()
    });
    let why =
        format!("a message may be {} MiB at most: put the bulk in a file", MAX_MESSAGE_BYTES >> 20);
    Box::new((id, ErrorData::invalid_request(why, None)))
}
