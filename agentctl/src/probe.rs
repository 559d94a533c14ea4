//! Runs another program to read one answer, with a deadline in case it never answers or exits.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use agentctl_journal::internal::spawn_thread;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// How long a program that has answered gets to exit before it is killed.
const GRACE: Duration = Duration::from_secs(1);

/// Returns `recognise`'s first match in a line of output. `input` must fit in a pipe's buffer.
pub fn ask<T>(
    program: &Path,
    arguments: &[&str],
    input: &str,
    deadline: Instant,
    recognise: impl Fn(&str) -> Option<T>,
) -> io::Result<T> {
    let mut command = Command::new(program);
    command.args(arguments).process_group(0).current_dir("/");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    // A server exits when its stdin closes, so keep stdin open until it has answered.
    let mut stdin = child.stdin.take().filter(|_| !input.is_empty());
    let _ = stdin.as_mut().map(|stdin| stdin.write_all(input.as_bytes()));

    let answer = child.stdout.take().ok_or(ErrorKind::BrokenPipe.into()).and_then(lines);
    let answer = answer.and_then(|lines| {
        let answer = first_match(&lines, deadline, recognise)?;
        drop(stdin);
        let _ = first_match(&lines, Instant::now() + GRACE, |_| None::<()>);
        Ok(answer)
    });
    // The child has not been reaped, so its pid cannot have been reused for another process group.
    let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
    child.wait()?;
    answer
}

fn lines(output: impl Read + Send + 'static) -> io::Result<Receiver<Vec<u8>>> {
    let (sender, lines) = mpsc::channel();
    spawn_thread(move || {
        let lines = BufReader::new(output.take(MAX_OUTPUT_BYTES)).split(b'\n');
        lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
    })?;
    Ok(lines)
}

fn first_match<T>(
    lines: &Receiver<Vec<u8>>,
    deadline: Instant,
    recognise: impl Fn(&str) -> Option<T>,
) -> io::Result<T> {
    loop {
        let line = lines.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        let line = line.map_err(|error| match error {
            RecvTimeoutError::Timeout => io::Error::other("it did not answer in time"),
            RecvTimeoutError::Disconnected => io::Error::other("it ended without an answer"),
        })?;
        if let Some(found) = recognise(&String::from_utf8_lossy(&line)) {
            return Ok(found);
        }
    }
}
