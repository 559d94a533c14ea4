//! One attempt to hand one line to one destination, within a time limit.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use agentctl_journal::internal::{Destination, Subscription, spawn_thread};
use nix::libc::{O_NOCTTY, O_NONBLOCK};

use crate::call::Call;
use crate::platform::helper::{Finished, Setup, Stdin};

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
/// How much of a failed command's stderr explains the failure.
const STDERR_BYTES: usize = 512;

pub(super) fn send(call: &Call, to: &Subscription, line: Vec<u8>) -> io::Result<()> {
    let target = to.target.clone();
    match to.destination {
        Destination::File => within(TIMEOUT, move || append(target.as_ref(), line)),
        Destination::Unix => within(TIMEOUT, move || UnixStream::connect(target)?.write_all(&line)),
        Destination::Command => {
            // What the command launches must not be attributed to whoever happens to send this.
            let mut command = call.unattributed_command(target, Path::new("/"));
            command.args(&to.args);
            run(command, &line, TIMEOUT)
        }
    }
}

/// A full backlog or a dead mount blocks without limit, so a thread that can be left behind waits.
fn within(
    timeout: Duration,
    attempt: impl FnOnce() -> io::Result<()> + Send + 'static,
) -> io::Result<()> {
    let (done, result) = mpsc::channel();
    spawn_thread(move || done.send(attempt()))?;
    result.recv_timeout(timeout).unwrap_or_else(|_| Err(timed_out(timeout)))
}

fn timed_out(timeout: Duration) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("it did not finish in {timeout:?}"))
}

/// One write, so that lines from several senders do not mix. A FIFO without a reader fails.
fn append(path: &Path, mut line: Vec<u8>) -> io::Result<()> {
    let mut options = OpenOptions::new();
    options.append(true).create(true).mode(0o600).custom_flags(O_NONBLOCK | O_NOCTTY);
    let mut file = options.open(path)?;
    let before = file.metadata()?;
    if !before.is_file() {
        return file.write_all(&line);
    }
    // A full disk may have cut an earlier line short, which must not spoil this one.
    let mut last = [b'\n'];
    if let Some(end) = before.len().checked_sub(1) {
        let _ = File::open(path).and_then(|file| file.read_exact_at(&mut last, end));
    }
    if last != [b'\n'] {
        line.insert(0, b'\n');
    }
    file.write_all(&line)?;
    file.sync_data()
}

/// The line is the command's stdin. Exit status 0 means that it arrived.
pub(super) fn run(command: Command, line: &[u8], timeout: Duration) -> io::Result<()> {
    let stdin = Stdin::Bytes(line.into());
    let Finished { status, stderr_tail, .. } =
        Setup { stdin, stdout: Stdio::null(), ..Setup::within(timeout) }.run(command)?;
    if status.success() {
        return Ok(());
    }
    let start = stderr_tail.ceil_char_boundary(stderr_tail.len().saturating_sub(STDERR_BYTES));
    let said = format!("{status}: {}", &stderr_tail[start..]);
    Err(io::Error::other(said.trim_end_matches([':', ' '])))
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;

    #[test]
    fn a_call_that_never_returns_is_given_up() {
        let (_held, never) = mpsc::channel::<()>();
        let stuck =
            within(Duration::from_millis(1), move || never.recv().map_err(io::Error::other));
        assert_eq!(stuck.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }

    #[test]
    fn a_stuck_command_is_killed_with_what_it_started() {
        let directory = tempfile::tempdir().unwrap();
        let fifo = directory.path().join("fifo");
        nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"trap '' TERM; exec 3>"$0"; sleep 600 & wait"#]).arg(&fifo);
        // The read ends only when every process that holds the other end has.
        let reader = thread::spawn(move || fs::read(fifo));
        let stuck = run(command, b"{}\n", Duration::from_secs(1));
        assert_eq!(stuck.unwrap_err().kind(), io::ErrorKind::TimedOut);
        within(TIMEOUT, || reader.join().unwrap().map(drop)).unwrap();
    }

    #[test]
    fn a_line_that_was_cut_short_does_not_spoil_the_next() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "{\"cut").unwrap();
        (0..2).for_each(|_| append(file.path(), b"{}\n".into()).unwrap());
        assert_eq!(fs::read(&file).unwrap(), b"{\"cut\n{}\n{}\n");
    }
}
