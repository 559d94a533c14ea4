//! A throw-away home, and the only way in which a test starts agentctl.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use agentctl_journal::Journal;
use agentctl_journal::internal::Liveness;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use super::{Call, Ran, wait_for, wait_until};

pub const AGENTCTL: &str = env!("CARGO_BIN_EXE_agentctl");

/// `gate NAME` blocks until the test opens it, or is over.
const GATE: &str = r#"while [ -d "$HOME" ] && [ ! -e "$HOME/$1.open" ]; do sleep 0.05; done"#;

pub struct Sandbox {
    home: PathBuf,
    /// All that a command finds in its environment.
    pub env: BTreeMap<OsString, OsString>,
    _directory: TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    pub fn within(parent: &Path) -> Self {
        let directory = tempfile::Builder::new().prefix("agentctl-").tempdir_in(parent).unwrap();
        let home = directory.path().canonicalize().unwrap();
        // A test may move a program to `later`, as an upgrade would.
        let path = format!("{0}/bin:{0}/later:/usr/bin:/bin", home.display());
        let env = [("HOME".into(), home.clone().into()), ("PATH".into(), path.into())].into();
        let sandbox = Self { home, env, _directory: directory };
        fs::create_dir(sandbox.path("bin")).unwrap();
        fs::create_dir(sandbox.path("project")).unwrap();
        symlink(AGENTCTL, sandbox.path("bin/agentctl")).unwrap();
        sandbox.script("gate", GATE);
        sandbox
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// A path in the home. Commands run in `project`.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.home.join(relative)
    }

    pub fn journal_path(&self) -> PathBuf {
        self.path(".local/state/agentctl/journal.redb")
    }

    pub fn journal(&self) -> Journal {
        Journal::at(self.journal_path())
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// The file's text; empty if there is no such file.
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_default()
    }

    pub fn config(&self, config: Value) {
        self.write(".config/agentctl/config.json", config.to_string());
    }

    /// Puts a shell script on `PATH`.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let path = self.path(&format!("bin/{name}"));
        // Written by a child: a file that this process had open could be inherited by another
        // test's fork, and then could not be executed.
        let install = ["-c", r#"cat > "$0" && chmod +x "$0""#, path.to_str().unwrap()];
        self.program("sh", install).stdin(format!("#!/bin/sh\n{body}\n")).run().success();
        path
    }

    /// Lets every `gate NAME` through.
    pub fn open(&self, gate: &str) {
        self.write(&format!("{gate}.open"), "");
    }

