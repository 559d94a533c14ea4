//! What `setup` puts where, for each agent CLI.

mod allow_list;
mod change;
mod codex_config;
mod footprint;
mod hooks;
mod json_text;
mod plan;
mod receipt;
mod rule;
mod server;
pub mod shim;
mod skill;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use agentctl_guard::internal::shell_line;
use agentctl_harness::{AgentCli, CLIS, Integration, McpClient, Registry};
use agentctl_runtime::documents::Problem;
use agentctl_runtime::{Call, Result};
use clap::ValueEnum;
use clap::builder::PossibleValue;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

pub use self::change::{Action, Change, Kind};
pub use self::hooks::commands as hook_commands;
pub use self::plan::Plan;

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
    Installed {
        allow_unsandboxed: bool,
        wake: bool,
        /// Whether to register the MCP server. By default Codex gets it, and any CLI that has it keeps it.
        mcp: Option<bool>,
    },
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
    pub fn directory(self, call: &Call) -> Result<PathBuf> {
        let directory = (self.integration.directory)(&|name| call.environment.get(name));
        let unknown =
            || Problem::usage("home_unknown", "HOME is not set: set it to find the settings");
        Ok(call.environment.printable_path(&directory.ok_or_else(unknown)?, self.name)?)
    }

    /// The file that holds the hooks, if they are in a settings file.
    pub fn settings_path(self, call: &Call) -> Option<PathBuf> {
        let path = self.directory(call).ok()?.join(self.integration.file);
        (path.extension()? == "json").then_some(path)
    }

    /// A settings file as the CLI itself would parse it. None of them accepts a trailing comma.
    /// `None` if the file cannot be read, or is blank.
    pub fn parse_settings(self, path: &Path) -> Option<serde_json::Result<Value>> {
        let text = change::read(path).ok()??;
        let text = text.trim_start_matches(change::BYTE_ORDER_MARK);
        if text.trim().is_empty() {
            None
        } else if self.integration.reads_comments {
            Some(serde_json::from_str(&json_text::without_comments(text)))
        } else {
            Some(serde_json::from_str(text))
        }
    }

    /// The program that its installed hooks run, if that is still there.
    pub fn program_of_hooks(self, call: &Call) -> Option<String> {
        let settings = self.parse_settings(&self.settings_path(call)?)?.ok()?;
        hooks::installed_program(&settings, self.name).filter(|it| Path::new(it).is_file())
    }

    /// Whether it has hooks or a plugin of agentctl's, current or not.
    fn is_set_up(self, call: &Call) -> bool {
        let text = self.installed(call).unwrap_or_default();
        text.contains("const PROGRAM = ") || text.contains(&format!(" --provider {}", self.name))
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

    pub fn has_sandbox(self) -> bool {
        self.row.sandbox.is_some()
    }

    /// The command line with which it starts agentctl's MCP server, if that is registered.
    pub fn mcp_server(self, call: &Call) -> Option<Vec<String>> {
        let (client, text) = self.servers(call)?;
        server::command(client, &text, call.programs().own().to_str()?).ok()?
    }

    /// The text that lists its MCP servers, if it can be read.
    pub fn servers(self, call: &Call) -> Option<(&'static McpClient, String)> {
        let (client, path) = self.registry(call)?;
        let text = change::read(&path).ok()??;
        Some((client, text.trim_start_matches(change::BYTE_ORDER_MARK).into()))
    }

    /// The file that lists its MCP servers.
    fn registry(self, call: &Call) -> Option<(&'static McpClient, PathBuf)> {
        let client = self.row.mcp.as_ref()?;
        let directory = self.directory(call).ok()?;
        let path = match client.registry {
            Registry::CodexConfig => directory.join("config.toml"),
            Registry::Json { file, .. } => file(&|name| call.environment.get(name), &directory)?,
        };
        Some((client, call.environment.printable_path(&path, self.name).ok()?))
    }

    fn installed(self, call: &Call) -> Option<String> {
        change::read(&self.directory(call).ok()?.join(self.integration.file)).ok()?
    }

    /// What is left for the user to do.
    pub fn steps(self, goal: Goal, changes: &[Change]) -> Vec<&'static str> {
        let Integration { steps, trusts_hooks_by_position, allow_rule, .. } = *self.integration;
        let lost_trust = trusts_hooks_by_position && changes.iter().any(Change::moves_other_hooks);
        let trust_again = lost_trust.then_some("trust your other hooks again in /hooks");
        let Goal::Installed { allow_unsandboxed, mcp, .. } = goal else {
            return Vec::from_iter(trust_again);
        };
        let is_served = |change: &Change| change.kind == Kind::Mcp && change.action != Action::Kept;
        let serves = mcp != Some(false) && changes.iter().any(is_served);
        let sandbox = match allow_rule {
            Some(_) if !serves && !allow_unsandboxed => Some(
                "Codex's sandbox kills detached work. `agentctl setup codex --mcp` lets it launch work \
                 that stays in the sandbox, and --allow-unsandboxed lets all that it launches out",
            ),
            None if serves && self.has_sandbox() => Some(
                "if you use the sandbox, the tool run stays within it, and delegate and continue are \
                 refused. \"agentctl *\" in sandbox.excludedCommands lets them all out",
            ),
            _ => None,
        };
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
    let program = shim::lasting_program(call);
    Ok(call.environment.printable_path(&program, "program")?.display().to_string())
}
