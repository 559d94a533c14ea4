//! Runs a helper program, such as `git` or `ssh`, and never waits on it for ever.
//!
//! The work itself is no helper: its owner supervises it.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use agentctl_journal::internal::spawn_thread;
use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::detach::end_with_this_thread;
use super::{Groups, MAX_PIPE_BYTES, is_transient, nonblocking};

/// How much of the end of stderr is kept, to explain a failure.
const STDERR_BYTES: usize = 4 << 10;
/// Even a killed process can be stuck in the kernel. After this long, it is left behind.
const TIME_TO_DIE: Duration = Duration::from_secs(5);

/// Asked between the steps of a wait, which ends as soon as it says no.
pub type KeepGoing<'a> = &'a mut dyn FnMut() -> bool;

/// How a helper is run. It always leads a process group of its own.
#[derive(Debug)]
pub struct Setup {
    /// How long it may go without progress. Reading its input is progress, and printing is not.
    pub timeout: Duration,
    /// How much it may print without progress.
    pub max_output_bytes: usize,
    /// How often a wait asks whether to keep going, while nothing happens.
    pub tick: Duration,
    pub stdin: Stdin,
    pub stdout: Stdio,
    pub stderr: Stdio,
    /// It gets no terminal to prompt on, and does not outlive the thread that starts it.
    pub ends_with_thread: bool,
    /// Its answer may come from a descendant, after it has exited. Otherwise its exit ends the wait,
    /// because a daemon that it left, such as a shared ssh connection, may keep the pipes open.
    pub answers_after_exit: bool,
}

#[derive(Debug)]
pub enum Stdin {
    From(Stdio),
    /// These bytes, and then the end of input.
    Bytes(Vec<u8>),
    /// These bytes, and the end of input only at [`Helper::close_stdin`].
    Request(Vec<u8>),
}

/// A helper that has been started. Dropping it kills it and its descendants, unless it has exited.
#[derive(Debug)]
pub struct Helper {
    /// It is reaped as late as possible, because until then its id still names its process group.
    child: Child,
    is_reaped: bool,
    /// Becomes readable when the process exits. `None` once that has been seen.
    exit_notice: Option<File>,
    input: Option<Input>,
    stdout: Option<File>,
    stderr: Option<File>,
    output: Vec<u8>,
    /// How much of `output` has been returned as lines.
    consumed: usize,
    stderr_tail: Vec<u8>,
    progressed_at: Instant,
    printed_since_progress: usize,
    timeout: Duration,
    max_output_bytes: usize,
    tick: Duration,
    answers_after_exit: bool,
}

#[derive(Debug)]
struct Input {
    bytes: Vec<u8>,
    sent: usize,
    stays_open: bool,
    writer: Option<File>,
    /// The process's own end of the pipe, in which whatever it has not read stays.
    reader: PipeReader,
}

/// A helper that has run to its end.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    /// What it printed, apart from the lines that have been read already.
    pub stdout: Vec<u8>,
    pub stderr_tail: String,
}

impl Setup {
    /// No input, and both outputs are read.
    pub fn within(timeout: Duration) -> Self {
        Self {
            timeout,
            max_output_bytes: 128 << 20,
            tick: Duration::from_millis(200),
            stdin: Stdin::From(Stdio::null()),
            stdout: Stdio::piped(),
            stderr: Stdio::piped(),
            ends_with_thread: false,
            answers_after_exit: false,
        }
    }

    /// Runs `command` to its end.
    pub fn run(self, command: Command) -> io::Result<Finished> {
        self.start(command)?.finish(&mut || true)
    }

