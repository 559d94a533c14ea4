//! The two values that every operation takes: one that lasts, and one for each request.

pub mod bubblewrap;
pub mod caller;
mod check;
pub mod config;
pub(crate) mod confinement;
pub mod environment;
pub(crate) mod error;
mod explain;
pub mod input;
pub mod lookup;
pub mod program;
pub mod sandbox;
pub(crate) mod session_note;
pub(crate) mod tool_limits;

use std::ffi::OsStr;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use agentctl_guard::internal::{CALLER_VARIABLES, Interrupt};
use agentctl_journal::Journal;
use agentctl_journal::internal::{Digest, Execution, Name, Snapshot};

use crate::call::bubblewrap::Bubblewrap;
use crate::call::config::{ConfigSource, Settings};
use crate::call::confinement::Confinement;
use crate::call::environment::{EXECUTION_VARIABLE, Environment, JOURNAL_VARIABLE};
use crate::call::error::{Error, PathError, Result, Stopped};
use crate::call::program::{OwnProgram, Programs};
use crate::call::tool_limits::ToolLimits;
use crate::documents::suggest::Suggest;

/// A read waits only while a writer updates the file's header. If that takes this long, the
/// writer's process has been stopped.
const READ_BUDGET: Duration = Duration::from_secs(5);

/// What all calls share. Clones use the same open journal.
#[derive(Debug, Clone)]
pub struct Runtime {
    pub journal: Journal,
    pub config: ConfigSource,
    /// The `agentctl` binary, which runs as the owner of launched work.
    program: OwnProgram,
    pub(crate) busy_budget: Option<Duration>,
}

/// What the user chose. The environment supplies the rest.
#[derive(Debug, Default)]
pub struct Options {
    pub journal: Option<PathBuf>,
    pub config: Option<PathBuf>,
    pub profile: Option<String>,
    pub busy_budget: Option<Duration>,
    /// The first word of the command line that started `agentctl`.
    pub invoked_as: Option<PathBuf>,
}

/// One request, from one caller.
#[derive(Debug, Clone)]
pub struct Call {
    pub runtime: Runtime,
    pub environment: Environment,
    /// The caller, if the request names one. It takes precedence over the environment.
    pub named: NamedCaller,
    /// `None` for a command line.
    pub client: Option<Client>,
    /// The identity of the file that gets the reply, if earlier calls may have written there too.
    pub stdout: Option<String>,
    pub started: Instant,
    /// When to stop waiting for work.
    pub deadline: Option<Instant>,
    /// Raise it, from any thread, to end the call's waits.
    pub interrupt: Interrupt,
    pub observer: Option<Arc<dyn Observer>>,
    suggest: OnceLock<Suggest>,
    /// Until when this call waits for the notifications that it has caused.
    pub(crate) notifications_deadline: Arc<OnceLock<Instant>>,
}

/// A session, as a provider with either the session's id or its hash.
#[derive(Debug, Clone, Default)]
pub struct NamedCaller {
    pub provider: Option<Name>,
    pub session_id: Option<String>,
    pub digest: Option<Digest>,
    /// The hash of one of the caller's subagents.
    pub subagent: Option<Digest>,
}

/// A program that calls agentctl as a tool, instead of through a shell.
#[derive(Debug, Clone)]
pub struct Client {
    pub limits: ToolLimits,
    /// Whether the caller's own commands run in a sandbox, which this process is outside of.
    pub is_sandboxed: bool,
    /// That sandbox, if the caller has sent its policy.
    pub confinement: Option<Confinement>,
    /// What takes its place for a launched command, if the caller has not.
    pub bubblewrap: Option<Bubblewrap>,
}

/// Lets a front end show progress.
pub trait Observer: Debug + Send + Sync {
    /// Called before each sleep of a wait, which is about once a second.
    fn waiting(&self, running: &[&Execution]);
}

impl Runtime {
    pub fn new(
        program: PathBuf,
        options: Options,
        environment: &Environment,
    ) -> Result<Self, PathError> {
        let Options { journal, config, profile, busy_budget, invoked_as } = options;
        let path = journal.or_else(|| environment.journal()).ok_or(PathError::NoJournal)?;
        let mut journal = Journal::at(environment.printable_path(&path, "journal")?);
        if let Some(budget) = busy_budget {
            journal = journal.with_busy_budget(budget);
        }
        let config = ConfigSource::new(config, profile, environment)?;
        let program = OwnProgram::new(program, invoked_as, environment);
        Ok(Self { journal, config, program, busy_budget })
    }

