//! What `setup` puts where, for each agent CLI.

mod change;
mod hooks;
pub mod json_text;
mod rule;
mod skill;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::LazyLock;

use agentctl_guard::internal::shell_line;
use agentctl_harness::{AgentCli, CLIS, Hooks, Integration, PLUGIN_PRELUDE};
use agentctl_runtime::documents::Problem;
use agentctl_runtime::{Call, Result};
use clap::ValueEnum;
use clap::builder::PossibleValue;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};
use serde_json::json;

pub use self::change::{Action, Change, Kind};
use self::hooks::{Hook, HookEntries};

/// The line of a plugin that turns its wake route on.
const PLUGIN_WAKES: &str = "const WAKES = true;";

/// A row of the table of agent CLIs whose sessions can be guarded.
#[derive(Debug, Clone, Copy)]
pub struct Guardable {
    /// Its harness, its provider and its program.
    pub name: &'static str,
    pub integration: &'static Integration,
    row: &'static AgentCli,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Installed { allow_unsandboxed: bool, wake: bool },
    Removed,
}

impl Goal {
    pub fn wakes(self) -> bool {
        matches!(self, Self::Installed { wake: true, .. })
    }
}

impl Guardable {
    /// In alphabetical order.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Guardable>> = LazyLock::new(|| {
            let rows = CLIS.iter().filter_map(|cli| Some((cli, cli.integration.as_ref()?)));
            let mut all: Vec<_> = rows
                .map(|(row, integration)| Guardable { name: row.name(), integration, row })
                .collect();
            all.sort_by_key(|cli| cli.name);
            all
        });
        &ALL
    }

    /// Where the CLI itself would look for the user's settings.
    fn directory(self, call: &Call) -> Result<PathBuf> {
        let directory = (self.integration.directory)(&|name| call.environment.get(name));
        let unknown =
            || Problem::usage("home_unknown", "HOME is not set: set it to find the settings");
        Ok(call.environment.printable_path(&directory.ok_or_else(unknown)?, self.name)?)
    }

    /// The file that holds the hooks and its text, if it can be read.
    pub fn settings(self, call: &Call) -> Option<(PathBuf, String)> {
        let path = self.directory(call).ok()?.join(self.integration.file);
        let text = change::read(&path).ok()??;
        let text = text.trim_start_matches(change::BYTE_ORDER_MARK).to_owned();
        (path.extension()? == "json" && !text.trim().is_empty()).then_some((path, text))
    }

    /// Whether its wake route is installed.
    pub fn wakes(self, call: &Call) -> bool {
        let text = self.installed(call).unwrap_or_default();
        text.contains(PLUGIN_WAKES)
            || text.contains(&format!(" hook wake --provider {}", self.name))
    }

    /// Whether the guard itself runs this binary, even if an earlier release installed it.
    pub fn is_guarded_by_this_binary(self, call: &Call) -> bool {
        let (Some(text), Ok(program)) = (self.installed(call), lasting_path(call)) else {
            return false;
        };
        let runs = |hook| {
            let command = shell_line([&program, "hook", hook, "--provider", self.name]);
            text.contains(json!(command).to_string().trim_end_matches('"'))
        };
        text.contains(&format!("const PROGRAM = {};", json!(program)))
            || runs("session-start") && runs("stop")
    }

    fn installed(self, call: &Call) -> Option<String> {
        change::read(&self.directory(call).ok()?.join(self.integration.file)).ok()?
    }

    /// What it takes to reach `goal` from the files as they are. The guard itself comes first.
    pub fn changes(self, call: &Call, goal: Goal) -> Result<Vec<Change>> {
        let (directory, program) = (self.directory(call)?, lasting_path(call)?);
        let own_file = |kind, relative, text: String| {
            let wanted = (goal != Goal::Removed).then_some(text);
            Change::own_file(kind, directory.join(relative), wanted)
        };
        let file = self.integration.file;
        let guard = match self.integration.hooks {
            Hooks::Plugin(source) => own_file(Kind::Plugin, file, plugin(source, &program, goal)),
            _ if goal == Goal::Removed
                && change::lacks(&directory.join(file), &format!("--provider {}", self.name)) =>
            {
                Ok(Change::nothing(Kind::Hooks, directory.join(file)))
            }
            Hooks::Settings { start, stop, blocks_on_failure } => {
                let mut wanted = vec![Hook::new(start, "session-start"), Hook::new(stop, "stop")];
                wanted.extend(self.integration.subagent_hook.as_ref().map(|hook| Hook {
                    matcher: Some(hook.tool),
                    options: vec![("if", json!(hook.condition))],
                    ..Hook::new(hook.event, "pre-tool-use")
                }));
                let route = self.integration.wake;
                wanted.extend(route.into_iter().flat_map(|it| Hook::for_waking(it, start, stop)));
                let hooks = HookEntries {
                    provider: self.name,
                    program: &program,
                    hooks: wanted,
                    blocks_on_failure,
                };
                Change::settings(directory.join(file), |text| hooks.edit(text, goal))
            }
        };
        let skill = skill::text(self.row, goal.wakes());
        let skill = own_file(Kind::Skill, "skills/agentctl/SKILL.md", skill);
        let mut changes = vec![guard?, skill?];
        if let Some(rule) = self.integration.allow_rule {
            changes.extend(rule::change(directory.join(rule), &program, goal)?);
        }
        if goal == Goal::Removed {
            changes.retain(|change| change.action != Action::Kept || change.leaves_unsandboxed());
        }
        Ok(changes)
    }

    /// What is left for the user to do.
    pub fn steps(self, goal: Goal, changes: &[Change]) -> Vec<&'static str> {
        let Integration { steps, trusts_hooks_by_position, allow_rule, .. } = *self.integration;
        let lost_trust = trusts_hooks_by_position && changes.iter().any(Change::moves_other_hooks);
        let trust_again = lost_trust.then_some("trust your other hooks again in /hooks");
        let Goal::Installed { allow_unsandboxed, .. } = goal else {
            return Vec::from_iter(trust_again);
        };
        let sandbox = allow_rule.filter(|_| !allow_unsandboxed).map(|_| {
            "Codex's sandbox kills detached work. `agentctl setup codex --allow-unsandboxed` lets \
             anything launched through agentctl run outside it, if you want that"
        });
        steps.iter().copied().chain(trust_again).chain(sandbox).collect()
    }
}

impl ValueEnum for Guardable {
    fn value_variants<'a>() -> &'a [Self] {
        Self::all()
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}

impl Serialize for Guardable {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl JsonSchema for Guardable {
    fn schema_name() -> Cow<'static, str> {
        "Harness".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let description = "An agent CLI whose sessions can be guarded.";
        json_schema!({"description": description, "type": "string", "enum": Self::all()})
    }
}

/// This binary's absolute path, since a CLI may have another `PATH`.
fn lasting_path(call: &Call) -> Result<String> {
    Ok(call.environment.printable_path(&call.programs().own(), "program")?.display().to_string())
}

/// A plugin is written as one file, because a CLI loads each file that it finds.
fn plugin(source: &str, program: &str, goal: Goal) -> String {
    let start = PLUGIN_PRELUDE.replacen(r#""agentctl""#, &json!(program).to_string(), 1);
    let start = start.replacen(PLUGIN_WAKES, &format!("const WAKES = {};", goal.wakes()), 1);
    let rest = source.split_once("\"./call-hook.js\";\n").map_or(source, |(_, rest)| rest);
    // OpenCode takes every export for a plugin.
    start.replace("\nexport ", "\n") + rest
}
