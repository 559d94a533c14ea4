//! A throw-away home, in which every command runs with a cleared environment.

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use agentctl_benches::Result;
use tempfile::TempDir;

/// Work that says who runs it, prints its answer, and exits the moment that the gate opens.
const GATED: &str =
    r#"echo answer; echo $PPID >"$HOME/owner"; exec flock --shared 9 9<"$HOME/gate""#;

#[derive(Debug)]
pub struct Home(TempDir);

/// Holds back all gated work until it is dropped.
#[derive(Debug)]
pub struct Gate {
    _locked: File,
}

/// A child that does not outlive a failed run.
#[derive(Debug)]
pub struct Running(pub Child);

impl Home {
    pub fn new(within: &Path, agentctl: &Path) -> Result<Self> {
        let home = Self(tempfile::tempdir_in(within)?);
        let found = agentctl.canonicalize().map_err(|error| format!("{agentctl:?}: {error}"))?;
        symlink(found, home.path("agentctl"))?;
        home.script("gated", GATED)?;
        Ok(home)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn script(&self, name: &str, body: &str) -> Result<PathBuf> {
        let path = self.path(name);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o700).open(&path)?;
        writeln!(file, "#!/bin/sh\n{body}")?;
        Ok(path)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (mut command, home) = (Command::new(program), self.0.path());
        command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", home.display()));
        command.envs(["HOME", "TMPDIR", "XDG_RUNTIME_DIR", "NQDIR"].map(|name| (name, home)));
        command.env("TS_SOCKET", self.path("tsp.socket")).stdin(Stdio::null());
        command
    }

    pub fn agentctl(&self, journal: &Path, args: &[&str]) -> Command {
        let mut command = self.command(self.path("agentctl"));
        command.env("AGENTCTL_JOURNAL", journal).args(args);
        command
    }

    pub fn close_gate(&self) -> Result<Gate> {
        let gate = File::create(self.path("gate"))?;
        fs2::FileExt::lock_exclusive(&gate)?;
        fs::write(self.path("owner"), "")?;
        Ok(Gate { _locked: gate })
    }

    /// Waits for gated work to start, and returns the process that started it.
    pub fn owner_at_gate(&self) -> Result<u32> {
        until("the work to start", || {
            fs::read_to_string(self.path("owner")).ok()?.trim().parse().ok()
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(60);
    while Instant::now() < deadline {
        if let Some(found) = look() {
            return Ok(found);
        }
        thread::sleep(Duration::from_millis(2));
    }
    Err(format!("gave up waiting for {what}").into())
}

/// Finds a program beforehand, so that no timed process pays for the search.
pub fn installed(name: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|directory| directory.join(name)).find(|p| p.is_file());
    Ok(found.ok_or(format!("{name} is not installed"))?)
}

/// What a file, or the files under a directory, take of the disk.
pub fn disk_bytes(path: &Path) -> Result<f64> {
    if !path.is_dir() {
        return Ok(fs::metadata(path)?.blocks() as f64 * 512.0);
    }
    fs::read_dir(path)?.map(|entry| disk_bytes(&entry?.path())).sum()
}

/// A number from a process's status file.
pub fn figure(status: impl AsRef<Path>, name: &str) -> Result<f64> {
    let status = fs::read_to_string(status)?;
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1));
    Ok(value.ok_or(format!("a status without {name}"))?.parse()?)
}