    /// Begins a call, which has no deadline.
    pub fn call(&self, environment: Environment) -> Call {
        Call {
            runtime: self.clone(),
            environment,
            named: NamedCaller::default(),
            client: None,
            stdout: None,
            started: Instant::now(),
            deadline: None,
            interrupt: Interrupt::default(),
            observer: None,
            suggest: OnceLock::new(),
            notifications_deadline: Arc::default(),
        }
    }
}

impl Call {
    pub fn journal(&self) -> &Journal {
        &self.runtime.journal
    }

    /// Reads the config file. Operations that only look or collect never do, so they work whatever
    /// state it is in.
    pub fn settings(&self) -> Result<Settings> {
        self.runtime.config.load()
    }

    pub fn read_deadline(&self) -> Instant {
        Instant::now() + self.runtime.busy_budget.unwrap_or(READ_BUDGET).min(READ_BUDGET)
    }

    pub fn read<T>(&self, query: impl FnOnce(&Snapshot<'_>) -> Result<T>) -> Result<T> {
        self.journal().read(self.read_deadline(), query)
    }

    /// The same call, but giving up this long after it started.
    pub fn with_timeout(&self, timeout: Option<Duration>) -> Self {
        Self { deadline: timeout.map(|timeout| self.started + timeout), ..self.clone() }
    }

    /// Fails if the caller has stopped waiting.
    pub fn check_stopped(&self) -> Result<()> {
        let is_late = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        let stopped = self.interrupt.raised().map(Stopped::Interrupted);
        stopped
            .or(is_late.then_some(Stopped::Timeout))
            .map_or(Ok(()), |why| Err(Error::Stopped(why)))
    }

    /// The limits of the tool that carries the answer. `None` if the caller is no known agent CLI.
    pub fn tool_limits(&self) -> Option<ToolLimits> {
        let of_client = self.client.as_ref().map(|client| client.limits);
        of_client.or_else(|| ToolLimits::of_shell(&self.environment))
    }

    pub(crate) fn confinement(&self) -> Option<&Confinement> {
        self.client.as_ref()?.confinement.as_ref()
    }

    pub(crate) fn bubblewrap(&self) -> Option<&Bubblewrap> {
        self.client.as_ref()?.bubblewrap.as_ref()
    }

    pub fn programs(&self) -> Programs<'_> {
        Programs { environment: &self.environment, own: &self.runtime.program }
    }

    /// Finds a program that the config names under the key `setting`. A relative path starts
    /// beside the config file.
    pub(crate) fn locate_configured(&self, name: &str, setting: &str) -> Result<PathBuf> {
        let beside_config = self.runtime.config.path().and_then(Path::parent);
        let found = self.programs().locate(name.as_ref(), beside_config.unwrap_or(Path::new(".")));
        found.map_err(|mut error| {
            if let Error::ProgramNotFound { problem, .. } = &mut error {
                *problem += &format!(" in profiles.<name>.{setting}");
            }
            error
        })
    }

    /// A command that uses this journal, and whose launches are not attributed to this caller.
    pub(crate) fn unattributed_command(&self, program: impl AsRef<OsStr>, cwd: &Path) -> Command {
        let mut command = self.environment.command(program);
        // Some CLIs take their directory from PWD rather than from the kernel.
        command.current_dir(cwd).env("PWD", cwd).env(JOURNAL_VARIABLE, self.journal().path());
        for name in CALLER_VARIABLES.into_iter().chain([EXECUTION_VARIABLE]) {
            command.env_remove(name);
        }
        command
    }

    /// Starts `agentctl` again, on this journal and config.
    pub(crate) fn own_command(&self) -> Command {
        let mut command = self.environment.command(self.programs().own());
        command.arg("--journal").arg(self.journal().path()).args(self.runtime.config.flags());
        command
    }

    /// Builds commands that reach this binary and this journal from the caller's shell.
    pub fn suggest(&self) -> &Suggest {
        self.suggest.get_or_init(|| {
            let journal = self.journal().path();
            let config = &self.runtime.config;
            let line = |with_journal: bool, with_config: bool| {
                let mut words = vec![self.programs().own_name()];
                if with_journal {
                    words.extend(["--journal".into(), journal.display().to_string()]);
                }
                if with_config {
                    words.extend(config.flags());
                }
                words
            };
            let inherited_config = ConfigSource::new(None, None, &self.environment);
            let needs_config =
                !inherited_config.is_ok_and(|inherited| inherited.flags().eq(config.flags()));
            let needs_journal =
                self.environment.journal().is_none_or(|inherited| inherited != journal);
            Suggest::new(line(true, true), line(needs_journal, needs_config))
        })
    }
}
