//! Runs one process to its end. A single loop owns its pipes, its exit, its deadline and its stop.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use agentctl_harness::{Driver, Effect, Input, ProcessExit, RunningCommand, Verdict};
use agentctl_journal::internal::{Ending, Failure, FailureCode, Name, Stream};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::signals::Signals;
use crate::call::environment::CAPTURE_VARIABLE;
use crate::platform::{
    Groups, MAX_PIPE_BYTES, commands_under, enlarge_pipe, file_identity, is_transient, nonblocking,
};

/// From the start of a stop to KILL.
const KILL_GRACE: Duration = Duration::from_secs(5);
/// How long a process may stay after its harness has said that the turn is over, or after it has
/// been asked to end the turn.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long a descendant that holds the pipes may delay the outcome.
const DRAIN_GRACE: Duration = Duration::from_millis(750);
/// No signal reports the end of a process that is not our child, so a stop has to poll.
const STOP_POLL: Duration = Duration::from_millis(25);
const COMMANDS_POLL: Duration = Duration::from_secs(1);
/// More than the largest prompt takes, with every byte escaped.
const MAX_UNSENT_BYTES: usize = 64 << 20;
/// What a pipe holds.
const CHUNK_BYTES: usize = 64 << 10;
/// A process that has printed this much gets a larger pipe, so that it can go on writing while a
/// long line is parsed.
const FLOOD_BYTES: u64 = 16 << 20;

/// What the supervisor tells its caller while a process runs.
#[derive(Debug)]
pub(super) enum Report<'a> {
    Output(Stream, &'a [u8]),
    /// The driver's answer to an input. One follows each `Output`, even if it is empty.
    Effects(&'a [Effect]),
    /// Another process has changed the execution's record.
    RecordChanged,
    /// The process has exited. Its descendants may still hold its pipes.
    Exited,
}

type Reporter<'a> = dyn FnMut(Report<'_>) + 'a;

/// Why the owner stopped a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Cancel,
    Deadline,
    /// Its turn was over, but it did not exit.
    Lingered,
    /// Its adapter asked.
    Abort,
}

impl Stop {
    /// The failure that replaces whatever the work said, if it was stopped from outside.
    pub(super) fn failure(self) -> Option<Failure> {
        match self {
            Self::Cancel => Some(Failure::new(FailureCode::Cancelled, "it was cancelled")),
            Self::Deadline => {
                Some(Failure::new(FailureCode::DeadlineExceeded, "it ran past its --timeout"))
            }
            Self::Lingered | Self::Abort => None,
        }
    }
}

#[derive(Debug)]
pub(super) struct Ended {
    pub(super) exit: ProcessExit,
    /// Why it was stopped, if it was.
    pub(super) stop: Option<Stop>,
    /// The streams that a descendant still had open.
    pub(super) held_outputs: Vec<Stream>,
    pub(super) verdict: Verdict,
}

#[derive(Debug)]
pub(super) struct Process {
    child: Child,
    stdin: Option<File>,
    unsent: VecDeque<u8>,
    keep_stdin_open: bool,
    outputs: [(Stream, Option<File>); 2],
    stdout_bytes: u64,
    /// The CLI whose commands the driver wants to have listed.
    watched_cli: Option<Name>,
    /// When the process is next to be stopped, and why.
    due: Option<(Instant, Stop)>,
    stopping: Option<Stopping>,
}

#[derive(Debug)]
struct Stopping {
    reason: Stop,
    groups: Groups,
    /// `None` once TERM has been sent.
    terminate_at: Option<Instant>,
    /// `None` once there is nothing left to kill.
    kill_at: Option<Instant>,
}

impl Process {
    /// Starts `command` as the leader of a new process group.
    pub(super) fn spawn(
        mut command: Command,
        input: Vec<u8>,
        keep_stdin_open: bool,
    ) -> io::Result<Self> {
        let stdin =
            if keep_stdin_open || !input.is_empty() { Stdio::piped() } else { Stdio::null() };
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let pipes =
            [&their_stdout, &their_stderr].map(|pipe| file_identity(pipe).unwrap_or_default());
        command.env(CAPTURE_VARIABLE, pipes.join(","));
        command.process_group(0).stdin(stdin).stdout(their_stdout).stderr(their_stderr);
        let mut child = command.spawn()?;
        Ok(Self {
            stdin: child.stdin.take().map(nonblocking),
            unsent: input.into(),
            keep_stdin_open,
            outputs: [
                (Stream::Stdout, Some(nonblocking(stdout))),
                (Stream::Stderr, Some(nonblocking(stderr))),
            ],
            stdout_bytes: 0,
            watched_cli: None,
            child,
            due: None,
            stopping: None,
        })
    }

    /// All of a user's pipes share one allowance, so this is only for a process that floods its
    /// pipe or does not wait for room in it.
    pub(super) fn enlarge_stdout(&self) {
        self.outputs[0].1.iter().for_each(enlarge_pipe);
    }

