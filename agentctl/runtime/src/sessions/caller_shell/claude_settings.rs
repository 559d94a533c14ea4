//! The settings that a running Claude Code has read.

use std::fs;
use std::path::{Path, PathBuf};

use agentctl_guard::internal::git_directory;
use agentctl_harness::CLAUDE_LAYERS;
use serde_json::Value;

use crate::call::environment::Environment;
use crate::platform::Description;
use crate::sessions;
use crate::sessions::host::mcp_client;

const LOCAL_FILE: &str = ".claude/settings.local.json";

pub(super) struct Settings {
    /// From the weakest to the strongest.
    pub sources: Vec<Source>,
    /// The directory of the user's settings.
    pub home: PathBuf,
    /// Claude Code's command line.
    argv: Vec<String>,
}

pub(super) struct Source {
    pub values: Value,
    /// `None` for JSON on the command line.
    pub file: Option<PathBuf>,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    /// The local settings of a checkout that the project is a part or a worktree of.
    OuterCheckout,
    Project,
    User,
    CommandLine,
    Administrator,
}

pub(super) fn home(environment: &Environment) -> Option<PathBuf> {
    let usual = || Some(environment.path("HOME")?.join(".claude"));
    environment.path("CLAUDE_CONFIG_DIR").or_else(usual)
}

/// A CLI obeys a file with a byte that is not UTF-8, so such a byte must not hide the rest from us.
pub(super) fn settings_text(file: &Path) -> String {
    let bytes = fs::read(file).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into()
}

impl Settings {
    /// `own` is Claude Code's environment, and `project` the directory in which its session began.
    pub(super) fn read(own: &Environment, project: &Path) -> Self {
        let home = home(own).unwrap_or_else(|| project.join(".claude"));
        // Under the Agent SDK its process is `node cli.js`.
        let process =
            sessions::nearest_process("claude").or_else(|| Description::of(mcp_client()?));
        let argv = process.map(|it| it.argv).unwrap_or_default();
        let mut settings = Self { sources: Vec::new(), home: home.clone(), argv };
        let chosen = settings.flag("--setting-sources").pop().map(String::from);
        let is_chosen = |name| chosen.as_ref().is_none_or(|names| names.contains(name));

        if is_chosen("user") {
            settings.add_file(home.join("settings.json"), Origin::User);
        }
        if is_chosen("project") {
            settings.add_file(project.join(".claude/settings.json"), Origin::Project);
        }
        if is_chosen("local") {
            settings.add_file(project.join(LOCAL_FILE), Origin::Project);
            let repository = git_directory(project);
            let main_checkout = repository.as_deref().and_then(Path::parent);
            let checkout = project.ancestors().find(|it| it.join(".git").exists());
            for outer in checkout.into_iter().chain(main_checkout).filter(|&it| it != project) {
                settings.add_file(outer.join(LOCAL_FILE), Origin::OuterCheckout);
            }
        }
        // This flag takes JSON, or the name of a file.
        if let Some(given) = settings.flag("--settings").pop().map(String::from) {
            let origin = Origin::CommandLine;
            match given.parse() {
                Ok(values) => settings.sources.push(Source { values, file: None, origin }),
                Err(_) => settings.add_file(own.directory.join(given), origin),
            }
        }
        for file in CLAUDE_LAYERS.managed_files(&|name| own.get(name), &home) {
            settings.add_file(file, Origin::Administrator);
        }
        settings
    }

    /// Claude Code itself skips a file that is not JSON.
    fn add_file(&mut self, file: PathBuf, origin: Origin) {
        let values = settings_text(&file).parse().unwrap_or_default();
        self.sources.push(Source { values, file: Some(file), origin });
    }

    /// The value of each use of a flag.
    pub(super) fn flag(&self, name: &str) -> Vec<&str> {
        let mut words = self.argv.iter().map(String::as_str).take_while(|&word| word != "--");
        let mut values = Vec::new();
        while let Some(word) = words.next() {
            let attached = word.strip_prefix(name).and_then(|rest| rest.strip_prefix('='));
            values.extend(if word == name { words.next() } else { attached });
        }
        values
    }
}

impl Source {
    /// Claude Code skips a whole file in which a setting has the wrong type. These are the lists that
    /// people write by hand.
    pub(super) fn is_malformed(&self) -> bool {
        let lists = [
            "/permissions/allow",
            "/permissions/ask",
            "/permissions/deny",
            "/sandbox/excludedCommands",
        ];
        lists.iter().filter_map(|it| self.values.pointer(it)).any(|list| !list.is_array())
    }

    pub(super) fn switch(&self, pointer: &str) -> Option<bool> {
        self.values.pointer(pointer)?.as_bool()
    }

    pub(super) fn items(&self, pointer: &str) -> impl Iterator<Item = &Value> {
        self.values.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
    }

    pub(super) fn texts(&self, pointer: &str) -> impl Iterator<Item = &str> {
        self.items(pointer).filter_map(Value::as_str)
    }
}
