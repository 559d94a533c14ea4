//! Starts the process of one attempt, or a probe that its adapter needs first.

use std::io::ErrorKind::{ExecutableFileBusy, OutOfMemory, WouldBlock};
use std::mem;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use agentctl_harness::{
    self as harness, Driver, Grant, Invocation, PreparedTurn, Probed, TurnRequest,
};
use agentctl_journal::internal::{
    ControlId, Execution, Failure, FailureCode, OrderClaim, Recipe, StopReason,
};

use super::environment;
use super::machine::{GO_ON, Role, failure_of};
use super::process::{Ended, Process};
use crate::call::Call;
use crate::call::caller::is_plain_command;
use crate::task::handoff::CommandLine;
use crate::task::{program, relocate};

/// Linux limits an argument to 128 KiB, and escapes need some of that.
const MAX_PROMPT_WITH_MESSAGES: usize = 100 << 10;

/// What to run, apart from what the record says.
#[derive(Debug, Default)]
pub(super) struct Input {
    pub command: Option<CommandLine>,
    pub prompt: Vec<u8>,
    /// What comes before the prompt, if a session is resumed that may have had that prompt already.
    pub preface: Option<String>,
    /// Whether agentctl has written the prompt, rather than the user.
    pub is_own_prompt: bool,
    pub grant: Option<Grant>,
    pub addition: Option<Addition>,
}

/// Messages for the next process.
#[derive(Debug)]
pub(super) struct Addition {
    pub text: String,
    /// Whether they are the whole prompt, rather than its end.
    pub is_round: bool,
}

/// What an agent's process is told when it starts.
struct Prompt {
    text: String,
    unescaped: Option<String>,
    is_own: bool,
}

impl Input {
    /// Messages that would make a long prompt too long for an argument come after it by themselves.
    pub(super) fn take_addition_that_fits(&mut self) -> Option<Addition> {
        let room = MAX_PROMPT_WITH_MESSAGES.saturating_sub(self.prompt.len());
        self.addition.take().filter(|addition| addition.is_round || addition.text.len() <= room)
    }
}

impl Prompt {
    fn with(self, addition: Option<&Addition>, recipe: &Recipe) -> Self {
        let Some(Addition { text: messages, is_round }) = addition else { return self };
        let start = if *is_round { "" } else { &self.text };
        Self {
            text: format!("{start}{}", harness::as_literal(recipe, messages)),
            unescaped: Some(format!("{start}{messages}")),
            is_own: self.is_own || *is_round,
        }
    }
}

pub(super) struct Spawner<'a> {
    pub call: &'a Call,
    pub work: &'a Execution,
    /// The answers to the probes that this attempt has made so far.
    pub probed: &'a [Probed],
}

