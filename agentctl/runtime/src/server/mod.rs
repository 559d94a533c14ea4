//! The agentctl that ssh starts on the host which does the work.
//!
//! It keeps no state of its own. The work has an ordinary owner, so it outlives the connection.

mod admit;
mod describe;
mod inquire;

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use agentctl_guard::internal::{Interrupt, Interruption};
use agentctl_journal::internal::{Control, now, spawn_thread};

use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::control::steer::steer_here;
use crate::remote::protocol;
use crate::remote::protocol::{Line, MAX_LINE_BYTES, Message, Request, VERSION};
use crate::{collect, decide, platform, query, resume};

const HEARTBEAT: Duration = Duration::from_secs(5);
const LOG_CHUNK_BYTES: usize = 256 << 10;

/// The way back to the client. The heartbeat shares it, so whole lines are written under a lock.
struct Connection {
    output: File,
    writing: Mutex<()>,
}

impl Connection {
    fn try_send(&self, message: &Message) -> io::Result<()> {
        let line = protocol::encode(message).map_err(io::Error::other)?;
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        (&self.output).write_all(&line)
    }

    /// A client that has gone asks later what became of its request, so a failure is ignored.
    fn send(&self, message: &Message) {
        let _ = self.try_send(message);
    }
}

/// Answers one request.
pub fn serve(call: &Call, input: impl BufRead, mut output: File) {
    // A login banner may have left its last line open.
    let _ = output.write_all(b"\n");
    let connection = Arc::new(Connection { output, writing: Mutex::default() });
    connection.send(&Message::Alive);
    let mut call = call.clone();
    // Relative paths start in the home, wherever a login script has gone.
    if let Some(home) = call.environment.path("HOME").filter(|home| home.is_dir()) {
        call.environment.directory = home;
    }
    let answered =
        receive(input).and_then(|(request, prompt)| answer(&call, &connection, request, prompt));
    connection.send(
        &answered.map_or_else(|error| Message::Failed(call.explain(&error)), |()| Message::Done),
    );
}

/// A request that was cut short does nothing.
fn receive(input: impl BufRead) -> Result<(Request, Vec<u8>)> {
    let refuse = |problem: &dyn std::fmt::Display| Error::RequestUnreadable(problem.to_string());
    let mut input = input.take(MAX_LINE_BYTES as u64);
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line).map_err(|error| refuse(&error))?;
    let request = match protocol::decode(&line) {
        Line::Ours(request) => request,
        Line::Noise => return Err(refuse(&"something else has read from its stdin")),
        Line::Garbled(error) => return Err(refuse(&error)),
        Line::OtherVersion(theirs) => {
            return Err(Error::ProtocolMismatch { theirs, ours: VERSION });
        }
    };
    let expected = if let Request::Launch(work) = &request { work.prompt_bytes } else { 0 };
    let mut prompt = Vec::new();
    input.take(expected as u64).read_to_end(&mut prompt).map_err(|error| refuse(&error))?;
    if prompt.len() != expected {
        return Err(refuse(&"it was cut short"));
    }
    Ok((request, prompt))
}

fn answer(
    call: &Call,
    connection: &Arc<Connection>,
    request: Request,
    prompt: Vec<u8>,
) -> Result<()> {
    let endless = matches!(
        request,
        Request::Inquire { until_end: true, .. } | Request::Logs(_) | Request::Decide { .. }
    );
    let to = Arc::clone(connection);
    let interrupt = endless.then(|| call.interrupt.clone());
    spawn_thread(move || send_heartbeats(&to, interrupt))
        .map_err(|error| Error::system("start the heartbeat", error))?;
    match request {
        Request::Launch(work) => admit::launch(call, connection, *work, prompt),
        Request::Vet(work) => admit::prepare(call, connection, *work, prompt).map(drop),
        Request::Inquire { subjects, until_end } => {
            inquire::answer(call, connection, &subjects, until_end)
        }
        Request::Acknowledge { source, ids } => collect::dismiss(call, source, &ids).map(drop),
        Request::Answer { id, request, response } => {
            crate::control::answer::deliver(call, id, &request, &response)
        }
        Request::Decide { ids, decision, plan } => {
            let tasks = decide::decide(call, &ids, decision, plan)?.tasks;
            tasks.into_iter().for_each(|task| connection.send(&Message::Decided(Box::new(task))));
            Ok(())
        }
        Request::Resume { ids, rerun, plan } => {
            // Work whose record has expired here must not keep the rest from going on.
            let mut known = ids.clone();
            known.retain(|&id| !matches!(call.read(|now| Ok(now.find(id)?)), Ok(None)));
            let chosen = resume::Chosen::Named(known);
            let options = resume::Options { rerun, plan, is_forwarded: true };
            let mut document = resume::resume(call, &chosen, options)?;
            document.warnings.drain(..).for_each(|it| connection.send(&Message::Warning(it)));
            connection.send(&Message::Resumed(Box::new(document)));
            for id in ids {
                connection.send(&Message::Finding(id, describe::finding(call, id)?));
            }
            Ok(())
        }
        Request::Steer { id, message, text } => {
            // The two hosts' clocks may differ, and every time in a record is its own host's.
            steer_here(call, id, Control { sent_at: now(), ..message }, &text)
        }
        Request::Logs(query) => {
            let end = query::copy_log(call, &query, &mut |bytes| {
                let chunks = bytes.chunks(LOG_CHUNK_BYTES);
                chunks.for_each(|chunk| connection.send(&Message::Log(chunk.to_vec().into())));
                Ok(())
            })?;
            connection.send(&Message::LogEnd(end));
            Ok(())
        }
    }
}

/// Shows the client that the connection works. When it breaks, raises `interrupt`.
fn send_heartbeats(connection: &Connection, interrupt: Option<Interrupt>) {
    loop {
        platform::wait_for_hang_up(connection.output.as_fd(), HEARTBEAT);
        if connection.try_send(&Message::Alive).is_err() {
            return interrupt.iter().for_each(|interrupt| interrupt.raise(Interruption::Leave));
        }
    }
}
