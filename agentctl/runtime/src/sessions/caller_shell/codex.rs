//! What a call from Codex does not say: its shell's variables, and whether a proxy limits its network.
//!
//! Both come from many layers of configuration, and a client of Codex's server can add one that no
//! file shows. So we look at what Codex has done with them, and do not interpret them ourselves.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};

use super::{parse_variables, probe};
use crate::call::Call;
use crate::call::environment::{Environment, Variables};
use crate::call::error::Result;
use crate::call::program::OWN_NAME;
use crate::platform;
use crate::platform::Description;
use crate::sessions::host::runs;

/// Codex takes a thread's snapshot in the background, which lasts as long as the user's profile does.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(50);
const POLICY: &str = "shell_environment_policy";

/// The Codex that has started this server.
pub(super) struct CodexProcess<'a> {
    launcher: &'a Path,
    process: Description,
    /// What it was started with, before any policy.
    variables: Variables,
}

impl<'a> CodexProcess<'a> {
    pub(super) fn find(launcher: &'a Path) -> Option<Self> {
        // After an upgrade its file is gone, and only its name is left.
        let is_launcher = |process: &Description| match process.executable() {
            Some(program) => program.file_name() == launcher.file_name(),
            None => process
                .argv
                .first()
                .is_some_and(|it| Path::new(it).file_name() == launcher.file_name()),
        };
        let process = Description::of_ancestors().find(is_launcher)?;
        let variables = parse_variables(&platform::environment_block(process.pid)?);
        Some(Self { launcher, process, variables })
    }

    /// Codex runs the proxy itself, on loopback. The only other port that it keeps open is that of
    /// a server which was told to listen for WebSockets.
    pub(super) fn may_have_proxy(&self) -> bool {
        let websockets = self.process.argv.iter().filter(|it| is_websocket_address(it)).count();
        platform::listening_ports(self.process.pid).is_none_or(|ports| ports > websockets)
    }

    /// The flags with which `codex sandbox` gives a command the variables `names` and no others.
    pub(super) fn flags_that_pass_only<'n>(
        &self,
        names: impl Iterator<Item = &'n str>,
    ) -> Vec<String> {
        self.flags_with(&[
            ("inherit", json!("all")),
            ("ignore_default_excludes", json!(true)),
            ("exclude", json!([])),
            ("include_only", Value::from_iter(names)),
        ])
    }

    /// Codex's shell starts from a snapshot of a login shell, to which the thread's policy has been
    /// applied. The policy's `set` comes on top of that.
    pub(super) fn shell_variables(&self, call: &Call, threads: &[&str]) -> Result<Variables> {
        let directory = &call.environment.directory;
        let own = Environment::new(self.variables.clone(), directory.clone());
        let Some(snapshot) = self.await_snapshot(call, &own, threads) else {
            // We cannot see the policy of a server's thread, so we start from the few variables
            // that Codex has chosen to give us.
            let start = if self.is_server() { &call.environment } else { &own };
            return self.apply_policy(call, start, &[]);
        };
        let empty = Environment::new([], directory.clone());
        let mut variables =
            probe::after_scripts(call, &shell_for(call, &snapshot), &empty, &[snapshot])?;
        variables.extend(self.apply_policy(call, &own, &[("inherit", json!("none"))])?);
        Ok(variables)
    }

    pub(super) fn ignores_rules(&self) -> bool {
        self.process
            .argv
            .iter()
            .take_while(|&word| word != "--")
            .any(|word| word == "--ignore-rules")
    }

    /// Whether a client may have given a thread a policy of its own.
    fn is_server(&self) -> bool {
        let serves = |word: &String| word == "app-server" || word == "mcp-server";
        self.process.argv.iter().any(serves) && !self.is_delegated()
    }

    /// Whether its client is an owner, which gives a thread no policy for variables.
    fn is_delegated(&self) -> bool {
        let mut above = Description::of_ancestors().skip_while(|it| it.pid != self.process.pid);
        above.find(|process| !runs(process, "codex")).is_some_and(|client| runs(&client, OWN_NAME))
    }

    fn await_snapshot(&self, call: &Call, own: &Environment, threads: &[&str]) -> Option<PathBuf> {
        let snapshots = home(own)?.join("shell_snapshots");
        let deadline = Instant::now() + SNAPSHOT_PATIENCE;
        loop {
            let found = threads.iter().find_map(|thread| newest_snapshot(&snapshots, thread));
            let is_late = Instant::now() > deadline || call.interrupt.raised().is_some();
            if found.is_some() || is_late || !self.is_server() {
                return found;
            }
            thread::sleep(TICK);
        }
    }

    /// What Codex makes of `start`, under the policy in its files and flags and these `settings`.
    fn apply_policy(
        &self,
        call: &Call,
        start: &Environment,
        settings: &[(&str, Value)],
    ) -> Result<Variables> {
        let directory = start.directory.as_os_str().as_encoded_bytes();
        let segments = directory
            .split(|&byte| byte == b'/')
            .map(|segment| segment.iter().map(|byte| format!("%{byte:02X}")).collect::<String>());
        let url = format!("file://{}", segments.collect::<Vec<_>>().join("/"));
        let state = json!({"permissionProfile": {"type": "disabled"}, "sandboxCwd": url});
        let mut command = start.command(self.launcher);
        command.arg("sandbox").args(self.flags_with(settings));
        command.args(["--sandbox-state-json", &state.to_string(), "--"]);
        command.args(probe::PRINT_VARIABLES);
        probe::printed_by(call, command)
    }

    /// Codex's own flags for its configuration, followed by `settings` of the policy for variables.
    fn flags_with(&self, settings: &[(&str, Value)]) -> Vec<String> {
        let mut flags = config_flags(&self.process.argv);
        flags
            .extend(settings.iter().map(|(key, value)| format!("--config={POLICY}.{key}={value}")));
        flags
    }
}

