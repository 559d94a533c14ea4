//! One running process: its pipes, its driver and its process groups. It decides nothing, and
//! tells the state machine what it sees.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use agentctl_harness::{
    self as harness, Activity, ActivityKind, Driver, Effect, Input, ProcessExit, RunningCommand,
    StdoutKind, Verdict,
};
use agentctl_journal::internal::{
    Ending, Execution, Failure, FailureCode, Name, StopReason, Stream,
};
use nix::poll::{PollFd, PollFlags};

use super::adoption::{HeldPipe, Origin, Stray, Unadopted};
use super::machine::{Event, MessageEvent, Output, Sighting};
use super::output::OutputSink;
use crate::call::environment::CAPTURE_VARIABLE;
use crate::platform::{
    Groups, MAX_PIPE_BYTES, commands_under, enlarge_pipe, file_identity, is_transient, nonblocking,
};

const COMMANDS_POLL: Duration = Duration::from_secs(1);
/// More than the largest prompt takes, with every byte escaped.
const MAX_UNSENT_BYTES: usize = 64 << 20;
/// What a pipe holds.
const CHUNK_BYTES: usize = 64 << 10;
/// A process that has printed this much gets a larger pipe, so that it can go on writing while a
/// long line is parsed.
const FLOOD_BYTES: u64 = 16 << 20;

enum Members {
    /// The leader of a process group that the owner has started.
    Spawned(u32),
    Adopted(Stray),
}

pub(super) struct Process {
    members: Members,
    pub(super) origin: Origin,
    driver: Box<dyn Driver>,
    /// `None` for a probe, whose output is not logged.
    pub(super) sink: Option<OutputSink>,
    stdin: Option<File>,
    unsent: VecDeque<u8>,
    keep_stdin_open: bool,
    outputs: [(Stream, Option<File>); 2],
    buffer: Vec<u8>,
    stdout_bytes: u64,
    /// The CLI whose commands the driver wants to have listed.
    watched_cli: Option<Name>,
    next_listing: Instant,
    exit: Option<ProcessExit>,
    is_exit_reported: bool,
    /// The groups that are being stopped.
    pub(super) groups: Option<Groups>,
    /// Whether that stop is also for its strays.
    pub(super) stops_strays: bool,
    /// The strays of a check are stopped however it ends, except for servers.
    pub(super) is_check: bool,
    /// The background commands of its CLI that could not be adopted.
    pub(super) unadopted: Vec<Unadopted>,
    /// What the state machine has yet to be told.
    events: Vec<Event>,
}

#[derive(Debug)]
pub(super) struct Ended {
    pub(super) exit: ProcessExit,
    /// Why it was stopped, if it was.
    pub(super) stop: Option<StopReason>,
    /// The streams that a descendant still had open.
    pub(super) held_outputs: Vec<Stream>,
    pub(super) verdict: Verdict,
}

impl Process {
    /// Starts `command` as the leader of a new process group.
    pub(super) fn spawn(
        work: &Execution,
        mut command: Command,
        input: Vec<u8>,
        keep_stdin_open: bool,
        driver: Box<dyn Driver>,
    ) -> io::Result<Self> {
        let stdin =
            if keep_stdin_open || !input.is_empty() { Stdio::piped() } else { Stdio::null() };
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        let pipes =
            [&their_stdout, &their_stderr].map(|pipe| file_identity(pipe).unwrap_or_default());
        command.env(CAPTURE_VARIABLE, pipes.join(","));
        command.process_group(0).stdin(stdin).stdout(their_stdout).stderr(their_stderr);
        let mut child = command.spawn()?;
        let stdin = child.stdin.take().map(nonblocking);
        let own_pipes = pipes.into_iter().chain(stdin.as_ref().and_then(file_identity)).collect();
        let origin = Origin::new(work, child.id(), own_pipes);
        Ok(Self {
            stdin,
            unsent: input.into(),
            keep_stdin_open,
            outputs: [
                (Stream::Stdout, Some(nonblocking(stdout))),
                (Stream::Stderr, Some(nonblocking(stderr))),
            ],
            buffer: vec![0; CHUNK_BYTES],
            ..Self::without_pipes(Members::Spawned(child.id()), origin, driver)
        })
    }

