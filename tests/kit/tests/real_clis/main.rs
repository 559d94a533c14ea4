//! The kit, tried on the real CLIs without agentctl.

mod headless;
mod terminal;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use agentctl_testkit::{ModelServer, RealCli};
use tempfile::TempDir;

/// A throw-away home in which one CLI talks to the scripted model.
struct Home {
    directory: TempDir,
    variables: BTreeMap<OsString, OsString>,
}

impl Home {
    fn new(cli: RealCli, server: &ModelServer) -> Self {
        let mut home = Self { directory: tempfile::tempdir().unwrap(), variables: BTreeMap::new() };
        fs::create_dir(home.project()).unwrap();
        let environment = cli.configure(home.path(), &server.url());
        let path = environment.path.into_iter().chain(["/usr/bin".into(), "/bin".into()]);
        let own = [("PATH", env::join_paths(path).unwrap()), ("PWD", home.project().into())];
        let variables = environment.variables.into_iter().chain(own);
        home.variables.extend(variables.map(|(name, value)| (name.into(), value)));
        home
    }

    fn path(&self) -> &Path {
        self.directory.path()
    }

    fn project(&self) -> PathBuf {
        self.path().join("project")
    }
}
