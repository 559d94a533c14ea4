//! A sandbox of our own, for the commands of a caller whose CLI cannot be asked to apply its own.
//!
//! It has no network, and writes only within one directory. Queued work may start long after its
//! launch, so the work's command line carries the policy, and the mounts are chosen at each start.

mod mounts;
mod seccomp;

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use serde::{Deserialize, Serialize};

use self::mounts::Mounts;
pub(crate) use self::mounts::{Place, Policy};
use crate::call::environment::Environment;
use crate::documents::Warning;

pub const SUBCOMMAND: &str = "__confine";

const ISOLATION: &str = "--unshare-all --cap-drop ALL --ro-bind / / --dev /dev --proc /proc";
/// The directories of `PATH` will not do, because the caller may be able to write in some of them.
const PROGRAMS: [&str; 3] =
    ["/usr/bin/bwrap", "/usr/local/bin/bwrap", "/run/current-system/sw/bin/bwrap"];
/// Bubblewrap gives each sandbox an empty directory of this name.
const PRIVATE_DIRECTORY: &str = "/dev/shm";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bubblewrap {
    program: PathBuf,
    policy: Policy,
}

impl Bubblewrap {
    /// Checks that `policy` can be applied. The error says why it cannot.
    pub(crate) fn new(policy: Policy) -> Result<Self, String> {
        if !cfg!(target_os = "linux") || seccomp::filter().is_none() {
            return Err("agentctl can confine work only on Linux, on x86-64 or ARM64".into());
        }
        let mounts = Mounts::of(&policy).map_err(|error| error.to_string())?;
        if let Some(path) = mounts.hidden.iter().find(|it| policy.project.starts_with(it)) {
            return Err(format!("{} is hidden, and the project is in it", path.display()));
        }
        let program = PROGRAMS.into_iter().map(PathBuf::from).find(|it| it.is_file());
        let program = program.ok_or("bubblewrap is not installed as /usr/bin/bwrap")?;
        Ok(Self { program, policy })
    }

    /// Tells the caller that its work gets less than its shell does.
    pub(crate) fn warning(&self) -> Warning {
        let message = "this work has a narrower sandbox than your shell. It has no network, and \
                       writes only in $TMPDIR and in the project's existing files and directories, \
                       without .git. If it needs a new one at the top of the project, such as a \
                       build directory, first make that in your shell";
        Warning::new("sandbox_narrowed", message)
    }

    /// The command line with which agentctl, as `own`, runs `program` in this sandbox.
    pub(crate) fn wrap(
        &self,
        own: &Path,
        program: &OsString,
        args: &[OsString],
    ) -> serde_json::Result<Vec<OsString>> {
        let mut argv = vec![own.into(), SUBCOMMAND.into(), serde_json::to_string(self)?.into()];
        argv.extend(["--".into(), program.clone()]);
        argv.extend_from_slice(args);
        Ok(argv)
    }
}

/// Replaces this process with `argv`, inside the sandbox that `Bubblewrap::wrap` has encoded.
pub fn enter(
    environment: &Environment,
    encoded: &str,
    argv: &[OsString],
) -> io::Result<Infallible> {
    let Bubblewrap { program, policy } = serde_json::from_str(encoded)?;
    let mounts = Mounts::of(&policy)?;
    let mut command = environment.command(program);
    command.args(ISOLATION.split(' '));

    let mut handles = Vec::new();
    for path in &mounts.writable {
        let Some(handle) = open_without_links(path) else { continue };
        command.arg("--bind-fd").arg(pass_on(&handle)?).arg(path);
        handles.push(handle);
    }
    for path in &mounts.hidden {
        if path.is_dir() {
            command.arg("--tmpfs").arg(path).arg("--remount-ro").arg(path);
        } else {
            command.args(["--ro-bind", "/dev/null"]).arg(path);
        }
    }

    let (filter, mut writer) = io::pipe()?;
    writer.write_all(&seccomp::filter().ok_or(io::ErrorKind::Unsupported)?)?;
    drop(writer);
    command.arg("--seccomp").arg(pass_on(&filter)?);
    let directory = environment.directory.join(".").canonicalize()?;
    command.arg("--chdir").arg(directory).arg("--").args(argv);
    // By the second variable, an agentctl in there knows that detached work would not survive.
    command.env("TMPDIR", PRIVATE_DIRECTORY).env("SANDBOX_RUNTIME", "1");
    Err(command.exec())
}

/// The caller's shell can replace `path` with a link at any moment. So bubblewrap is given an open
/// file, which the kernel has confirmed to be at that very path.
fn open_without_links(path: &Path) -> Option<File> {
    let file = File::open(path).ok()?;
    let actual = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    (actual == path).then_some(file)
}

/// Keeps `file` open across `exec`, and returns its number.
fn pass_on(file: &impl AsFd) -> io::Result<String> {
    fcntl(file, FcntlArg::F_SETFD(FdFlag::empty()))?;
    Ok(file.as_fd().as_raw_fd().to_string())
}