    /// Takes over processes that are running already. Their output comes through [`Self::receive`].
    pub(super) fn adopt(stray: Stray, origin: Origin) -> Self {
        let members = Members::Adopted(stray);
        let events = vec![Event::OutputClosed];
        Self { events, ..Self::without_pipes(members, origin, harness::command_driver()) }
    }

    fn without_pipes(members: Members, origin: Origin, driver: Box<dyn Driver>) -> Self {
        Self {
            members,
            origin,
            driver,
            sink: None,
            stdin: None,
            unsent: VecDeque::new(),
            keep_stdin_open: false,
            outputs: [(Stream::Stdout, None), (Stream::Stderr, None)],
            buffer: Vec::new(),
            stdout_bytes: 0,
            watched_cli: None,
            next_listing: Instant::now(),
            exit: None,
            is_exit_reported: false,
            groups: None,
            stops_strays: false,
            is_check: false,
            unadopted: Vec::new(),
            events: Vec::new(),
        }
    }

    /// All of a user's pipes share one allowance, so this is only for a process that floods its
    /// pipe or does not wait for room in it.
    pub(super) fn enlarge_stdout(&self) {
        self.outputs[0].1.iter().for_each(enlarge_pipe);
    }

    /// `None` for adopted work.
    pub(super) fn spawned_id(&self) -> Option<u32> {
        match self.members {
            Members::Spawned(pid) => Some(pid),
            Members::Adopted(_) => None,
        }
    }

    pub(super) fn stdout_kind(&self) -> StdoutKind {
        self.driver.stdout_kind()
    }