    /// Any program, in the sealed environment.
    pub fn program(
        &self,
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Call {
        Call::new(program.as_ref(), args, &self.env, &self.path("project"))
    }

    pub fn agentctl(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Call {
        self.program(AGENTCTL, args)
    }

    #[track_caller]
    pub fn run(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Ran {
        self.agentctl(args).run()
    }

    /// The result of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Value {
        self.run(args).result()
    }

    /// Runs an `argv` that a document gave.
    #[track_caller]
    pub fn run_argv(&self, argv: &Value) -> Ran {
        let words: Vec<_> = argv.as_array().unwrap().iter().map(|w| w.as_str().unwrap()).collect();
        self.program(words[0], &words[1..]).run()
    }

    /// Launches a shell script as nobody's child. Returns its ID.
    #[track_caller]
    pub fn launch(&self, script: &str) -> String {
        self.run(["run", "--detach", "--", "sh", "-c", script]).id()
    }

    /// Launches a shell script as the child of `parent`.
    #[track_caller]
    pub fn launch_under(&self, parent: &str, script: &str) -> String {
        let launch = self.agentctl(["run", "--detach", "--", "sh", "-c", script]);
        launch.env("AGENTCTL_EXECUTION_ID", parent).run().id()
    }

    /// The execution's document, once it is in `state`.
    #[track_caller]
    pub fn wait_for_state(&self, id: &str, state: &str) -> Value {
        let in_state = || Some(self.ok(["status", id])).filter(|status| status["state"] == state);
        wait_for(&format!("{id} is {state}"), in_state)
    }

    /// The execution's document, once it has ended. Acknowledges nothing.
    #[track_caller]
    pub fn wait_for_end(&self, id: &str) -> Value {
        let ended =
            || Some(self.ok(["status", id])).filter(|status| status["terminal_at"].is_string());
        wait_for(&format!("{id} ends"), ended)
    }

    /// Waits until the owner of `id` has exited, chores and all. Call it while `id` runs.
    pub fn owner_exit(&self, id: &str) -> impl FnOnce() + use<> {
        let owner = self.owner_pid(id);
        move || wait_until("the owner exits", || !is_running(owner))
    }

    #[track_caller]
    pub fn owner_pid(&self, id: &str) -> Pid {
        wait_for("the owner leaves its note", || self.noted_pid(id, "owner"))
    }

    /// As a shutdown may do it: the owner gets its signal only once it has seen its work exit.
    #[track_caller]
    pub fn terminate_work_and_then_owner(&self, id: &str) {
        let work = self.work_pid(id);
        let owner = self.owner_pid(id);
        let owner_exit = self.owner_exit(id);
        killpg(work, Signal::SIGTERM).unwrap();
        wait_until("its owner has reaped it", || kill(work, None).is_err());
        kill(owner, Signal::SIGTERM).unwrap();
        owner_exit();
    }

    /// The leader of the work's process group.
    #[track_caller]
    pub fn work_pid(&self, id: &str) -> Pid {
        wait_for("the work starts", || self.noted_pid(id, "work"))
    }

    fn noted_pid(&self, id: &str, whose: &str) -> Option<Pid> {
        let note = self.journal().side_files().owner_note(id.parse().ok()?).ok()?;
        let note: Value = serde_json::from_slice(&note).ok()?;
        Some(Pid::from_raw(note[whose]["pid"].as_i64()? as i32))
    }

    /// Kills the owner of `id`, and waits until its lock is free.
    pub fn kill_owner(&self, id: &str) {
        kill(self.owner_pid(id), Signal::SIGKILL).unwrap();
        wait_until("the owner dies", || !self.has_owner(id));
    }

    /// Kills the owner of `id` if it still has one. Returns whether it had.
    pub fn try_kill_owner(&self, id: &str) -> bool {
        let owner = self.noted_pid(id, "owner").filter(|_| self.has_owner(id));
        owner.is_some_and(|owner| kill(owner, Signal::SIGKILL).is_ok())
    }

    /// Waits until the owner of `id` has kept its outcome aside, and says why.
    #[track_caller]
    pub fn wait_until_kept(&self, id: &str) {
        let (journal, id) = (self.journal(), id.parse().unwrap());
        wait_for("the outcome is kept", || journal.side_files().uncommitted(id));
    }

    /// Sends TERM to the owner of `id`, and waits until it has exited.
    pub fn terminate_owner(&self, id: &str) {
        let exit = self.owner_exit(id);
        kill(self.owner_pid(id), Signal::SIGTERM).unwrap();
        exit();
    }

    pub fn has_owner(&self, id: &str) -> bool {
        id.parse().is_ok_and(|id| self.journal().side_files().probe_owner(id) == Liveness::Alive)
    }

    /// Every name and byte under `~/.local`.
    pub fn state(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = BTreeMap::new();
        let mut directories = vec![self.path(".local")];
        while let Some(directory) = directories.pop() {
            for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
                let is_directory = entry.file_type().unwrap().is_dir();
                directories.extend(is_directory.then(|| entry.path()));
                files.insert(entry.path(), fs::read(entry.path()).unwrap_or_default());
            }
        }
        files
    }
}

impl Drop for Sandbox {
    /// Ends what the test left running. A held lock shows that the pids in it are still its own.
    fn drop(&mut self) {
        for lock in
            fs::read_dir(self.journal().side_files().owners()).into_iter().flatten().flatten()
        {
            let id = lock.file_name().to_string_lossy().into_owned();
            let (owner, work) = (self.noted_pid(&id, "owner"), self.noted_pid(&id, "work"));
            if self.has_owner(&id) {
                let _ = owner.map(|owner| kill(owner, Signal::SIGKILL));
                let _ = work.map(|group| killpg(group, Signal::SIGKILL));
            }
        }
    }
}

/// Whether a process exists and is more than a zombie.
pub fn is_running(pid: Pid) -> bool {
    kill(pid, None).is_ok() && !is_zombie(pid)
}

fn is_zombie(pid: Pid) -> bool {
    if cfg!(target_os = "linux") {
        return fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| it.contains(") Z "));
    }
    let mut ps = std::process::Command::new("/bin/ps");
    let state = ps.args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap().stdout;
    state.trim_ascii_start().starts_with(b"Z")
}