pub(super) fn home(environment: &Environment) -> Option<PathBuf> {
    environment.path("CODEX_HOME").or_else(|| Some(environment.path("HOME")?.join(".codex")))
}

fn is_websocket_address(argument: &str) -> bool {
    argument.strip_prefix("--listen=").unwrap_or(argument).starts_with("ws://")
}

/// Each `--config` on a command line of Codex's and its last `--profile`, however they are spelled.
fn config_flags(argv: &[String]) -> Vec<String> {
    let values_of = |short: &str, long: &str| {
        let mut words = argv.iter().skip(1).map(String::as_str).take_while(|&word| word != "--");
        let mut flags = Vec::new();
        while let Some(word) = words.next() {
            let value = if word == short || word == long {
                words.next()
            } else if let Some(attached) = word.strip_prefix(short) {
                Some(attached.strip_prefix('=').unwrap_or(attached))
            } else {
                word.strip_prefix(long).and_then(|rest| rest.strip_prefix('='))
            };
            flags.extend(value.map(|value| format!("{long}={value}")));
        }
        flags
    };
    let mut flags = values_of("-c", "--config");
    flags.extend(values_of("-p", "--profile").pop());
    flags
}

/// A snapshot is named `THREAD.NUMBER.sh`.
fn newest_snapshot(snapshots: &Path, thread: &str) -> Option<PathBuf> {
    let is_of_thread = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name.ends_with(".sh") && name.split('.').next() == Some(thread)
    };
    let entries = fs::read_dir(snapshots).ok()?.flatten().filter(is_of_thread);
    let newest = entries.max_by_key(|entry| entry.metadata().and_then(|it| it.modified()).ok());
    newest.map(|entry| entry.path())
}

/// A snapshot is in the syntax of the shell that made it, which need not be `$SHELL`.
fn shell_for(call: &Call, snapshot: &Path) -> PathBuf {
    let text = fs::read(snapshot).unwrap_or_default();
    let has = |start: &str| memchr::memmem::find(&text, start.as_bytes()).is_some();
    let name = if has("\nshopt ") || has("\ndeclare -x ") { "bash" } else { "zsh" };
    call.programs().on_path(name).filter(|path| path.is_absolute()).unwrap_or("/bin/sh".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn config_flags_are_found_in_every_spelling_but_not_in_the_prompt() {
        let line = "codex -p one -c a=1 exec -cb=2 -c=c=3 --config d=4 --config=e=5 --color never \
                    --profile=two -- -c f=6";
        let argv: Vec<_> = line.split_whitespace().map(String::from).collect();
        let expected =
            "--config=a=1 --config=b=2 --config=c=3 --config=d=4 --config=e=5 --profile=two";
        assert_eq!(config_flags(&argv).join(" "), expected);
    }
}
