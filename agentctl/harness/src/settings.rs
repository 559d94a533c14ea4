//! What a CLI's settings files can do to the guard: switch its hooks off, or hold up a woken session.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::protocol::Variables;

/// Finds files, given the directory of the user's settings. A directory stands for its JSON files.
type Files = fn(Variables<'_>, &Path) -> Vec<PathBuf>;

/// The settings files that a CLI reads beside the user's. A later file overrides an earlier one, and
/// the user's comes between `defaults` and `project`.
#[derive(Debug)]
pub struct SettingsLayers {
    pub defaults: Files,
    /// Relative to the project's directory.
    pub project: &'static [&'static str],
    /// An administrator's.
    managed: Files,
    /// The settings that keep the user's hooks from running.
    pub hook_switches: &'static [Switch],
}

impl SettingsLayers {
    /// An administrator's files, given the directory of the user's settings.
    pub fn managed_files(&self, variables: Variables<'_>, directory: &Path) -> Vec<PathBuf> {
        (self.managed)(variables, directory).iter().flat_map(|path| json_files(path)).collect()
    }
}

/// The file itself, or those of a directory in the order of their names.
fn json_files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.into()] };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    files
}

/// A setting that can turn something off.
#[derive(Debug)]
pub struct Switch {
    /// As a JSON pointer.
    pub key: &'static str,
    /// Whether it counts only in an administrator's file.
    pub is_managed: bool,
    /// `None` if this value leaves the question to the earlier files.
    pub turns_off: fn(&Value) -> Option<bool>,
}

/// Where a CLI that asks before each command lists those that it may run unasked.
#[derive(Debug)]
pub struct AllowList {
    /// The way to the list in the user's settings.
    pub keys: &'static [&'static str],
    /// A rule is this name, and then a command in brackets.
    pub shell_tool: &'static str,
    /// Makes the CLI ignore the user's list.
    pub switch: Switch,
}

impl AllowList {
    /// The rule that allows this command and no other. There is none if the CLI would read part of
    /// the command as a pattern, or as the syntax of a rule.
    pub fn exact_rule(&self, command: &str) -> Option<String> {
        (!command.contains(['*', '(', ')', '\\']))
            .then(|| format!("{}({command})", self.shell_tool))
    }
}

pub(crate) const CLAUDE_ALLOW_LIST: AllowList = AllowList {
    keys: &["permissions", "allow"],
    shell_tool: "Bash",
    switch: Switch {
        key: "/allowManagedPermissionRulesOnly",
        is_managed: true,
        turns_off: Value::as_bool,
    },
};

pub const CLAUDE_LAYERS: SettingsLayers = SettingsLayers {
    defaults: |_, _| Vec::new(),
    project: &[".claude/settings.json", ".claude/settings.local.json"],
    managed: |variables, directory| {
        let usual = || system_directory("claude-code", "ClaudeCode");
        let system = variables("CLAUDE_CODE_MANAGED_SETTINGS_PATH").map_or_else(usual, Into::into);
        vec![
            system.join("managed-settings.json"),
            system.join("managed-settings.d"),
            // Its copy of the settings that an organisation serves.
            directory.join("remote-settings.json"),
        ]
    },
    hook_switches: &[
        Switch { key: "/disableAllHooks", is_managed: false, turns_off: Value::as_bool },
        Switch { key: "/allowManagedHooksOnly", is_managed: true, turns_off: Value::as_bool },
        Switch {
            key: "/strictPluginOnlyCustomization",
            is_managed: true,
            turns_off: |value| value.as_bool().or_else(|| lists(value, |item| item == "hooks")),
        },
    ],
};

pub(crate) const GEMINI_LAYERS: SettingsLayers = SettingsLayers {
    defaults: |variables, _| {
        let usual = || gemini_system_file(variables).with_file_name("system-defaults.json");
        vec![variables("GEMINI_CLI_SYSTEM_DEFAULTS_PATH").map_or_else(usual, Into::into)]
    },
    project: &[".gemini/settings.json"],
    managed: |variables, _| vec![gemini_system_file(variables)],
    hook_switches: &[
        Switch {
            key: "/hooksConfig/enabled",
            is_managed: false,
            turns_off: |value| Some(!value.as_bool()?),
        },
        Switch {
            key: "/hooksConfig/disabled",
            is_managed: false,
            turns_off: |value| lists(value, |command| command.contains(" --provider gemini")),
        },
    ],
};

fn gemini_system_file(variables: Variables<'_>) -> PathBuf {
    let usual = || system_directory("gemini-cli", "GeminiCli").join("settings.json");
    variables("GEMINI_CLI_SYSTEM_SETTINGS_PATH").map_or_else(usual, Into::into)
}

fn system_directory(on_linux: &str, on_macos: &str) -> PathBuf {
    if cfg!(target_os = "macos") {
        Path::new("/Library/Application Support").join(on_macos)
    } else {
        Path::new("/etc").join(on_linux)
    }
}

/// The lists of all files are joined, so one that lacks the item decides nothing.
fn lists(list: &Value, is_wanted: fn(&str) -> bool) -> Option<bool> {
    list.as_array()?.iter().filter_map(Value::as_str).any(is_wanted).then_some(true)
}
