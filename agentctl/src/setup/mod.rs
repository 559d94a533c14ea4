//! What `setup` puts where, for each agent CLI.

mod change;
mod hooks;
pub mod json_text;
mod rule;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

pub use self::change::{Action, Change, Kind};
use self::hooks::Hooks;
use crate::error::{Error, Result};
use crate::program::{self, OWN_NAME};
use crate::surroundings::{path_variable, printable_path, variable};

const SKILL: &str = include_str!("assets/SKILL.md");
/// The start of both plugins. A plugin is one file, because a CLI loads each file that it finds.
const CALL_HOOK: &str = include_str!("assets/call-hook.js");
const OMP_EXTENSION: &str = include_str!("assets/omp.js");
const OPENCODE_PLUGIN: &str = include_str!("assets/opencode.js");

/// An agent CLI whose sessions can be guarded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
#[schemars(rename = "Harness")]
pub enum Cli {
    Claude,
    Codex,
    Gemini,
    Omp,
    OpenCode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Installed { allow_unsandboxed: bool },
    Removed,
}

impl Cli {
    pub const ALL: [Self; 5] = [Self::Claude, Self::Codex, Self::Gemini, Self::Omp, Self::OpenCode];

    /// Its harness, its provider and its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Omp => "omp",
            Self::OpenCode => "opencode",
        }
    }

    /// Where the CLI itself would look for the user's settings.
    pub fn directory(self) -> Result<PathBuf> {
        let home = || path_variable("HOME");
        let or_in_home =
            |name, default| path_variable(name).or_else(|| Some(home()?.join(default)));
        let directory = match self {
            Self::Claude => or_in_home("CLAUDE_CONFIG_DIR", ".claude"),
            Self::Codex => or_in_home("CODEX_HOME", ".codex"),
            Self::Gemini => {
                path_variable("GEMINI_CLI_HOME").or_else(home).map(|h| h.join(".gemini"))
            }
            Self::Omp => omp_directory(),
            Self::OpenCode => path_variable("OPENCODE_CONFIG_DIR")
                .or_else(|| Some(or_in_home("XDG_CONFIG_HOME", ".config")?.join("opencode"))),
        };
        let unknown =
            || Error::usage("home_unknown", "HOME is not set: set it to find the settings");
        printable_path(directory.ok_or_else(unknown)?, self.name())
    }

    /// The file in [`Self::directory`] that holds the hooks or the plugin.
    fn guard_file(self) -> &'static str {
        match self {
            Self::Claude | Self::Gemini => "settings.json",
            Self::Codex => "hooks.json",
            Self::Omp => "extensions/agentctl.js",
            Self::OpenCode => "plugins/agentctl.js",
        }
    }

    /// The file that holds the hooks and its text, if it can be read.
    pub fn settings(self) -> Option<(PathBuf, String)> {
        let path = self.directory().ok()?.join(self.guard_file());
        let text = change::read(&path).ok()??;
        let text = text.trim_start_matches(change::BYTE_ORDER_MARK).to_owned();
        (path.extension()? == "json" && !text.trim().is_empty()).then_some((path, text))
    }

    /// What it takes to reach `goal` from the files as they are. The guard itself comes first.
    pub fn changes(self, goal: Goal) -> Result<Vec<Change>> {
        let (directory, program) = (self.directory()?, lasting_path()?);
        let own_file = |kind, relative, text: String| {
            let wanted = (goal != Goal::Removed).then_some(text);
            Change::own_file(kind, directory.join(relative), wanted)
        };
        let guard_file = directory.join(self.guard_file());
        let own_plugin =
            |source| own_file(Kind::Plugin, self.guard_file(), plugin(source, &program));
        let guard = match self {
            Self::Omp => own_plugin(OMP_EXTENSION),
            Self::OpenCode => own_plugin(OPENCODE_PLUGIN),
            _ if goal == Goal::Removed
                && change::lacks(&guard_file, &format!("--provider {}", self.name())) =>
            {
                Ok(Change::nothing(Kind::Hooks, guard_file))
            }
            _ => {
                let hooks = Hooks { cli: self, program: &program };
                Change::settings(guard_file, |text| hooks.edit(text, goal))
            }
        };
        let skill = own_file(Kind::Skill, "skills/agentctl/SKILL.md", SKILL.into());
        let mut changes = vec![guard?, skill?];
        if self == Self::Codex {
            changes.extend(rule::change(&directory, &program, goal)?);
        }
        if goal == Goal::Removed {
            changes.retain(|change| change.action != Action::Kept || change.leaves_unsandboxed());
        }
        Ok(changes)
    }

    /// What is left for the user to do.
    pub fn steps(self, goal: Goal, changes: &[Change]) -> Vec<&'static str> {
        const RESTART: &str = "restart the sessions that are open";
        let Goal::Installed { allow_unsandboxed } = goal else {
            // Codex keys its trust in a hook by the hook's place.
            let lost_trust = self == Self::Codex && changes.iter().any(Change::moves_other_hooks);
            return Vec::from_iter(lost_trust.then_some("trust your other hooks again in /hooks"));
        };
        match self {
            Self::Codex if allow_unsandboxed => vec![TRUST_IN_CODEX],
            Self::Codex => vec![
                TRUST_IN_CODEX,
                "Codex's sandbox kills detached work. `agentctl setup codex --allow-unsandboxed` \
                 lets anything launched through agentctl run outside it, if you want that",
            ],
            Self::Claude => vec![RESTART, "approve agentctl's commands when Claude Code asks"],
            Self::Gemini => vec![RESTART, "approve agentctl's commands when Gemini asks"],
            Self::Omp | Self::OpenCode => vec![RESTART],
        }
    }
}

pub const TRUST_IN_CODEX: &str =
    "start codex, type /hooks and trust agentctl's two hooks. Until then Codex skips them silently";

fn omp_directory() -> Option<PathBuf> {
    let root = || {
        let name = variable("PI_CONFIG_DIR").unwrap_or_else(|| ".omp".into());
        Some(path_variable("HOME")?.join(name.trim_start_matches('/')))
    };
    let profile = std::env::var("OMP_PROFILE").ok().or_else(|| variable("PI_PROFILE"));
    match profile.filter(|name| !["", "default"].contains(&name.as_str())) {
        Some(profile) => Some(root()?.join("profiles").join(profile).join("agent")),
        None => path_variable("PI_CODING_AGENT_DIR").or_else(|| Some(root()?.join("agent"))),
    }
}

/// This binary's absolute path, since a CLI may have another `PATH`. The link that `PATH` leads
/// to is preferred: a package manager keeps it across upgrades, and moves the file behind it.
fn lasting_path() -> Result<String> {
    let on_path = program::on_path(OWN_NAME).filter(|path| program::is_this_binary(path));
    let path = on_path.map_or_else(|| program::locate(OWN_NAME.as_ref(), Path::new("")), Ok)?;
    Ok(printable_path(path, "program")?.display().to_string())
}

fn plugin(source: &str, program: &str) -> String {
    let start = CALL_HOOK.replacen(r#""agentctl""#, &json!(program).to_string(), 1);
    let rest = source.split_once("\"./call-hook.js\";\n").map_or(source, |(_, rest)| rest);
    // OpenCode takes every export for a plugin.
    start.replace("\nexport ", "\n") + rest
}
