//! Runs a helper such as `ssh`: feeds it, reads it line by line, and never waits on it for ever.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::KeepGoing;
use super::protocol::MAX_LINE_BYTES;
use crate::platform::{self, is_transient, nonblocking};

/// A process that makes no progress for this long is taken to be cut off, unless it is given longer.
const MAX_SILENCE: Duration = Duration::from_secs(25);
const TICK_MILLISECONDS: u8 = 200;
/// Between closing its output and exiting, a process takes about this long.
const EXIT_TICK_MILLISECONDS: u8 = 2;
const CHUNK_BYTES: usize = 64 << 10;
const STDERR_BYTES: usize = 4 << 10;

/// Dropping it kills the process.
#[derive(Debug)]
pub(crate) struct Subprocess {
    child: Child,
    /// The exit status, or `None` inside for a signal.
    status: Option<Option<i32>>,
    stdin: Option<File>,
    /// The process's own end of `stdin`, in which whatever it has not read stays.
    stdin_reader: PipeReader,
    sent: usize,
    stdout: Option<File>,
    stderr: Option<File>,
    unsent: VecDeque<u8>,
    unread: Vec<u8>,
    /// How much of `unread` is known to hold no newline.
    searched: usize,
    stderr_tail: Vec<u8>,
    progressed: Instant,
    max_silence: Duration,
}

impl Subprocess {
    pub(crate) fn start(mut command: Command, input: Vec<u8>) -> io::Result<Self> {
        platform::end_with_this_thread(&mut command);
        let (stdin_reader, stdin) = io::pipe()?;
        let mut child = command
            .stdin(stdin_reader.try_clone()?)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        Ok(Self {
            stdin: Some(nonblocking(stdin)),
            stdin_reader,
            sent: 0,
            stdout: child.stdout.take().map(nonblocking),
            stderr: child.stderr.take().map(nonblocking),
            child,
            status: None,
            unsent: input.into(),
            unread: Vec::new(),
            searched: 0,
            stderr_tail: Vec::new(),
            progressed: Instant::now(),
            max_silence: MAX_SILENCE,
        })
    }

    pub(super) fn allow_silence(&mut self, longest: Duration) {
        self.max_silence = longest;
    }

    /// Gives the process more time. Output alone does not, since a login script may chatter.
    pub(super) fn note_progress(&mut self) {
        self.progressed = Instant::now();
    }

    /// The next whole line. `None` once the process has exited.
    pub(super) fn line(&mut self, keep_going: KeepGoing<'_>) -> io::Result<Option<Vec<u8>>> {
        loop {
            if let Some(newline) = memchr::memchr(b'\n', &self.unread[self.searched..]) {
                let end = std::mem::take(&mut self.searched) + newline;
                return Ok(Some(self.unread.drain(..=end).collect()));
            }
            self.searched = self.unread.len();
            if !self.step(keep_going)? {
                return Ok(None);
            }
        }
    }

    /// All that it prints until it exits.
    pub(crate) fn output(&mut self, keep_going: KeepGoing<'_>) -> io::Result<&[u8]> {
        while self.step(keep_going)? {}
        Ok(&self.unread)
    }

    pub(crate) fn exit_code(&self) -> Option<i32> {
        self.status.flatten()
    }

    /// Empties the pipe of a process that has exited, so that nothing it left behind can read on.
    /// Returns whether every byte that was sent was still there.
    pub(super) fn take_back_input(&mut self) -> bool {
        let mut left = Vec::new();
        if fcntl(&self.stdin_reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).is_ok() {
            // While the pipe is open, the end of its bytes is an error.
            let _ = self.stdin_reader.read_to_end(&mut left);
        }
        left.len() == self.sent
    }

    /// The end of what it wrote to stderr.
    pub(super) fn stderr_tail(&self) -> String {
        String::from_utf8_lossy(&self.stderr_tail).trim().replace('\r', "")
    }

    /// Moves whatever can be moved. Returns false once there will be no more.
    fn step(&mut self, keep_going: KeepGoing<'_>) -> io::Result<bool> {
        if !keep_going() {
            return Err(io::Error::new(io::ErrorKind::Interrupted, "it was interrupted"));
        }
        if self.progressed.elapsed() > self.max_silence {
            let problem = format!("no answer came for {} s", self.max_silence.as_secs());
            return Err(io::Error::new(io::ErrorKind::TimedOut, problem));
        }
        if self.unread.len() > MAX_LINE_BYTES {
            return Err(io::Error::other("its answer passed 128 MiB"));
        }
        // A daemon that it left, such as a shared ssh connection, may keep the pipes open.
        let had_exited = self.status.is_some();
        if !had_exited {
            self.await_readiness();
            self.status = self.child.try_wait()?.map(|status| status.code());
        }
        self.feed();
        let printed = drain(&mut self.stdout, &mut self.unread);
        let wrote_stderr = drain(&mut self.stderr, &mut self.stderr_tail);
        self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_BYTES));
        Ok(!had_exited || printed || wrote_stderr)
    }

    fn await_readiness(&self) {
        let (read, write) = (PollFlags::POLLIN, PollFlags::POLLOUT);
        let pipes = [(&self.stdin, write), (&self.stdout, read), (&self.stderr, read)];
        let mut open: Vec<_> = (pipes.into_iter())
            .filter_map(|(pipe, event)| Some(PollFd::new(pipe.as_ref()?.as_fd(), event)))
            .collect();
        let tick = if self.stdout.is_some() { TICK_MILLISECONDS } else { EXIT_TICK_MILLISECONDS };
        // A signal only brings the next look forward.
        let _ = poll(&mut open, tick);
    }

    fn feed(&mut self) {
        let Some(stdin) = &mut self.stdin else { return };
        match stdin.write(self.unsent.as_slices().0) {
            Ok(sent) => {
                self.unsent.drain(..sent);
                self.sent += sent;
                self.note_progress();
            }
            Err(error) if is_transient(&error) => {}
            // Its input is then cut short, and its exit will say so.
            Err(_) => self.unsent.clear(),
        }
        if self.unsent.is_empty() {
            self.stdin = None;
        }
    }
}

/// Reads once, and closes the pipe at its end. Returns whether anything came.
fn drain(pipe: &mut Option<File>, into: &mut Vec<u8>) -> bool {
    let mut chunk = [0; CHUNK_BYTES];
    match pipe.as_mut().map(|pipe| pipe.read(&mut chunk)) {
        Some(Ok(read @ 1..)) => {
            into.extend_from_slice(&chunk[..read]);
            return true;
        }
        Some(Err(error)) if is_transient(&error) => {}
        _ => *pipe = None,
    }
    false
}

impl Drop for Subprocess {
    fn drop(&mut self) {
        // Until it is reaped, its id still names its group.
        if self.status.is_none() {
            let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
