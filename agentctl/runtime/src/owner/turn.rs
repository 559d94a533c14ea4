//! Runs one attempt, from its record to its exit.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use agentctl_guard::internal::{Exit, deadline_from};
use agentctl_harness::{
    self as harness, Driver, Invocation, PreparedTurn, Probed, TurnRequest, Verdict,
};
use agentctl_journal::internal::{Ending, Execution, Failure, FailureCode, OwnerLock, Recipe, now};

use super::attempts::Input;
use super::output::{Logs, OutputSink, concealed};
use super::recorder::Recorder;
use super::signals::Signals;
use super::supervisor::{Ended, Process, Report, Stop};
use super::{OnDrop, Owner, environment};
use crate::call::Call;
use crate::call::caller::is_plain_command;
use crate::control::owner_note;
use crate::task::handoff::CommandLine;
use crate::task::relocate;

/// A probe asks a CLI for a version or the like. One that takes this long is stuck.
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

/// How one attempt has ended.
pub(super) struct Ran {
    pub exit: Exit,
    /// The wait that the CLI has asked for before another one.
    pub reported_delay: Option<Duration>,
    pub called_tool: bool,
}

pub(super) fn run(
    owner: &Owner<'_>,
    execution: &Execution,
    lock: &OwnerLock,
    logs: &mut Logs,
    input: Input,
) -> Ran {
    let (Owner { call, signals, .. }, mut called_tool) = (*owner, false);
    let recorder = Recorder::default();
    // The monotonic clock keeps the deadline whatever happens to the time of day.
    let deadline = deadline_from(execution, now()).map(|at| Instant::now() + at.since(now()));
    let runner = Runner { call, signals, execution, lock, recorder: &recorder, deadline };
    let (verdict, progress) = thread::scope(|scope| {
        let serve = || recorder.serve(owner, execution);
        let _close = OnDrop(|| _ = recorder.close());
        let verdict = match thread::Builder::new().spawn_scoped(scope, serve) {
            Ok(_) => runner.run(input, logs, &mut called_tool),
            Err(error) => Err(spawn_failed("a thread", &error)),
        };
        (verdict, recorder.close())
    });
    let Verdict { mut ending, session, retry_delay, .. } = verdict.unwrap_or_else(|failure| {
        Verdict { ending: Ending::failed(failure), ..Verdict::default() }
    });
    let seen = [session.as_ref(), progress.session.as_ref(), execution.session.as_deref()];
    if let Some(Failure { message, stderr_tail, .. }) = &mut ending.failure {
        for text in [Some(message), stderr_tail.as_mut()].into_iter().flatten() {
            *text = concealed(text, &seen);
        }
    }
    let exit = Exit { started_at: progress.started_at, session, ..Exit::new(execution.id, ending) };
    Ran { exit, reported_delay: retry_delay, called_tool }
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
    fn run(
        &self,
        Input { command, prompt }: Input,
        logs: &mut Logs,
        called_tool: &mut bool,
    ) -> Result<Verdict, Failure> {
        let (process, mut driver) = match (command, &self.execution.recipe) {
            (Some(command), _) => self.start_command(command, prompt)?,
            (None, Some(recipe)) => self.start_turn(recipe, prompt)?,
            (None, None) => return Err(Failure::new(FailureCode::SpawnFailed, "nothing to run")),
        };
        self.recorder.update(|progress| progress.started_at = Some(now()));
        let mut work = OutputSink::new(
            self.call,
            self.execution,
            self.lock,
            self.recorder,
            driver.stdout_kind(),
            logs,
        );
        let ended = process
            .supervise(self.signals, self.deadline, &mut *driver, &mut |report| work.on(report));
        *called_tool = work.called_tool;
        Ok(work.finish(ended))
    }

    fn start_command(
        &self,
        CommandLine { program, argv, cwd }: CommandLine,
        input: Vec<u8>,
    ) -> Result<(Process, Box<dyn Driver>), Failure> {
        let driver = harness::driver_for_command(&self.execution.adapter, &argv)
            .ok_or_else(|| Failure::new(FailureCode::SpawnFailed, "there is no such adapter"))?;
        let mut command = environment::command(self.call, self.execution, &program, cwd.as_ref());
        if let [name, args @ ..] = &argv[..] {
            command.arg0(name).args(args);
        }
        // Many watchers and servers exit when their stdin ends. An agent waits for that end before
        // it begins, and so may a command that is given input.
        let keeps_stdin_open =
            self.execution.service && is_plain_command(self.execution) && input.is_empty();
        Ok((self.spawn(command, input, keeps_stdin_open)?, driver))
    }

    fn start_turn(
        &self,
        recipe: &Recipe,
        prompt: Vec<u8>,
    ) -> Result<(Process, Box<dyn Driver>), Failure> {
        let recipe = relocate::recipe(self.call, recipe)
            .map_err(|error| Failure::new(FailureCode::SpawnFailed, error.to_string()))?;
        let program = self.call.programs().own();
        let variables = |name: &str| self.call.environment.get(name);
        let recipe = &harness::with_mcp_server(recipe, &program.to_string_lossy(), &variables);
        let prompt = String::from_utf8_lossy(&prompt);
        let turn =
            TurnRequest { recipe, prompt: &prompt, resume: self.execution.session.as_deref() };
        let PreparedTurn { mut invocation, driver } =
            harness::start(&turn, &mut |invocation| self.probe(recipe, invocation))?;
        invocation.merge_inherited(&variables)?;
        Ok((self.invoke(recipe, invocation)?, driver))
    }

    fn probe(&self, recipe: &Recipe, invocation: Invocation) -> Result<Probed, Failure> {
        let give_up = Instant::now() + PROBE_TIMEOUT;
        let deadline = self.deadline.map_or(give_up, |deadline| deadline.min(give_up));
        let mut driver = harness::command_driver();
        let mut on_report = |report: Report<'_>| {
            if let Report::RecordChanged = report {
                self.recorder.check_record();
            }
        };
        let process = self.invoke(recipe, invocation)?;
        match process.supervise(self.signals, Some(deadline), &mut *driver, &mut on_report) {
            Ended { stop: Some(Stop::Deadline), .. } if deadline == give_up => {
                let message = format!("{} did not answer a probe in a minute", recipe.executable);
                Err(Failure::new(FailureCode::SpawnFailed, message).retryable(true))
            }
            Ended { exit, stop, verdict, .. } => {
                let stdout = verdict.ending.answer.map(|answer| answer.bytes).unwrap_or_default();
                stop.and_then(Stop::failure).map_or(Ok(Probed { exit, stdout }), Err)
            }
        }
    }

    fn invoke(&self, recipe: &Recipe, invocation: Invocation) -> Result<Process, Failure> {
        let (program, cwd) = (recipe.executable.as_ref(), Path::new(&recipe.cwd));
        let mut command = environment::command(self.call, self.execution, program, cwd);
        relocate::restore_store(&mut command, recipe);
        command.args(invocation.args).envs(invocation.env);
        self.spawn(command, invocation.stdin, invocation.converses)
    }

    fn spawn(
        &self,
        command: Command,
        input: Vec<u8>,
        keep_stdin_open: bool,
    ) -> Result<Process, Failure> {
        let too_late = match self.deadline {
            _ if self.signals.is_cancelled() => Stop::Cancel.failure(),
            Some(deadline) if deadline <= Instant::now() => Stop::Deadline.failure(),
            _ => None,
        };
        if let Some(failure) = too_late {
            return Err(failure);
        }
        let program = command.get_program().display().to_string();
        let process = Process::spawn(command, input, keep_stdin_open)
            .map_err(|error| spawn_failed(&program, &error))?;
        if harness::drops_unsent_output(&self.execution.adapter) {
            process.enlarge_stdout();
        }
        owner_note::write(self.lock, Some(process.id()));
        Ok(process)
    }
}

fn spawn_failed(what: &str, error: &std::io::Error) -> Failure {
    use std::io::ErrorKind::{ExecutableFileBusy, OutOfMemory, WouldBlock};
    Failure::new(FailureCode::SpawnFailed, format!("cannot start {what}: {error}"))
        .retryable(matches!(error.kind(), WouldBlock | OutOfMemory | ExecutableFileBusy))
}