    /// What must wake the loop, so that it calls [`Self::exchange`].
    pub(super) fn descriptors(&self) -> impl Iterator<Item = PollFd<'_>> {
        let outputs = self.outputs.iter().filter_map(|(_, pipe)| pipe.as_ref());
        let stdin = if self.unsent.is_empty() { None } else { self.stdin.as_ref() };
        let readable = outputs.map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN));
        readable.chain(stdin.map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLOUT)))
    }

    /// When the driver is next to be given the running commands, if it wants them.
    pub(super) fn next_listing(&self) -> Option<Instant> {
        (self.watched_cli.is_some() && self.exit.is_none()).then_some(self.next_listing)
    }

    /// Takes the status of any child of the owner that has ended.
    pub(super) fn note_exit(&mut self, pid: u32, exit: ProcessExit) {
        match &mut self.members {
            Members::Spawned(leader) if *leader == pid => self.exit = self.exit.or(Some(exit)),
            Members::Spawned(_) => {}
            Members::Adopted(stray) => stray.note_exit(pid, exit),
        }
    }

    pub(super) fn has_exited(&mut self) -> bool {
        if let Members::Adopted(stray) = &mut self.members {
            self.exit = stray.exit(&self.origin);
        }
        self.exit.is_some()
    }

    /// Returns true once, when the process is first found to have exited.
    pub(super) fn has_just_exited(&mut self) -> bool {
        self.has_exited() && !std::mem::replace(&mut self.is_exit_reported, true)
    }

    /// Reads one chunk from each pipe, and writes what stdin takes. It never blocks.
    pub(super) fn exchange(&mut self) -> Vec<Event> {
        let commands = self.list_commands_if_due();
        let had_stdout = self.read();
        // The list means something only if the driver has had all that was printed before it.
        if let Some(commands) = commands
            && !had_stdout
        {
            let effects = self.driver.on(Input::Commands(&commands));
            if !effects.is_empty() {
                self.carry_out(effects);
            }
        }
        self.feed();
        std::mem::take(&mut self.events)
    }

    /// Passes on the answer to a request, and returns what the state machine has yet to be told.
    pub(super) fn answer(&mut self, key: u32, response: &harness::Response) -> Vec<Event> {
        if self.stdin.is_some() && self.exit.is_none() {
            let effects = self.driver.on(Input::Answer(key, response));
            self.carry_out(effects);
            self.feed();
        }
        std::mem::take(&mut self.events)
    }

    /// Ends the wait for the CLI's background commands. Returns whether it could be asked to exit.
    pub(super) fn stop_waiting(&mut self, servers: &[Sighting]) -> bool {
        if let Some(sink) = &mut self.sink {
            sink.note_servers(servers);
        }
        let ids: Vec<_> = servers.iter().map(|server| server.command.id.clone()).collect();
        let can_ask = self.stdin.is_some();
        let effects = self.driver.on(Input::StopWaiting { servers: &ids });
        self.carry_out(effects);
        // A driver may ask only by closing stdin, for which nothing else would wake the loop.
        self.feed();
        can_ask
    }

    /// Gives the driver something from the owner, and returns the events so far.
    pub(super) fn tell_driver(&mut self, input: Input<'_>) -> Vec<Event> {
        let effects = self.driver.on(input);
        if !effects.is_empty() {
            self.carry_out(effects);
            self.feed();
        }
        std::mem::take(&mut self.events)
    }

    /// Notes the groups that are to be stopped. Returns whether the agent was asked to end its turn.
    pub(super) fn begin_stop(&mut self, asks_first: bool) -> bool {
        let groups = self.groups.insert(self.spawned_id().map(Groups::under).unwrap_or_default());
        if let Members::Adopted(stray) = &mut self.members {
            groups.add_trees(stray.roots().iter().copied());
            stray.give_up_if_out_of_reach();
        }
        if !asks_first {
            return false;
        }
        let effects = self.driver.on(Input::Stop);
        let is_asked =
            self.stdin.is_some() && effects.iter().any(|it| matches!(it, Effect::Send(_)));
        if !effects.is_empty() {
            self.carry_out(effects);
        }
        is_asked
    }

    /// Reads what is left in the pipes of a process that has exited, and gets the driver's verdict.
    /// Also returns the last events. Afterwards, see to [`Self::take_held_pipes`].
    pub(super) fn collect(&mut self, stop: Option<StopReason>) -> (Ended, Vec<Event>) {
        // If the owner has stalled, the grace may have passed with the pipe still full.
        let _ = (0..=MAX_PIPE_BYTES / CHUNK_BYTES).all(|_| self.read());
        self.read_last_output();
        let held = self.outputs.iter().filter(|(_, pipe)| pipe.is_some());
        let held_outputs = held.map(|(stream, _)| *stream).collect();
        let exit = match self.exit {
            Some(exit) if stop != Some(StopReason::Lingered) => exit,
            _ => ProcessExit::Dismissed,
        };
        let mut verdict = self.judge(exit);
        match &self.members {
            Members::Spawned(_) => self.origin.reports.close(),
            Members::Adopted(stray) => stray.qualify(&mut verdict.ending),
        }
        (Ended { exit, stop, held_outputs, verdict }, std::mem::take(&mut self.events))
    }

    /// The pipes that a descendant still has open.
    pub(super) fn take_held_pipes(&mut self) -> Vec<HeldPipe> {
        let held = |(stream, pipe): &mut (Stream, Option<File>)| {
            Some(HeldPipe { stream: *stream, file: pipe.take()? })
        };
        self.outputs.iter_mut().filter_map(held).collect()
    }

    fn read_last_output(&mut self) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            if let Members::Adopted(stray) = &mut self.members
                && let Some(end) = stray.take_last_output(stream)
            {
                self.receive(stream, &end);
            }
        }
    }

    /// Gives the driver its last input.
    fn judge(&mut self, exit: ProcessExit) -> Verdict {
        let mut effects = self.driver.on(Input::Exit(exit));
        let Some(Effect::Verdict(verdict)) = effects.pop() else {
            let failure =
                Failure::new(FailureCode::ResultExtractionFailed, "its adapter gave no verdict");
            return Verdict { ending: Ending::failed(failure), ..Verdict::default() };
        };
        // The session comes with the verdict, and it is too late to ask for attention.
        effects.retain(|effect| {
            matches!(effect, Effect::Activity(_) | Effect::BackgroundEnded(_))
                || self.message_event(effect).is_some()
        });
        self.carry_out(effects);
        *verdict
    }

    fn list_commands_if_due(&mut self) -> Option<Vec<RunningCommand>> {
        if self.next_listing()? > Instant::now() {
            return None;
        }
        self.next_listing = Instant::now() + COMMANDS_POLL;
        let cli = self.watched_cli.as_ref()?;
        let commands = commands_under(self.spawned_id()?, cli.as_str())?.into_iter();
        Some(commands.map(|it| RunningCommand { pid: it.pid, argv: it.argv }).collect())
    }

    /// Returns whether stdout had anything.
    fn read(&mut self) -> bool {
        let before = self.stdout_bytes;
        let mut buffer = std::mem::take(&mut self.buffer);
        for index in 0..self.outputs.len() {
            let (stream, Some(pipe)) = &mut self.outputs[index] else { continue };
            let stream = *stream;
            match pipe.read(&mut buffer) {
                Ok(length @ 1..) => self.receive(stream, &buffer[..length]),
                Err(error) if is_transient(&error) => {}
                Ok(0) | Err(_) => {
                    self.outputs[index].1 = None;
                    if self.outputs.iter().all(|(_, pipe)| pipe.is_none()) {
                        self.events.push(Event::OutputClosed);
                    }
                }
            }
        }
        self.buffer = buffer;
        if before < FLOOD_BYTES && FLOOD_BYTES <= self.stdout_bytes {
            self.enlarge_stdout();
        }
        self.stdout_bytes > before
    }

    /// Gives some output to the log and to the driver.
    pub(super) fn receive(&mut self, stream: Stream, chunk: &[u8]) {
        if let Some(sink) = &mut self.sink {
            sink.log(stream, chunk);
        }
        let effects = if stream == Stream::Stdout {
            self.stdout_bytes += chunk.len() as u64;
            self.driver.on(Input::Stdout(chunk))
        } else {
            self.driver.on(Input::Stderr(chunk))
        };
        self.carry_out(effects);
    }

    fn carry_out(&mut self, effects: Vec<Effect>) {
        if let Some(sink) = &mut self.sink {
            self.events.extend(sink.record(&effects).into_iter().map(Event::Output));
        }
        for effect in effects {
            self.events.extend(self.message_event(&effect).map(Event::Message));
            match effect {
                // It keeps asking and reads no reply, so it will get no further.
                Effect::Send(_) if self.unsent.len() > MAX_UNSENT_BYTES => {
                    self.events.push(Event::Output(Output::Abort));
                }
                Effect::Send(bytes) if self.stdin.is_some() => self.unsent.extend(bytes),
                Effect::CloseStdin => self.keep_stdin_open = false,
                Effect::WatchCommands { cli } => self.watched_cli = Some(cli),
                Effect::UnwatchCommands => self.watched_cli = None,
                Effect::BackgroundEnded(end) => self.origin.reports.add(end),
                Effect::Finished => self.events.push(Event::Output(Output::TurnOver)),
                Effect::Abort => self.events.push(Event::Output(Output::Abort)),
                _ => {}
            }
        }
    }

    /// What an effect of the driver means for the messages.
    fn message_event(&self, effect: &Effect) -> Option<MessageEvent> {
        match effect {
            Effect::Unresumable => Some(MessageEvent::Unresumable),
            Effect::PromptRefused => Some(MessageEvent::PromptRefused),
            Effect::MessageRefused(id) => Some(MessageEvent::Refused(*id)),
            Effect::PromptReceived => Some(MessageEvent::PromptReceived),
            Effect::MessageReceived(id) => Some(MessageEvent::Received(*id)),
            // OMP asks before it reports the call, so a request may be the first sign of the model.
            Effect::Asked(..) => Some(MessageEvent::Responded),
            // Plain text may be the CLI's own error, so it does not show that the model was asked.
            Effect::Activity(Activity {
                kind: ActivityKind::Message | ActivityKind::Tool, ..
            }) if self.stdout_kind() == StdoutKind::Events => Some(MessageEvent::Responded),
            _ => None,
        }
    }

    fn feed(&mut self) {
        let Some(stdin) = &mut self.stdin else { return };
        if !self.unsent.is_empty() {
            match stdin.write(self.unsent.as_slices().0) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(error) if is_transient(&error) => {}
                // A process need not read its input.
                Err(_) => return self.close_stdin(),
            }
        }
        if self.unsent.is_empty() && !self.keep_stdin_open {
            self.close_stdin();
        }
    }

    fn close_stdin(&mut self) {
        self.stdin = None;
        // A new buffer, because `clear` would keep the memory of a large prompt.
        self.unsent = VecDeque::new();
    }
}
