//! Runs one execution, from its record to an exit that is ready to commit.

use std::collections::VecDeque;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use agentctl_guard::internal::{Exit, deadline_from};
use agentctl_harness::{
    self as harness, Invocation, Observation, PreparedTurn, Probed, ProcessExit, Reader,
    TurnRequest, Verdict,
};
use agentctl_journal::internal::{
    Ending, Execution, Failure, FailureCode, MAX_ANSWER_BYTES, MAX_DETAIL_BYTES, OwnerLock, Recipe,
    Session, Stream, now,
};

use super::recorder::Recorder;
use super::signals::Signals;
use super::supervisor::{Listener, Process, Stop};
use super::{OnDrop, environment};
use crate::call::Call;
use crate::handoff::CommandLine;
use crate::logs::{Log, conceal, keep_last};
use crate::{owner_note, relocate};

/// A probe asks a CLI for a version or the like. One that takes this long is stuck.
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn run(
    call: &Call,
    signals: &Signals,
    execution: &Execution,
    lock: &OwnerLock,
    command: Option<CommandLine>,
    prompt: Vec<u8>,
) -> Exit {
    let recorder = Recorder::default();
    // The monotonic clock keeps the deadline whatever happens to the time of day.
    let deadline = deadline_from(execution, now()).map(|at| Instant::now() + at.since(now()));
    let runner = Runner { call, signals, execution, lock, recorder: &recorder, deadline };
    let (verdict, progress) = thread::scope(|scope| {
        let serve = || recorder.serve(call, execution.id, signals);
        let _close = OnDrop(|| _ = recorder.close());
        let verdict = match thread::Builder::new().spawn_scoped(scope, serve) {
            Ok(_) => runner.run(command, prompt),
            Err(error) => Err(spawn_failed("a thread", &error)),
        };
        (verdict, recorder.close())
    });
    let Verdict { mut ending, session } = verdict
        .unwrap_or_else(|failure| Verdict { ending: Ending::failed(failure), session: None });
    let seen = [session.as_ref(), progress.session.as_ref(), execution.session.as_deref()];
    if let Some(Failure { message, stderr_tail, .. }) = &mut ending.failure {
        for text in [Some(message), stderr_tail.as_mut()].into_iter().flatten() {
            *text = concealed(text, &seen);
        }
    }
    Exit { started_at: progress.started_at, session, ..Exit::new(execution.id, ending) }
}

fn concealed(text: &str, sessions: &[Option<&Session>]) -> String {
    let mut bytes = text.as_bytes().to_vec();
    sessions.iter().flatten().for_each(|session| conceal(&mut bytes, session));
    String::from_utf8_lossy(&bytes).into_owned()
}

struct Runner<'a> {
    call: &'a Call,
    signals: &'a Signals,
    execution: &'a Execution,
    lock: &'a OwnerLock,
    recorder: &'a Recorder,
    deadline: Option<Instant>,
}

