//! The variables and the directory of a caller, as a value.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use crate::call::error::PathError;

pub const JOURNAL_VARIABLE: &str = "AGENTCTL_JOURNAL";
pub const EXECUTION_VARIABLE: &str = "AGENTCTL_EXECUTION_ID";
/// Names the pipes from which the owner reads the execution's stdout and stderr.
pub const CAPTURE_VARIABLE: &str = "AGENTCTL_OUTPUT_PIPES";
pub const PROVIDER_VARIABLE: &str = "AGENTCTL_CALLER_PROVIDER";
pub const SESSION_VARIABLE: &str = "AGENTCTL_CALLER_NATIVE_SESSION_ID";
pub const SUBAGENT_VARIABLE: &str = "AGENTCTL_CALLER_SUBAGENT_ID";
/// Pairs of session ids, `SUBAGENT=ROOT`, from a plugin that cannot tell whose command is starting.
pub const SUBAGENT_SESSIONS_VARIABLE: &str = "AGENTCTL_SUBAGENT_SESSIONS";

const JOURNAL_NAME: &str = "journal.redb";

pub(crate) type Variables = BTreeMap<OsString, OsString>;

#[derive(Clone, derive_more::Debug)]
pub struct Environment {
    /// Variables may hold secrets, so they are left out of debug output.
    #[debug(skip)]
    variables: Arc<Variables>,
    /// Where relative paths start. If it is empty, they start in the directory of this process.
    pub directory: PathBuf,
}

impl Environment {
    pub fn new(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
        directory: PathBuf,
    ) -> Self {
        Self { variables: Arc::new(variables.into_iter().collect()), directory }
    }

    pub fn of_this_process() -> Self {
        Self::new(env::vars_os(), PathBuf::new())
    }

    pub(crate) fn variables(&self) -> &Variables {
        &self.variables
    }

    pub(crate) fn set(&mut self, name: &str, value: OsString) {
        Arc::make_mut(&mut self.variables).insert(name.into(), value);
    }

    pub fn get(&self, name: &str) -> Option<OsString> {
        self.variables.get(OsStr::new(name)).cloned()
    }

    /// A variable as text. An empty one counts as unset.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.get(name)?.into_string().ok().filter(|value| !value.is_empty())
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    /// agentctl's directory under an XDG base directory, or under its default in the home.
    pub fn xdg_directory(&self, base: &str, in_home: &str) -> Option<PathBuf> {
        let base = self.path(base).filter(|path| path.is_absolute());
        Some(base.or_else(|| Some(self.path("HOME")?.join(in_home)))?.join("agentctl"))
    }

    /// The journal of a command that has no `--journal`.
    pub fn journal(&self) -> Option<PathBuf> {
        let in_state_home = || Some(self.path("AGENTCTL_STATE_HOME")?.join(JOURNAL_NAME));
        self.path(JOURNAL_VARIABLE).or_else(in_state_home).or_else(|| self.default_journal())
    }

    /// The journal if none of agentctl's own variables names another.
    pub fn default_journal(&self) -> Option<PathBuf> {
        Some(self.xdg_directory("XDG_STATE_HOME", ".local/state")?.join(JOURNAL_NAME))
    }

    /// Makes a path fit for the commands that agentctl prints, which run from any directory.
    pub fn printable_path(&self, path: &Path, what: &'static str) -> Result<PathBuf, PathError> {
        let refuse = |problem| PathError::Invalid { what, path: path.into(), problem };
        let absolute = std::path::absolute(self.directory.join(path))
            .map_err(|error| refuse(format!("fails ({error})")))?;
        match absolute.to_str() {
            Some(text) if !text.contains(char::is_control) => Ok(absolute),
            _ => Err(refuse("is not printable text".into())),
        }
    }

    /// A command that runs with these variables, in this directory.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&*self.variables);
        if !self.directory.as_os_str().is_empty() {
            command.current_dir(&self.directory);
        }
        command
    }
}
