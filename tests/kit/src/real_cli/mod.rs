//! The agent CLIs that `tests/install-clis` installs.

mod config;
mod extra;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

pub(crate) use self::config::API_KEY;
pub use self::extra::ExtraCli;

const PINS: &str = include_str!("../../clis.txt");

/// A real agent CLI, at its pinned version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RealCli {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// OpenCode 1.
    OpenCode1,
    /// OpenCode 2.
    OpenCode2,
    /// Oh My Pi.
    Omp,
    /// A later Oh My Pi, whose shell tool takes no variables.
    OmpNew,
    /// Gemini CLI.
    Gemini,
}

/// What a CLI needs, starting from a cleared environment.
#[derive(Clone, Debug)]
pub struct Environment {
    /// Every variable but `PATH` and `PWD`. OpenCode believes `PWD` over its real directory, so
    /// set that too.
    pub variables: BTreeMap<&'static str, OsString>,
    /// Where the CLI and its runtime are. Put these on `PATH`, ahead of the system's tools.
    pub path: Vec<PathBuf>,
}

impl RealCli {
    /// All of them.
    pub const ALL: [Self; 7] = [
        Self::Claude,
        Self::Codex,
        Self::OpenCode1,
        Self::OpenCode2,
        Self::Omp,
        Self::OmpNew,
        Self::Gemini,
    ];

    /// The variables that sign Claude Code in with a subscription, in place of an API key. Only
    /// then does it know of usage limits.
    pub const CLAUDE_SUBSCRIPTION: [(&'static str, &'static str); 2] =
        [("ANTHROPIC_API_KEY", ""), ("CLAUDE_CODE_OAUTH_TOKEN", API_KEY)];

    /// The name that `tests/install-clis` knows it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenCode1 => "opencode1",
            Self::OpenCode2 => "opencode2",
            Self::OmpNew => "omp-new",
            _ => self.harness(),
        }
    }

    /// The value for agentctl's `--harness`, which is also the program's name.
    pub fn harness(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::OpenCode1 | Self::OpenCode2 => "opencode",
            Self::Omp | Self::OmpNew => "omp",
            Self::Gemini => "gemini",
        }
    }

    /// The pinned version.
    pub fn version(self) -> &'static str {
        pinned_version(self.name())
    }

    /// Whether the tests were asked to run the newest published versions instead of the pinned ones.
    pub fn runs_newest() -> bool {
        env::var_os("AGENTCTL_TEST_NEWEST").is_some_and(|value| !value.is_empty())
    }

    /// The model to ask it for.
    pub fn model(self) -> &'static str {
        match self {
            Self::Claude => "sonnet",
            Self::Codex | Self::Gemini => "mock-model",
            Self::OpenCode1 | Self::OpenCode2 | Self::Omp | Self::OmpNew => "mock/mock-model",
        }
    }

    /// The installed program. `PATH` is never searched: it may lead to the user's own copy.
    ///
    /// # Panics
    ///
    /// If the pinned version is not installed.
    pub fn executable(self) -> PathBuf {
        self.bin_directory().join(self.harness())
    }

    /// Writes settings under `home` that point this CLI at the model server at `url`, with
    /// retries off where it has a switch for them. Several CLIs can share one home. Files are
    /// replaced whole, so install hooks afterwards.
    ///
    /// # Panics
    ///
    /// Outside `tests/offline`, or if the pinned version is not installed.
    pub fn configure(self, home: &Path, url: &str) -> Environment {
        assert_offline();
        let path = vec![self.bin_directory()];

        let config = config::for_cli(self, url);
        for (name, contents) in config.files {
            let file = home.join(name);
            fs::create_dir_all(file.parent().unwrap_or(home)).expect("create a settings folder");
            fs::write(file, contents).expect("write a settings file");
        }

        // The CLIs leave files in the temporary directory; this one goes away with the home.
        let temporary = home.join("tmp");
        fs::create_dir_all(&temporary).expect("create a temporary directory");

        let mut variables = BTreeMap::from([("HOME", home.into()), ("TMPDIR", temporary.into())]);
        variables.extend(config.variables.into_iter().map(|(name, value)| (name, value.into())));
        Environment { variables, path }
    }

    fn bin_directory(self) -> PathBuf {
        bin_directory(self.name())
    }
}

/// The command of the protocol's own MCP inspector, and the directory to put on its `PATH`.
///
/// # Panics
///
/// Outside `tests/offline`, or if the pinned version is not installed.
pub fn inspector() -> (PathBuf, PathBuf) {
    assert_offline();
    let directory = bin_directory("inspector");
    (directory.join("mcp-inspector"), directory)
}

fn pinned_version(name: &str) -> &'static str {
    PINS.lines()
        .find_map(|line| {
            let mut columns = line.split_whitespace();
            let (row, package) = (columns.next()?, columns.next()?);
            package.rsplit('@').next().filter(|_| row == name)
        })
        .expect("clis.txt pins every CLI")
}

fn bin_directory(name: &str) -> PathBuf {
    let version = if RealCli::runs_newest() { "newest" } else { pinned_version(name) };
    let prefix = install_folder().join(format!("{name}-{version}"));
    assert!(
        prefix.join("installed").is_file(),
        "{name} {version} is not installed in {}: run `tests/install-clis {name}`",
        prefix.display()
    );
    prefix.join("node_modules/.bin")
}

/// The same choice that `tests/install-clis` makes.
fn install_folder() -> PathBuf {
    let directory = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    directory("AGENTCTL_TEST_CLIS").unwrap_or_else(|| {
        directory("XDG_CACHE_HOME")
            .unwrap_or_else(|| directory("HOME").expect("HOME is set").join(".cache"))
            .join("agentctl-test-clis")
    })
}

/// Settings cannot be trusted to keep a CLI off the network, so there must be no network.
pub(crate) fn assert_offline() {
    // Unlike `/sys/class/net`, this follows the reader's namespace without a fresh mount.
    let table = fs::read_to_string("/proc/self/net/dev").expect("list the network interfaces");
    let interfaces: Vec<_> =
        table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim())).collect();
    assert!(
        interfaces == ["lo"],
        "real CLIs may see only loopback, but found {interfaces:?}: run under `tests/offline`"
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cli_has_an_exact_pin() {
        for cli in RealCli::ALL {
            let numbers: Result<Vec<u32>, _> = cli.version().split('.').map(str::parse).collect();
            assert_eq!(numbers.map(|it| it.len()), Ok(3), "{cli:?}");
        }
    }
}
