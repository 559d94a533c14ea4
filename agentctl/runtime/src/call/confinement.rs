//! The sandbox policy of a Codex that calls agentctl from outside that sandbox.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use agentctl_journal::internal::Access;
use serde_json::Value;

use crate::documents::Warning;

/// Codex starts a confined command in the policy's own directory, and naming another there would
/// widen the policy. So the command changes directory itself, once it is inside.
const ENTER_AND_RUN: [&str; 3] = ["/bin/sh", "-c", r#"cd "$0" && exec "$@""#];

#[derive(Debug, Clone)]
pub struct Confinement {
    /// Codex itself, whose `sandbox` command applies a policy.
    pub(crate) launcher: PathBuf,
    state: Value,
    /// The project.
    pub(crate) directory: PathBuf,
    /// Codex may send its own commands through a proxy that allows only some hosts. The policy then
    /// still says that the network is enabled, and the launcher would open all of it.
    pub(crate) may_have_proxy: bool,
    /// The launcher's flags that decide which environment variables it passes on.
    pub(crate) launcher_flags: Vec<String>,
}

impl Confinement {
    /// `state` is the object that Codex sends with a call.
    pub fn new(launcher: PathBuf, mut state: Value, directory: PathBuf) -> Self {
        // That file is deleted when the session ends, and work may start later.
        state.as_object_mut().map(|state| state.insert("codexLinuxSandboxExe".into(), Value::Null));
        Self { launcher, state, directory, may_have_proxy: true, launcher_flags: Vec::new() }
    }

    fn policy_enables_network(&self) -> bool {
        self.state["permissionProfile"]["network"] == "enabled"
    }

    /// Whether work gets no network although the policy enables it.
    fn withholds_network(&self) -> bool {
        self.policy_enables_network() && self.may_have_proxy
    }

    /// Tells the caller that its work gets less than its shell does.
    pub(crate) fn warning(&self) -> Option<Warning> {
        let message = "Codex's network proxy may limit the hosts that your shell can reach, and \
                       sandboxed work cannot use that proxy, so it gets no network. Run a command \
                       that needs the network in your shell";
        self.withholds_network().then(|| Warning::new("network_withheld", message))
    }

    /// Whether the policy keeps the caller from reading some files.
    pub(crate) fn hides_files(&self) -> bool {
        let is_readable = |entry: &Value| entry["access"] == "read" || entry["access"] == "write";
        let is_restricted = self.state["permissionProfile"]["file_system"]["type"] == "restricted";
        let lists_root = self.entries().any(|entry| entry["path"]["value"]["kind"] == "root");
        !self.entries().all(is_readable) || (is_restricted && !lists_root)
    }

    /// The most that an agent may be given. A policy that is not understood counts as read-only.
    pub(crate) fn access(&self) -> Access {
        if self.may_write(&self.directory) { Access::Coding } else { Access::ReadOnly }
    }

    /// Whether `directory` is a part of the project that the caller can write. The policy's most
    /// specific entry decides, so `.git` is not.
    pub(crate) fn may_write(&self, directory: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let directory = real(directory);
        let project = real(&self.directory);
        let place = |entry: &Value| match entry["path"]["path"].as_str() {
            Some(path) => Some(real(path.as_ref())),
            None => (entry["path"]["value"]["kind"] == "root").then(|| "/".into()),
        };
        let around =
            self.entries().filter_map(|entry| Some((place(entry)?, entry["access"] != "write")));
        let around = around.filter(|(place, _)| directory.starts_with(place));
        directory.starts_with(project) && around.max().is_some_and(|(_, is_closed)| !is_closed)
    }

    /// The flags that keep another Codex's `workspace-write` within this policy, whatever its config allows.
    pub(crate) fn codex_flags(&self) -> Vec<String> {
        let excludes = |kind: &str| {
            !self.entries().any(|it| it["path"]["value"]["kind"] == kind && it["access"] == "write")
        };
        let has_network = self.policy_enables_network() && !self.withholds_network();
        let settings = [
            format!("network_access={has_network}"),
            format!("exclude_slash_tmp={}", excludes("slash_tmp")),
            format!("exclude_tmpdir_env_var={}", excludes("tmpdir")),
            "writable_roots=[]".into(),
        ];
        settings
            .iter()
            .flat_map(|it| ["-c".into(), format!("sandbox_workspace_write.{it}")])
            .collect()
    }

    /// The same policy, without the settings from the caller's own command line, which may hold
    /// secrets. The flags that choose variables by name stay.
    pub(crate) fn fit_to_store(&self) -> Self {
        let names_variables = |flag: &str| {
            let key = flag.strip_prefix("--config=shell_environment_policy.");
            key.is_some_and(|key| !key.starts_with("set"))
        };
        let mut stored = self.clone();
        stored
            .launcher_flags
            .retain(|flag| flag.starts_with("--profile=") || names_variables(flag));
        stored
    }

    fn entries(&self) -> impl Iterator<Item = &Value> {
        self.state["permissionProfile"]["file_system"]["entries"].as_array().into_iter().flatten()
    }

    /// The command line that runs `program` in `cwd` under the policy.
    pub(crate) fn wrap(
        &self,
        cwd: &OsString,
        program: &OsString,
        args: &[OsString],
    ) -> Vec<OsString> {
        let mut argv = vec![self.launcher.clone().into(), "sandbox".into()];
        argv.extend(self.launcher_flags.iter().map(Into::into));
        if self.withholds_network() {
            argv.push("--sandbox-state-disable-network".into());
        }
        argv.extend(["--sandbox-state-json", &self.state.to_string(), "--"].map(Into::into));
        argv.extend(ENTER_AND_RUN.map(Into::into));
        argv.extend([cwd, program].into_iter().chain(args).cloned());
        argv
    }
}
