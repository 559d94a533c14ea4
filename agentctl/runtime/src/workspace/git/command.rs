//! One Git process: its variables, its time limit and its output.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use agentctl_journal::internal::GitObjectId;

use super::Writable;
use crate::call::environment::Environment;
use crate::call::error::{Error, Result};
use crate::call::program::is_executable;
use crate::platform::helper::{Helper, Setup, Stdin};

/// A Git hook that runs agentctl has these, and they would lead `git` to the hook's checkout.
pub(crate) const LOCATION_VARIABLES: [&str; 6] = [
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
];
/// The most that one command may print, which is also the largest diff.
const MAX_OUTPUT_BYTES: usize = 64 << 20;
const MAX_STDERR_BYTES: u64 = 2 << 10;
const USUAL_TIME: Duration = Duration::from_secs(30);
/// How often a silent command is checked against its limit.
const TICK: Duration = Duration::from_millis(10);

/// When to give up. It is for all the commands that share it together.
#[derive(Clone, Copy)]
pub(in crate::workspace) struct Limit<'a> {
    deadline: Instant,
    is_cancelled: &'a dyn Fn() -> bool,
}

impl<'a> Limit<'a> {
    pub fn new(time: Duration, is_cancelled: &'a dyn Fn() -> bool) -> Self {
        Self { deadline: Instant::now() + time, is_cancelled }
    }

    pub fn usual() -> Self {
        Self::new(USUAL_TIME, &|| false)
    }

    /// For a caller that does not wait at all.
    pub fn none() -> Self {
        Self::new(Duration::ZERO, &|| true)
    }