    pub fn start(self, mut command: Command) -> io::Result<Helper> {
        if self.ends_with_thread {
            end_with_this_thread(&mut command);
        } else {
            command.process_group(0);
        }
        let (stdin, input) = match self.stdin {
            Stdin::From(stdin) => (stdin, None),
            Stdin::Bytes(bytes) => Input::pipe(bytes, false)?,
            Stdin::Request(bytes) => Input::pipe(bytes, true)?,
        };
        let (exit_notice, mut notify) = io::pipe()?;
        let mut child = command.stdin(stdin).stdout(self.stdout).stderr(self.stderr).spawn()?;
        let pid = child.id();
        let helper = Helper {
            stdout: child.stdout.take().map(nonblocking),
            stderr: child.stderr.take().map(nonblocking),
            child,
            is_reaped: false,
            exit_notice: Some(nonblocking(exit_notice)),
            input,
            output: Vec::new(),
            consumed: 0,
            stderr_tail: Vec::new(),
            progressed_at: Instant::now(),
            printed_since_progress: 0,
            timeout: self.timeout,
            max_output_bytes: self.max_output_bytes,
            tick: self.tick,
            answers_after_exit: self.answers_after_exit,
        };
        // A thread turns the exit into an event for `poll`, on every system and with no signal handler.
        spawn_thread(move || {
            wait_without_reaping(pid);
            notify.write_all(b".")
        })?;
        Ok(helper)
    }
}

impl Helper {
    /// The next whole line of stdout, with its newline. `None` once there will be no more.
    pub fn line(&mut self, keep_going: KeepGoing<'_>) -> io::Result<Option<&[u8]>> {
        let mut searched = self.consumed;
        loop {
            if let Some(newline) = memchr::memchr(b'\n', &self.output[searched..]) {
                let start = std::mem::replace(&mut self.consumed, searched + newline + 1);
                return Ok(Some(&self.output[start..self.consumed]));
            }
            self.output.drain(..std::mem::take(&mut self.consumed));
            searched = self.output.len();
            if !self.step(keep_going)? {
                return Ok(None);
            }
        }
    }

    /// What it has printed after its last whole line.
    pub fn unread(&self) -> &[u8] {
        &self.output[self.consumed..]
    }

    /// Waits for its end, and leaves its output unread.
    pub fn wait(&mut self, keep_going: KeepGoing<'_>) -> io::Result<()> {
        while self.step(keep_going)? {}
        Ok(())
    }

    pub fn finish(&mut self, keep_going: KeepGoing<'_>) -> io::Result<Finished> {
        self.wait(keep_going)?;
        self.is_reaped = true;
        self.output.drain(..std::mem::take(&mut self.consumed));
        Ok(Finished {
            status: self.child.wait()?,
            stdout: std::mem::take(&mut self.output),
            stderr_tail: String::from_utf8_lossy(&self.stderr_tail).trim().replace('\r', ""),
        })
    }

    /// Notes that it has made progress, and gives it `timeout` from now on.
    pub fn allow(&mut self, timeout: Duration) {
        self.timeout = timeout;
        self.progressed_at = Instant::now();
        self.printed_since_progress = 0;
    }

