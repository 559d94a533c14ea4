//! The sealed environment in which a terminal's processes start.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use super::PATIENCE;
use crate::RealCli;
use crate::processes::kill_all_in;
use crate::real_cli::assert_offline;

/// Makes commands for one home. Dropping it kills every process in that home.
pub(super) struct Launcher {
    pub home: PathBuf,
    pub directory: PathBuf,
    variables: BTreeMap<OsString, OsString>,
}

impl Launcher {
    pub fn new(variables: &BTreeMap<OsString, OsString>, directory: &Path) -> Self {
        assert_offline();
        let home = PathBuf::from(variables.get(OsStr::new("HOME")).expect("HOME is given"));
        // Everything in the home will be killed, so it must not be one that the test runs in.
        let mut own = env::home_dir().into_iter().chain(env::current_dir());
        assert!(!own.any(|path| path.starts_with(&home)), "{home:?} is not a throw-away home");
        Self { home, directory: directory.into(), variables: variables.clone() }
    }

    /// Makes the directory a repository. The CLIs look upwards for one, and would otherwise read
    /// the instructions of the checkout that holds the home, and take snapshots of it.
    pub fn init_repository(&self) {
        let output = self.program("git").arg("init").output().expect("run git");
        assert!(output.status.success(), "git init failed: {output:?}");
    }

    pub fn command(&self, cli: RealCli) -> Command {
        self.program(cli.executable())
    }

    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables);
        command.current_dir(&self.directory).env("PWD", &self.directory);
        command
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        let left = kill_all_in(&self.home, PATIENCE);
        assert!(left.is_empty() || thread::panicking(), "these could not be killed: {left:#?}");
    }
}