    pub(super) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(super) fn supervise(
        mut self,
        signals: &Signals,
        deadline: Option<Instant>,
        driver: &mut dyn Driver,
        report: &mut Reporter<'_>,
    ) -> Ended {
        self.due = deadline.map(|at| (at, Stop::Deadline));
        let mut buffer = vec![0; CHUNK_BYTES];
        // Exit and end of output are separate events, and may come in either order.
        let mut exited: Option<(ProcessExit, Instant)> = None;
        let mut next_look = Instant::now();
        loop {
            let look_at = (exited.is_none() && self.watched_cli.is_some()).then_some(next_look);
            let signalled = self.poll(signals, exited.map(|(_, drained_by)| drained_by), look_at);
            let now = Instant::now();
            if signalled {
                signals.clear();
                exited = exited.or_else(|| {
                    let exit = self.try_exit()?;
                    report(Report::Exited);
                    Some((exit, now + DRAIN_GRACE))
                });
            }
            if signals.take_check_request() {
                report(Report::RecordChanged);
            }
            let commands = look_at.filter(|&at| at <= now).and_then(|_| {
                next_look = now + COMMANDS_POLL;
                self.list_commands()
            });
            if let (false, Some(running)) = (self.read(&mut buffer, driver, report), commands) {
                let effects = driver.on(Input::Commands(&running));
                if !effects.is_empty() {
                    report(Report::Effects(&effects));
                }
                self.carry_out(effects);
            }
            self.feed();

            match self.due {
                _ if signals.is_cancelled() => self.ask_to_stop(Stop::Cancel, driver),
                Some((at, reason)) if at <= now && exited.is_none() => {
                    self.ask_to_stop(reason, driver)
                }
                _ => {}
            }
            let stopped = self
                .stopping
                .as_mut()
                .is_none_or(|stopping| stopping.advance(now, exited.is_some()));
            let drained = self.outputs.iter().all(|(_, pipe)| pipe.is_none());
            if let Some((exit, drained_by)) = exited
                && stopped
                && (drained || drained_by <= now)
            {
                // If this process has stalled, the grace may have passed with the pipe still full.
                let _ = (0..=MAX_PIPE_BYTES / CHUNK_BYTES)
                    .all(|_| self.read(&mut buffer, driver, report));
                let held = self.outputs.into_iter().filter_map(|(stream, pipe)| {
                    discard_the_rest(pipe?);
                    Some(stream)
                });
                let stop = self.stopping.map(|stopping| stopping.reason);
                let held_outputs = held.collect();
                let judged_exit =
                    if stop == Some(Stop::Lingered) { ProcessExit::Dismissed } else { exit };
                return Ended {
                    exit,
                    stop,
                    held_outputs,
                    verdict: conclude(driver, judged_exit, report),
                };
            }
        }
    }