    /// It also names the helper's process group.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn close_stdin(&mut self) {
        self.input = None;
    }

    /// Empties the stdin of a process that has exited, so that nothing it left behind can read on.
    /// Returns whether every byte that was sent was still there.
    pub fn take_back_input(&mut self) -> bool {
        let Some(Input { reader, sent, .. }) = self.input.take() else { return false };
        let mut left = Vec::new();
        read_available(&mut Some(nonblocking(reader)), &mut left);
        left.len() == sent
    }

    /// Kills its process group and those of its descendants, even if it has exited itself.
    pub fn kill(&self) {
        if !self.is_reaped {
            Groups::under(self.child.id()).kill();
        }
    }

    fn has_ended(&self) -> bool {
        self.exit_notice.is_none() && (self.stdout.is_none() || !self.answers_after_exit)
    }

    /// Waits one tick at most, and moves whatever can be moved. Returns false if it had ended.
    fn step(&mut self, keep_going: KeepGoing<'_>) -> io::Result<bool> {
        if self.printed_since_progress > self.max_output_bytes {
            let limit = self.max_output_bytes >> 20;
            return Err(io::Error::other(format!("its output is over {limit} MiB")));
        }
        if self.has_ended() {
            return Ok(false);
        }
        if !keep_going() {
            return Err(io::Error::new(ErrorKind::Interrupted, "it was interrupted"));
        }
        let time_left = self.timeout.saturating_sub(self.progressed_at.elapsed());
        self.wait_for_event(self.tick.min(time_left));
        // The exit is looked at first, so that the reads after it get all that the process wrote.
        if read_available(&mut self.exit_notice, &mut Vec::new()) > 0 {
            self.exit_notice = None;
        }
        if self.input.as_mut().is_some_and(Input::feed) {
            self.progressed_at = Instant::now();
        }
        self.printed_since_progress += read_available(&mut self.stdout, &mut self.output);
        read_available(&mut self.stderr, &mut self.stderr_tail);
        self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_BYTES));
        if time_left.is_zero() && !self.has_ended() {
            let problem = format!("it did not answer in time: gave up after {:.0?}", self.timeout);
            return Err(io::Error::new(ErrorKind::TimedOut, problem));
        }
        Ok(true)
    }

    fn wait_for_event(&self, longest: Duration) {
        let readers = [&self.exit_notice, &self.stdout, &self.stderr].into_iter().flatten();
        let mut pipes: Vec<_> =
            readers.map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN)).collect();
        let writer = self.input.as_ref().and_then(Input::pending_writer);
        pipes.extend(writer.map(|it| PollFd::new(it.as_fd(), PollFlags::POLLOUT)));
        // A signal only brings the next step forward.
        let _ = poll(&mut pipes, PollTimeout::try_from(longest).unwrap_or(PollTimeout::MAX));
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if self.exit_notice.is_some() {
            self.kill();
            self.allow(TIME_TO_DIE);
            self.close_stdin();
            self.stdout = None;
            let _ = self.wait(&mut || true);
        }
        let _ = self.child.try_wait();
    }
}

impl Input {
    fn pipe(bytes: Vec<u8>, stays_open: bool) -> io::Result<(Stdio, Option<Self>)> {
        let (reader, writer) = io::pipe()?;
        let stdin = reader.try_clone()?.into();
        let writer = Some(nonblocking(writer));
        Ok((stdin, Some(Self { bytes, sent: 0, stays_open, writer, reader })))
    }

    /// The pipe, unless all that is left to do is to keep it open.
    fn pending_writer(&self) -> Option<&File> {
        if self.stays_open && self.sent == self.bytes.len() { None } else { self.writer.as_ref() }
    }

    /// Writes as much as the pipe takes. Returns whether that was anything.
    fn feed(&mut self) -> bool {
        let Some(mut writer) = self.pending_writer() else { return false };
        let written = match writer.write(&self.bytes[self.sent..]) {
            Ok(written) => written,
            Err(error) if is_transient(&error) => 0,
            // Its input is then cut short, and its exit will say so.
            Err(_) => {
                self.writer = None;
                0
            }
        };
        self.sent += written;
        if self.sent == self.bytes.len() && !self.stays_open {
            self.writer = None;
        }
        written > 0
    }
}

/// Reads what the pipe holds now, and closes it at its end. Returns how many bytes came.
fn read_available(pipe: &mut Option<File>, into: &mut Vec<u8>) -> usize {
    let Some(file) = pipe else { return 0 };
    let before = into.len();
    // The limit keeps a process that prints without pause from holding up the deadline.
    match file.take(MAX_PIPE_BYTES as u64).read_to_end(into) {
        Ok(MAX_PIPE_BYTES) => {}
        Err(error) if is_transient(&error) => {}
        _ => *pipe = None,
    }
    into.len() - before
}

fn wait_without_reaping(pid: u32) {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    let options = libc::WEXITED | libc::WNOWAIT;
    // SAFETY: `waitid` writes only to `info`, which is valid for the whole call.
    while unsafe { libc::waitid(libc::P_PID, pid, info.as_mut_ptr(), options) } == -1
        && Errno::last() == Errno::EINTR
    {}
}

#[cfg(test)]
mod tests;
