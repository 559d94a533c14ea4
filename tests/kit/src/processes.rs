//! The processes that belong to a throw-away home, as Linux lists them in `/proc`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A running process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    /// Its id.
    pub pid: Pid,
    /// Its arguments, joined by spaces.
    pub command: String,
}

/// The running processes whose `HOME` or working directory is within `home`.
///
/// Ancestry would miss daemons, which leave their parent and their session. Either sign alone
/// would miss a process that has changed its directory or cleared its environment.
pub fn processes_in(home: &Path) -> Vec<Process> {
    let entries = fs::read_dir("/proc").expect("list the processes").flatten();
    entries
        .filter_map(|entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
            let directory = entry.path();
            belongs(&directory, home).then_some(())?;
            let arguments = fs::read(directory.join("cmdline")).ok()?;
            let command = String::from_utf8_lossy(&arguments).replace('\0', " ");
            Some(Process { pid, command: command.trim_end().into() })
        })
        .collect()
}

/// A zombie has neither a directory nor an environment, so it belongs nowhere.
fn belongs(process: &Path, home: &Path) -> bool {
    fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.starts_with(home))
        || (fs::read(process.join("environ")).unwrap_or_default().split(|&byte| byte == 0))
            .filter_map(|variable| variable.strip_prefix(b"HOME="))
            .any(|value| Path::new(OsStr::from_bytes(value)).starts_with(home))
}

/// Kills every process in `home`, and returns those that outlast `timeout`.
pub(crate) fn kill_all_in(home: &Path, timeout: Duration) -> Vec<Process> {
    let deadline = Instant::now() + timeout;
    // A process can start another between the listing and the signal, so this lists again.
    loop {
        let left = processes_in(home);
        if left.is_empty() || Instant::now() > deadline {
            return left;
        }
        for process in left {
            let _ = kill(process.pid, Signal::SIGKILL);
        }
        thread::sleep(Duration::from_millis(10));
    }
}