    /// Sleeps until there is something to do. Returns whether a signal has come.
    fn poll(
        &self,
        signals: &Signals,
        drained_by: Option<Instant>,
        look_at: Option<Instant>,
    ) -> bool {
        let mut watched = vec![PollFd::new(signals.descriptor(), PollFlags::POLLIN)];
        let outputs = self.outputs.iter().filter_map(|(_, pipe)| pipe.as_ref());
        watched.extend(outputs.map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)));
        let stdin = self.stdin.as_ref().filter(|_| !self.unsent.is_empty());
        watched.extend(stdin.map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLOUT)));

        let timeout =
            match drained_by.or(self.due.map(|(at, _)| at).into_iter().chain(look_at).min()) {
                _ if self.stopping.is_some() || signals.is_cancelled() => Some(STOP_POLL),
                // Rounded up, or the last millisecond would be spent spinning.
                next => next.map(|at| {
                    at.saturating_duration_since(Instant::now()) + Duration::from_millis(1)
                }),
            };
        let timeout = timeout.map(|left| PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX));
        poll(&mut watched, timeout).is_err() || watched[0].any().unwrap_or(true)
    }

    fn try_exit(&mut self) -> Option<ProcessExit> {
        let status = self.child.try_wait().ok()??;
        status.code().map(ProcessExit::Code).or(status.signal().map(ProcessExit::Signal))
    }

    fn list_commands(&self) -> Option<Vec<RunningCommand>> {
        let commands = commands_under(self.id(), self.watched_cli.as_ref()?.as_str())?.into_iter();
        Some(commands.map(|it| RunningCommand { pid: it.pid, argv: it.argv }).collect())
    }

    /// Returns whether stdout had anything.
    fn read(
        &mut self,
        buffer: &mut [u8],
        driver: &mut dyn Driver,
        report: &mut Reporter<'_>,
    ) -> bool {
        let mut effects = Vec::new();
        let before = self.stdout_bytes;
        for (stream, slot) in &mut self.outputs {
            match slot.as_mut().map(|pipe| pipe.read(buffer)) {
                Some(Ok(read @ 1..)) => {
                    let chunk = &buffer[..read];
                    report(Report::Output(*stream, chunk));
                    let answer = if *stream == Stream::Stdout {
                        self.stdout_bytes += read as u64;
                        driver.on(Input::Stdout(chunk))
                    } else {
                        driver.on(Input::Stderr(chunk))
                    };
                    report(Report::Effects(&answer));
                    effects.extend(answer);
                }
                Some(Err(error)) if is_transient(&error) => {}
                _ => *slot = None,
            }
        }
        if before < FLOOD_BYTES && FLOOD_BYTES <= self.stdout_bytes {
            self.enlarge_stdout();
        }
        self.carry_out(effects);
        self.stdout_bytes > before
    }

    /// Acts on the effects that concern the process.
    fn carry_out(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                // It keeps asking and reads no reply, so it will get no further.
                Effect::Send(_) if self.unsent.len() > MAX_UNSENT_BYTES => self.stop(Stop::Abort),
                Effect::Send(bytes) if self.stdin.is_some() => self.unsent.extend(bytes),
                Effect::CloseStdin => self.keep_stdin_open = false,
                Effect::WatchCommands { cli } => self.watched_cli = Some(cli),
                Effect::UnwatchCommands => self.watched_cli = None,
                Effect::Finished => self.stop_by(Instant::now() + EXIT_GRACE, Stop::Lingered),
                Effect::Abort => self.stop(Stop::Abort),
                _ => {}
            }
        }
    }

    fn feed(&mut self) {
        let Some(stdin) = &mut self.stdin else { return };
        if !self.unsent.is_empty() {
            match stdin.write(self.unsent.as_slices().0) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(error) if is_transient(&error) => {}
                // It need not read its input.
                Err(_) => (self.unsent, self.keep_stdin_open) = (VecDeque::new(), false),
            }
        }
        if self.unsent.is_empty() && !self.keep_stdin_open {
            (self.stdin, self.unsent) = (None, VecDeque::new());
        }
    }

    /// A deadline that falls within the grace still stops it, but does not fail a finished turn.
    fn stop_by(&mut self, at: Instant, reason: Stop) {
        self.due = Some((self.due.map_or(at, |(earlier, _)| earlier.min(at)), reason));
    }

    /// An agent that is asked first can end its tools and save its session.
    fn ask_to_stop(&mut self, reason: Stop, driver: &mut dyn Driver) {
        if self.stopping.is_none() {
            let effects = driver.on(Input::Stop);
            let is_asked =
                self.stdin.is_some() && effects.iter().any(|it| matches!(it, Effect::Send(_)));
            self.stop_after(if is_asked { EXIT_GRACE } else { Duration::ZERO }, reason);
            self.carry_out(effects);
        }
    }

    fn stop(&mut self, reason: Stop) {
        self.stop_after(Duration::ZERO, reason);
    }

    fn stop_after(&mut self, grace: Duration, reason: Stop) {
        if self.stopping.is_none() {
            let (groups, now): (Groups, Instant) = (Groups::under(self.child.id()), Instant::now());
            let (terminate_at, kill_at) = (Some(now + grace), Some(now + KILL_GRACE));
            self.stopping
                .insert(Stopping { reason, groups, terminate_at, kill_at })
                .advance(now, false);
        }
    }
}

impl Stopping {
    /// Signals as each grace ends. Returns whether there is nothing more to do.
    fn advance(&mut self, now: Instant, has_exited: bool) -> bool {
        if self.terminate_at.take_if(|at| has_exited || *at <= now).is_some() {
            self.groups.terminate();
        }
        if self.kill_at.is_some_and(|at| self.groups.are_gone() || at <= now) {
            self.groups.kill();
            self.kill_at = None;
        }
        self.kill_at.is_none()
    }
}

/// Gives the driver its last input, and returns its verdict.
fn conclude(driver: &mut dyn Driver, exit: ProcessExit, report: &mut Reporter<'_>) -> Verdict {
    let mut effects = driver.on(Input::Exit(exit));
    let Some(Effect::Verdict(verdict)) = effects.pop() else {
        let failure =
            Failure::new(FailureCode::ResultExtractionFailed, "its adapter gave no verdict");
        return Verdict { ending: Ending::failed(failure), ..Verdict::default() };
    };
    // The session comes with the verdict, and it is too late to ask for attention.
    effects.retain(|effect| matches!(effect, Effect::Activity(_)));
    report(Report::Effects(&effects));
    *verdict
}

/// A daemon that the work left behind would die at its next write if its pipe were closed.
fn discard_the_rest(pipe: File) {
    let _ = fcntl(&pipe, FcntlArg::F_SETFL(OFlag::empty()));
    let mut drain = Command::new("cat");
    // It ends with the daemon, long after this process.
    let _ = drain.env_clear().stdin(pipe).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}
