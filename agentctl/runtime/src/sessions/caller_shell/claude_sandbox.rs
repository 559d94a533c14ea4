//! What the settings of Claude Code's sandbox mean for a launch, which runs outside that sandbox.

use std::fs;
use std::path::Path;

use agentctl_harness::CLAUDE_LAYERS;
use serde_json::Value;

use crate::call::environment::Environment;
use crate::call::error::Result;
use crate::call::program::OWN_NAME;
use crate::documents::{Code, Problem};
use crate::sessions;

/// The `sandbox` object of each source of settings, from the weakest to the strongest. It is empty if
/// the sandbox is off.
pub(super) struct SandboxSettings(Vec<Value>);

impl SandboxSettings {
    /// `home` is the directory of the user's settings.
    pub(super) fn read(home: Option<&Path>, of_hook: &Environment) -> Self {
        let project = of_hook.path("CLAUDE_PROJECT_DIR").unwrap_or(of_hook.directory.clone());
        let mut own = Vec::from_iter(home.map(|it| it.join("settings.json")));
        own.extend(CLAUDE_LAYERS.project.iter().map(|file| project.join(file)));
        let variables = |name: &str| of_hook.path(name).map(Into::into);
        let managed = CLAUDE_LAYERS.managed_files(&variables, home.unwrap_or(&project));

        let mut sources: Vec<_> = own.iter().filter_map(|file| read_file(file)).collect();
        sources.extend(from_command_line(&project));
        sources.extend(managed.iter().filter_map(|file| read_file(file)));
        let settings = Self(sources.iter().map(|source| source["sandbox"].clone()).collect());
        if settings.switch("enabled") == Some(true) { settings } else { Self(Vec::new()) }
    }

    /// As a rule the shell may leave the sandbox with the person's approval, just as a launch does.
    /// This fails if it may not, unless the person has exempted agentctl.
    pub(super) fn check_may_be_left(&self) -> Result<()> {
        let mut exempt = self.list("/excludedCommands").filter_map(Value::as_str);
        if self.switch("allowUnsandboxedCommands") != Some(false)
            || exempt.any(|pattern| pattern.split([' ', ':', '*']).next() == Some(OWN_NAME))
        {
            return Ok(());
        }
        let message = "launched work would run outside Claude Code's sandbox, which \
                       sandbox.allowUnsandboxedCommands forbids, so nothing was started. Use your \
                       shell, or ask the user to add \"agentctl *\" to sandbox.excludedCommands";
        Err(Problem::new(Code::AuthorizationDenied, "access_exceeds_caller", message).into())
    }

    /// The variables that a sandboxed shell lacks or sees masked.
    pub(super) fn withheld_variables(&self) -> impl Iterator<Item = &str> {
        self.list("/credentials/envVars").filter_map(|entry| entry["name"].as_str())
    }

    fn switch(&self, key: &str) -> Option<bool> {
        self.0.iter().rev().find_map(|source| source[key].as_bool())
    }

    /// The lists of all sources are joined.
    fn list(&self, pointer: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter_map(move |source| source.pointer(pointer)?.as_array()).flatten()
    }
}

/// `--settings` takes JSON, or the name of a file.
fn from_command_line(project: &Path) -> Option<Value> {
    let argv = sessions::nearest_process("claude")?.argv;
    let mut words = argv.iter().map(String::as_str).take_while(|&word| word != "--");
    let mut last = None;
    while let Some(word) = words.next() {
        let value =
            if word == "--settings" { words.next() } else { word.strip_prefix("--settings=") };
        last = value.or(last);
    }
    last?.parse().ok().or_else(|| read_file(&project.join(last?)))
}

/// Claude Code itself skips a file that is not JSON.
fn read_file(file: &Path) -> Option<Value> {
    fs::read_to_string(file).ok()?.trim_start_matches('\u{feff}').parse().ok()
}