impl Runner<'_> {
    fn run(&self, command: Option<CommandLine>, prompt: Vec<u8>) -> Result<Verdict, Failure> {
        let (process, reader) = match (command, &self.execution.recipe) {
            (Some(command), _) => self.start_command(command, prompt)?,
            (None, Some(recipe)) => self.start_turn(recipe, prompt)?,
            (None, None) => return Err(Failure::new(FailureCode::SpawnFailed, "nothing to run")),
        };
        self.recorder.update(|progress| progress.started_at = Some(now()));
        let mut work = OutputSink::new(self, reader);
        let (exit, stop) = process.supervise(self.signals, self.deadline, &mut work);
        Ok(work.finish(exit, stop))
    }

    fn start_command(
        &self,
        CommandLine { program, argv, cwd }: CommandLine,
        input: Vec<u8>,
    ) -> Result<(Process, Box<dyn Reader>), Failure> {
        let reader = harness::reader(&self.execution.adapter)
            .ok_or_else(|| Failure::new(FailureCode::SpawnFailed, "there is no such adapter"))?;
        let mut command =
            environment::command(self.call, self.execution.id, &program, cwd.as_ref());
        if let [name, args @ ..] = &argv[..] {
            command.arg0(name).args(args);
        }
        Ok((self.spawn(command, input, false)?, reader))
    }

    fn start_turn(
        &self,
        recipe: &Recipe,
        prompt: Vec<u8>,
    ) -> Result<(Process, Box<dyn Reader>), Failure> {
        let recipe = &relocate::recipe(self.call, recipe)
            .map_err(|error| Failure::new(FailureCode::SpawnFailed, error.to_string()))?;
        let prompt = String::from_utf8_lossy(&prompt);
        let turn =
            TurnRequest { recipe, prompt: &prompt, resume: self.execution.session.as_deref() };
        let PreparedTurn { invocation, reader } =
            harness::start(&turn, &mut |invocation| self.probe(recipe, invocation))?;
        Ok((self.invoke(recipe, invocation)?, reader))
    }

    fn probe(&self, recipe: &Recipe, invocation: Invocation) -> Result<Probed, Failure> {
        let give_up = Instant::now() + PROBE_TIMEOUT;
        let deadline = self.deadline.map_or(give_up, |deadline| deadline.min(give_up));
        let mut reply = ProbeReply { recorder: self.recorder, stdout: Vec::new() };
        let process = self.invoke(recipe, invocation)?;
        match process.supervise(self.signals, Some(deadline), &mut reply) {
            (_, Some(Stop::Deadline)) if deadline == give_up => {
                let message = format!("{} did not answer a probe in a minute", recipe.executable);
                Err(Failure::new(FailureCode::SpawnFailed, message).retryable(true))
            }
            (exit, stop) => {
                stop.and_then(cut_off).map_or(Ok(Probed { exit, stdout: reply.stdout }), Err)
            }
        }
    }

    fn invoke(&self, recipe: &Recipe, invocation: Invocation) -> Result<Process, Failure> {
        let (program, cwd) = (recipe.executable.as_ref(), Path::new(&recipe.cwd));
        let mut command = environment::command(self.call, self.execution.id, program, cwd);
        for (name, value) in &recipe.store_variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.args(invocation.args).envs(invocation.env);
        self.spawn(command, invocation.stdin, invocation.converses)
    }

    fn spawn(&self, command: Command, input: Vec<u8>, converses: bool) -> Result<Process, Failure> {
        let too_late = match self.deadline {
            _ if self.signals.is_cancelled() => cut_off(Stop::Cancel),
            Some(deadline) if deadline <= Instant::now() => cut_off(Stop::Deadline),
            _ => None,
        };
        if let Some(failure) = too_late {
            return Err(failure);
        }
        let program = command.get_program().display().to_string();
        let process = Process::spawn(command, input, converses)
            .map_err(|error| spawn_failed(&program, &error))?;
        owner_note::write(self.lock, Some(process.id()));
        Ok(process)
    }
}

fn spawn_failed(what: &str, error: &std::io::Error) -> Failure {
    use std::io::ErrorKind::{ExecutableFileBusy, OutOfMemory, WouldBlock};
    Failure::new(FailureCode::SpawnFailed, format!("cannot start {what}: {error}"))
        .retryable(matches!(error.kind(), WouldBlock | OutOfMemory | ExecutableFileBusy))
}

/// The failure that replaces whatever the work said, if it was stopped from outside.
fn cut_off(stop: Stop) -> Option<Failure> {
    match stop {
        Stop::Cancel => Some(Failure::new(FailureCode::Cancelled, "it was cancelled")),
        Stop::Deadline => {
            Some(Failure::new(FailureCode::DeadlineExceeded, "it ran past its --timeout"))
        }
        Stop::Lingered | Stop::Abort => None,
    }
}

struct ProbeReply<'a> {
    recorder: &'a Recorder,
    stdout: Vec<u8>,
}