    pub fn check(&self) -> io::Result<()> {
        if (self.is_cancelled)() {
            return Err(io::Error::other("it was cancelled"));
        }
        if self.deadline < Instant::now() {
            return Err(io::Error::other("it took too long"));
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(in crate::workspace) struct Git<'a> {
    pub environment: &'a Environment,
    pub limit: Limit<'a>,
    directory: PathBuf,
    /// Whether the user's `GIT_` variables are withheld.
    is_isolated: bool,
    variables: Vec<(&'static str, OsString)>,
    /// Each is `key=value`.
    settings: Vec<String>,
}

/// A command that has been started. Dropping it kills it.
pub(in crate::workspace) struct Running<'a> {
    name: String,
    helper: Helper,
    stderr: File,
    limit: Limit<'a>,
}

/// A command that has run to its end.
pub(in crate::workspace) struct Finished {
    name: String,
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl<'a> Git<'a> {
    pub fn as_user(environment: &'a Environment, directory: &Path, limit: Limit<'a>) -> Self {
        Self {
            environment,
            limit,
            directory: directory.into(),
            is_isolated: false,
            variables: Vec::new(),
            settings: Vec::new(),
        }
    }

    /// Git for a repository as a whole. Naming its Git directory spares Git the search for one,
    /// which `safe.directory` would refuse when it trusts only the checkout.
    pub fn for_repository(environment: &'a Environment, git_dir: &Path, limit: Limit<'a>) -> Self {
        Self::as_user(environment, git_dir, limit).inert().variable("GIT_DIR", git_dir)
    }

    pub fn without_hooks(self) -> Self {
        self.setting("core.hooksPath", "/dev/null").setting("core.fsmonitor", "false")
    }

    /// Without hooks, and without the fetch that a missing object starts in a partial clone.
    pub fn inert(self) -> Self {
        self.without_hooks().variable("GIT_ALLOW_PROTOCOL", "none")
    }

    pub(super) fn isolated(self) -> Self {
        Self { is_isolated: true, ..self }
    }

    pub fn within(&self, directory: &Path) -> Self {
        Self { directory: directory.into(), ..self.clone() }
    }

    pub fn variable(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    pub fn setting(mut self, key: &str, value: &str) -> Self {
        self.settings.push(format!("{key}={value}"));
        self
    }

    /// Keeps Git and its filters from finding a program that work could write, as they would in a
    /// project's `node_modules/.bin` or `.venv/bin`.
    pub fn without_programs_in(self, writable: &Writable) -> Self {
        let Some(path) = self.environment.get("PATH") else { return self };
        self.variable("PATH", writable.leave_out_of(&path))
    }

    pub fn bytes(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        self.run(args)?.success()
    }

    /// As [`Self::bytes`], for a command that reads `input`.
    pub fn feed(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        self.start(args, input)?.finish()?.success()
    }

    /// The output as text, without its last newline.
    pub fn text(&self, args: &[impl AsRef<OsStr>]) -> Result<String> {
        let bytes = self.bytes(args)?;
        Ok(String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into())
    }

    /// The object that `name` stands for, if there is one.
    pub fn resolve(&self, name: &str) -> Option<GitObjectId> {
        self.text(&["rev-parse", "--quiet", "--verify", name]).ok()?.parse().ok()
    }

    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<Finished> {
        self.start(args, b"")?.finish()
    }

    /// Git's path, on the `PATH` that it will run with. Given a bare name and another `PATH`, the
    /// standard library forks, which is slow for a process that holds a large list of files.
    fn program(&self) -> PathBuf {
        let own = self.variables.iter().rev().find(|(name, _)| *name == "PATH");
        let path = own.map(|(_, path)| path.clone()).or_else(|| self.environment.get("PATH"));
        let path = path.unwrap_or_default();
        let mut candidates = env::split_paths(&path).map(|directory| directory.join("git"));
        candidates.find(|it| it.is_absolute() && is_executable(it)).unwrap_or_else(|| "git".into())
    }

    /// Starts a command and returns at once, so that several can read a large checkout together.
    pub fn start(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Running<'a>> {
        let name = args.first().map_or_else(String::new, |it| it.as_ref().display().to_string());
        let mut command = self.environment.command(self.program());
        let is_withheld = |name: &OsStr| {
            let is_gits = name.as_bytes().starts_with(b"GIT_") && name != "GIT_EXEC_PATH";
            (self.is_isolated && is_gits) || LOCATION_VARIABLES.iter().any(|it| name == *it)
        };
        let inherited: Vec<OsString> = command.get_envs().map(|(name, _)| name.into()).collect();
        for name in inherited.iter().filter(|name| is_withheld(name)) {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned());
        for setting in &self.settings {
            command.args(["-c", setting]);
        }
        command.arg("-C").arg(&self.directory).args(args);

        let spawn = || -> io::Result<(Helper, File)> {
            // A hook may leave a process behind that has stderr. A file, unlike a pipe, does not kill
            // that process when it writes after we have gone.
            let stderr = tempfile::tempfile()?;
            let setup = Setup {
                stdin: Stdin::From(as_stdin(input)?),
                stderr: stderr.try_clone()?.into(),
                max_output_bytes: MAX_OUTPUT_BYTES,
                tick: TICK,
                ..Setup::within(self.limit.deadline.saturating_duration_since(Instant::now()))
            };
            Ok((setup.start(command)?, stderr))
        };
        match spawn() {
            Ok((helper, stderr)) => Ok(Running { name, helper, stderr, limit: self.limit }),
            Err(error) => Err(failed(name, error)),
        }
    }
}

impl Running<'_> {
    pub fn finish(self) -> Result<Finished> {
        self.finish_while(&mut || {})
    }

    /// Calls `each_tick` every few milliseconds until the command has ended.
    pub fn finish_while(mut self, each_tick: &mut dyn FnMut()) -> Result<Finished> {
        let name = self.name.clone();
        self.read_output(each_tick).map_err(|error| failed(name, error))
    }

    fn read_output(&mut self, each_tick: &mut dyn FnMut()) -> io::Result<Finished> {
        let mut keep_going = || {
            each_tick();
            !(self.limit.is_cancelled)()
        };
        // If the limit has ended the wait, its own words say why.
        let finished = self
            .helper
            .finish(&mut keep_going)
            .map_err(|error| self.limit.check().err().unwrap_or(error))?;
        let mut stderr = Vec::new();
        self.stderr.rewind()?;
        (&self.stderr).take(MAX_STDERR_BYTES).read_to_end(&mut stderr)?;
        let stderr = String::from_utf8_lossy(&stderr).trim().into();
        let status = finished.status.code();
        Ok(Finished { name: self.name.clone(), status, stdout: finished.stdout, stderr })
    }
}

impl Finished {
    /// The output of a command that must have exited 0.
    pub fn success(self) -> Result<Vec<u8>> {
        if self.status == Some(0) { Ok(self.stdout) } else { Err(failed(self.name, self.stderr)) }
    }
}

/// The items of an output in which each ends with a NUL.
pub(in crate::workspace) fn items(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|item| !item.is_empty())
}

/// Input goes through a file, so that Git has all of it while we wait for another command.
fn as_stdin(input: &[u8]) -> io::Result<Stdio> {
    if input.is_empty() {
        return Ok(Stdio::null());
    }
    let mut file = tempfile::tempfile()?;
    file.write_all(input)?;
    file.rewind()?;
    Ok(file.into())
}

fn failed(command: String, cause: impl ToString) -> Error {
    Error::GitFailed { command, cause: cause.to_string() }
}