impl Spawner<'_> {
    pub(super) fn spawn(
        &self,
        input: &mut Input,
        resumes_task: bool,
        addition: Option<&Addition>,
    ) -> Result<(Process, Role), Failure> {
        // Work without retries need not keep its prompt in memory.
        let is_last_attempt = self.work.schedule().retries == 0 && self.work.resumes.is_none();
        if let Some(command) = &input.command {
            let stdin = match (resumes_task, is_last_attempt) {
                (true, _) => GO_ON.into(),
                (false, true) => mem::take(&mut input.prompt),
                (false, false) => input.prompt.clone(),
            };
            return Ok((self.start_command(command, stdin)?, Role::Work));
        }
        let recipe = self.work.recipe.as_ref().ok_or_else(|| cannot_start("nothing to run"))?;
        let task = String::from_utf8_lossy(&input.prompt);
        let text = match &input.preface {
            _ if resumes_task => GO_ON.into(),
            Some(preface) if self.work.session.is_some() => format!("{preface}{task}").into(),
            _ => task,
        };
        let is_own = resumes_task || input.is_own_prompt;
        let prompt = Prompt { text: text.into(), unescaped: None, is_own }.with(addition, recipe);
        let (process, role) = self.start_turn(recipe, &prompt, input.grant.as_ref())?;
        if role == Role::Work && is_last_attempt {
            input.prompt = Vec::new();
        }
        Ok((process, role))
    }

    fn start_command(&self, line: &CommandLine, stdin: Vec<u8>) -> Result<Process, Failure> {
        let CommandLine { program, argv, cwd } = line;
        let driver = harness::driver_for_command(&self.work.adapter, argv)
            .ok_or_else(|| cannot_start("there is no such adapter"))?;
        let mut command = environment::command(self.call, self.work, program, cwd.as_ref());
        if let [name, args @ ..] = &argv[..] {
            command.arg0(name).args(args);
        }
        // Many watchers and servers exit when their stdin ends. An agent waits for that end before
        // it begins, and so may a command that is given input.
        let keeps_stdin_open = self.work.service && is_plain_command(self.work) && stdin.is_empty();
        self.note_beginning()?;
        let mut process = self.start(command, stdin, keeps_stdin_open, driver)?;
        // If an agent's prompt is among these arguments, it is the longest.
        if let Some(longest) = argv.iter().skip(1).max_by_key(|argument| argument.len()) {
            process.origin.keep_out_of_names(&longest.to_string_lossy());
        }
        Ok(process)
    }

    /// An adapter asks its probes through a callback, which must not block the loop. So the first
    /// probe that has no answer yet is started instead of the work, and the adapter is asked again
    /// once it has ended. Adapters do no I/O, so they ask the same questions each time.
    fn start_turn(
        &self,
        recipe: &Recipe,
        prompt: &Prompt,
        grant: Option<&Grant>,
    ) -> Result<(Process, Role), Failure> {
        let recipe =
            relocate::recipe(self.call, recipe).map_err(|error| cannot_start(error.to_string()))?;
        let program = self.call.programs().own();
        let variables = |name: &str| self.call.environment.get(name);
        let recipe = &harness::with_mcp_server(recipe, &program.to_string_lossy(), &variables);
        let turn = TurnRequest {
            recipe,
            program: program::inspect(recipe),
            prompt: &prompt.text,
            is_own_prompt: prompt.is_own,
            unescaped_prompt: prompt.unescaped.as_deref(),
            prompt_id: ControlId::generate().ok(),
            resume: self.work.session.as_deref(),
            variables: &variables,
            grant,
            // The work inherits our environment, and with it our time zone.
            clock: jiff::ZonedDateTime::now,
        };

        let mut answers = self.probed.iter().cloned();
        let mut unanswered = None;
        let prepared = harness::start(&turn, &mut |probe| {
            answers.next().ok_or_else(|| {
                unanswered.get_or_insert(probe);
                cannot_start("a probe has yet to run")
            })
        });
        if let Some(probe) = unanswered {
            return Ok((self.invoke(recipe, probe, harness::command_driver())?, Role::Probe));
        }
        let PreparedTurn { mut invocation, driver } = prepared?;
        invocation.merge_inherited(&variables)?;
        self.note_beginning()?;
        let mut process = self.invoke(recipe, invocation, driver)?;
        process.origin.keep_out_of_names(&prompt.text);
        Ok((process, Role::Work))
    }

    /// The record hears of a start only later. If the power failed before then, `resume` would take
    /// the work for one that never began, and run it twice. So its order says so first, durably.
    fn note_beginning(&self) -> Result<(), Failure> {
        let files = self.call.journal().side_files();
        files.retract_claim(self.work.id, OrderClaim::NoAttemptUnderWay).map_err(|error| {
            cannot_start(format!("cannot note in its order that it begins: {error}"))
                .retryable(true)
        })
    }

    fn invoke(
        &self,
        recipe: &Recipe,
        invocation: Invocation,
        driver: Box<dyn Driver>,
    ) -> Result<Process, Failure> {
        let cwd = Path::new(&recipe.cwd);
        let mut command =
            environment::command(self.call, self.work, recipe.executable.as_ref(), cwd);
        relocate::restore_store(&mut command, recipe);
        command.args(invocation.args).envs(invocation.env);
        self.start(command, invocation.stdin, invocation.converses, driver)
    }

    fn start(
        &self,
        command: Command,
        stdin: Vec<u8>,
        keep_stdin_open: bool,
        driver: Box<dyn Driver>,
    ) -> Result<Process, Failure> {
        let program = command.get_program().display().to_string();
        let process = Process::spawn(self.work, command, stdin, keep_stdin_open, driver).map_err(
            |error| {
                cannot_start(format!("cannot start {program}: {error}")).retryable(matches!(
                    error.kind(),
                    WouldBlock | OutOfMemory | ExecutableFileBusy
                ))
            },
        )?;
        if harness::drops_unsent_output(&self.work.adapter) {
            process.enlarge_stdout();
        }
        Ok(process)
    }
}

/// What a probe for `work` has answered.
pub(super) fn probe_answer(work: &Execution, ended: Ended) -> Result<Probed, Failure> {
    if ended.stop == Some(StopReason::Abort) {
        let program = work.recipe.as_ref().map_or("its CLI", |recipe| &recipe.executable);
        let failure = cannot_start(format!("{program} did not answer a probe in a minute"));
        return Err(failure.retryable(true));
    }
    if let Some(failure) = ended.stop.and_then(failure_of) {
        return Err(failure);
    }
    let stdout = ended.verdict.ending.answer.map(|answer| answer.bytes).unwrap_or_default();
    Ok(Probed { exit: ended.exit, stdout })
}

fn cannot_start(why: impl Into<String>) -> Failure {
    Failure::new(FailureCode::SpawnFailed, why)
}