impl Listener for ProbeReply<'_> {
    fn output(&mut self, stream: Stream, chunk: &[u8]) -> Vec<Observation> {
        if stream == Stream::Stdout && self.stdout.len() < MAX_ANSWER_BYTES {
            self.stdout.extend(chunk);
        }
        Vec::new()
    }

    fn record_changed(&self) {
        self.recorder.check_record();
    }
}

/// Sends the work's output to its adapter and its logs.
struct OutputSink<'a> {
    call: &'a Call,
    lock: &'a OwnerLock,
    execution: &'a Execution,
    recorder: &'a Recorder,
    reader: Box<dyn Reader>,
    stdout: Log,
    stderr: Log,
    stderr_tail: VecDeque<u8>,
}

impl<'a> OutputSink<'a> {
    fn new(runner: &Runner<'a>, reader: Box<dyn Reader>) -> Self {
        let Runner { call, execution, lock, recorder, .. } = *runner;
        let log = |stream| {
            let path = call.journal().side_files().log(execution.id, stream);
            Log::new(stream, Some(path).filter(|_| !execution.omit_result))
        };
        let (stdout, stderr) = (log(Stream::Stdout), log(Stream::Stderr));
        Self {
            call,
            lock,
            execution,
            recorder,
            reader,
            stdout,
            stderr,
            stderr_tail: VecDeque::new(),
        }
    }

    fn finish(mut self, exit: ProcessExit, stop: Option<Stop>) -> Verdict {
        let logged = self.reader.stdout_is_answer();
        let lingered = stop == Some(Stop::Lingered);
        let mut verdict = self.reader.finish(if lingered { ProcessExit::Dismissed } else { exit });
        let ending = &mut verdict.ending;
        match exit {
            _ if lingered => {}
            ProcessExit::Code(code) => ending.native_exit_code = Some(code),
            ProcessExit::Signal(signal) => ending.signal = Some(signal),
            ProcessExit::Dismissed => {}
        }
        ending.failure = stop.and_then(cut_off).or(ending.failure.take());
        if let Some(failure) = ending.failure.as_mut().filter(|_| !self.execution.omit_result) {
            // The tail may begin inside a character.
            let tail = self.stderr_tail.into_iter().skip_while(|byte| byte & 0xC0 == 0x80);
            let tail = String::from_utf8_lossy(&tail.collect::<Vec<_>>()).into_owned();
            failure.stderr_tail = Some(tail).filter(|tail| !tail.is_empty());
        }
        if let Some(answer) = ending.answer.as_ref().filter(|_| !logged) {
            self.stdout.append(&answer.bytes);
        }
        ending.notices.extend([self.stdout.close(), self.stderr.close()].into_iter().flatten());
        verdict
    }
}

impl Listener for OutputSink<'_> {
    fn output(&mut self, stream: Stream, chunk: &[u8]) -> Vec<Observation> {
        let mut observations = Vec::new();
        match stream {
            Stream::Stdout => {
                if self.reader.stdout_is_answer() {
                    self.stdout.append(chunk);
                }
                self.reader.stdout(chunk, &mut observations);
            }
            Stream::Stderr => {
                self.stderr.append(chunk);
                keep_last(&mut self.stderr_tail, chunk, MAX_DETAIL_BYTES);
                self.reader.stderr(chunk, &mut observations);
            }
        }
        for observation in &observations {
            match observation {
                Observation::Session(id) => {
                    let session = Session::new(self.execution.adapter.clone(), id.clone());
                    self.recorder.update(|progress| progress.session = Some(session));
                }
                Observation::Attention(message) => {
                    self.recorder.update(|progress| {
                        let seen = [progress.session.as_ref(), self.execution.session.as_deref()];
                        progress.attention = Some(concealed(message, &seen));
                    });
                }
                Observation::Progress => self.recorder.update(|progress| progress.attention = None),
                _ => {}
            }
        }
        observations
    }

    fn record_changed(&self) {
        self.recorder.check_record();
    }

    fn exited(&self) {
        owner_note::mark_exited(self.call, self.lock);
    }
}
