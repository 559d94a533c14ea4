//! Runs one command, and checks every document that it prints.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::{check_envelope, wait_for};

pub struct Call {
    pub command: Command,
    /// Files rather than pipes, so that nothing blocks and nothing has to be drained.
    outputs: [File; 2],
}

impl Call {
    pub(super) fn new(
        program: &OsStr,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
        env: &BTreeMap<OsString, OsString>,
        cwd: &Path,
    ) -> Self {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(env).current_dir(cwd).process_group(0);
        command.stdin(Stdio::null());
        command.stdout(outputs[0].try_clone().unwrap()).stderr(outputs[1].try_clone().unwrap());
        Self { command, outputs }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.command.stdin(file);
        self
    }

    pub fn stdout(mut self, to: impl Into<Stdio>) -> Self {
        self.command.stdout(to);
        self
    }

    pub fn spawn(mut self) -> Running {
        let child = self.command.spawn().unwrap();
        Running { child, capture: Some(self.capture()) }
    }

    pub(super) fn capture(self) -> Capture {
        let program = Path::new(self.command.get_program());
        let is_agentctl = program.file_name().is_some_and(|name| name == "agentctl");
        let args = self.command.get_args().map(|arg| arg.to_string_lossy().into_owned()).collect();
        Capture { is_agentctl, args, outputs: self.outputs }
    }

    #[track_caller]
    pub fn run(self) -> Ran {
        self.spawn().finish()
    }
}

/// A command in the background. Dropping it kills it.
pub struct Running {
    child: Child,
    capture: Option<Capture>,
}

/// Where a command's output goes, and what it takes to check that.
pub(super) struct Capture {
    is_agentctl: bool,
    args: Vec<String>,
    outputs: [File; 2],
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        let capture = self.capture.take().unwrap();
        let status =
            wait_for(&format!("{:?} ends", capture.args), || self.child.try_wait().unwrap());
        capture.ended(status)
    }

    #[track_caller]
    pub fn finish_however_long(mut self) -> Ran {
        self.child.wait().unwrap();
        self.finish()
    }
}

impl Capture {
    #[track_caller]
    pub(super) fn ended(mut self, status: ExitStatus) -> Ran {
        let [stdout, stderr] = self.outputs.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            bytes
        });
        let code = status.code().unwrap_or_else(|| -status.signal().unwrap());
        let is_envelope = self.is_agentctl
            && [&b"{\"ok\":"[..], b"{\n  \"ok\":"].iter().any(|start| stdout.starts_with(start));
        let json =
            is_envelope.then(|| serde_json::from_slice(&stdout).expect("exactly one document"));
        if let Some(envelope) = &json {
            check_envelope(&self.args, envelope, code);
        }
        let stderr = String::from_utf8_lossy(&stderr).into_owned();
        Ran { args: self.args, code, stdout, stderr, json: json.unwrap_or_default() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Ran {
    args: Vec<String>,
    /// The exit status, or minus the signal.
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
    /// The envelope, already checked against its schemas; null if there was none.
    pub json: Value,
}

impl Ran {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, code, "{self:?}");
        self
    }

    #[track_caller]
    pub fn success(&self) -> &Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn result(&self) -> Value {
        assert_eq!(self.success().json["ok"], true, "{self:?}");
        self.json["result"].clone()
    }

    #[track_caller]
    pub fn id(&self) -> String {
        self.result()["id"].as_str().unwrap().into()
    }

    /// The `error` of a command that must have failed in this way.
    #[track_caller]
    pub fn error(&self, code: i32, diagnostic_code: &str) -> Value {
        let error = &self.exits(code).json["error"];
        assert_eq!(error["details"]["diagnostic_code"], diagnostic_code, "{self:?}");
        error.clone()
    }

    /// The codes of the warnings.
    pub fn warnings(&self) -> Vec<String> {
        super::column(&self.json["warnings"], "code")
    }
}

/// What is left of a brief reply without agentctl's own lines.
pub fn quoted(reply: &str) -> String {
    let is_ours = |line: &&str| line.starts_with("[agentctl] ") || line.starts_with("  agentctl ");
    reply.split_inclusive('\n').filter(|line| !is_ours(line)).collect()
}

impl std::fmt::Debug for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { args, code, stderr, .. } = self;
        write!(f, "{args:?} exited {code}\nstdout: {:.4000}\nstderr: {stderr:.4000}", self.text())
    }
}
