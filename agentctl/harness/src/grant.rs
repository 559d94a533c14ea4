//! What an automatic turn is given so that it can collect its children, whatever its access.
//!
//! A grant allows one command or one tool, for one run of the CLI. Where the access level takes the
//! shell away, it is a tool, because a shell that is handed back can do more than its rules say:
//! Claude Code then honours the user's own rules for commands, for example.

use std::fs;
use std::path::Path;

use agentctl_journal::internal::{Access, Digest, Recipe};
use serde_json::json;

use crate::protocol::{Grant, Means, Variables};
use crate::settings::{CLAUDE_ALLOW_LIST, GEMINI_LAYERS};

/// The arguments that start agentctl's MCP server with no tool but `await`.
const COLLECT_ONLY_SERVER: [&str; 2] = ["mcp", "--collect-only"];
const OMP_EXTENSION: &str = include_str!("plugins/omp-collect.js");

/// What an automatic turn needs permission for.
#[derive(Clone, Copy)]
#[allow(missing_debug_implementations, reason = "it holds a function")]
pub struct Collector<'a> {
    /// The path of agentctl.
    pub program: &'a str,
    /// The command line that the turn's prompt offers.
    pub command: &'a str,
    /// A private directory, for a CLI that takes a permission only from a file.
    pub directory: &'a Path,
    /// Those of the process that starts the turn.
    pub variables: Variables<'a>,
    /// Where the turn's CLI will look for the user's settings.
    pub settings: Option<&'a Path>,
}

impl Grant {
    /// Passes `flag` with the path of a file that holds `contents`. The file is named after its
    /// contents, so turns that run at the same time can share it.
    fn in_file(collector: &Collector, flag: &str, extension: &str, contents: String) -> Self {
        let digest = Digest::of(contents.as_bytes()).to_string();
        let name = digest.get(7..23).unwrap_or(&digest);
        let path = collector.directory.join(name).with_extension(extension);
        let args = vec![flag.into(), path.to_string_lossy().into()];
        Self { args, file: Some((path, contents)), ..Self::default() }
    }
}

pub(crate) fn claude(recipe: &Recipe, collector: &Collector) -> Grant {
    match (recipe.access, CLAUDE_ALLOW_LIST.exact_rule(collector.command)) {
        (Some(Access::Coding | Access::Full), _) => Grant::default(),
        (None, Some(rule)) => {
            Grant { args: vec!["--allowedTools".into(), rule], ..Grant::default() }
        }
        (None, None) | (Some(Access::ReadOnly), _) => {
            let server = json!({"command": collector.program, "args": COLLECT_ONLY_SERVER, "alwaysLoad": true});
            let servers = json!({"mcpServers": {"agentctl": server}}).to_string();
            let args = ["--mcp-config", &servers, "--allowedTools", "mcp__agentctl__await"];
            Grant { means: Means::Tool, args: args.map(String::from).into(), ..Grant::default() }
        }
    }
}

pub(crate) fn opencode(recipe: &Recipe, collector: &Collector) -> Grant {
    if recipe.access != Some(Access::ReadOnly) {
        return Grant::default();
    }
    let command = Vec::from_iter([collector.program].into_iter().chain(COLLECT_ONLY_SERVER));
    let config = json!({
        "mcp": {"agentctl": {"type": "local", "command": command, "codemode": false}},
        "agent": {"build": {"permission": {"agentctl_await": "allow"}}},
    });
    let config = Some(("OPENCODE_CONFIG_CONTENT", config.to_string()));
    Grant { means: Means::Tool, config, ..Grant::default() }
}

/// OMP has no flag that adds an MCP server, but it has one for an extension.
pub(crate) fn omp(recipe: &Recipe, collector: &Collector) -> Grant {
    if recipe.access != Some(Access::ReadOnly) {
        return Grant::default();
    }
    let program = format!("const PROGRAM = {};", json!(collector.program));
    let source = OMP_EXTENSION.replacen(r#"const PROGRAM = "agentctl";"#, &program, 1);
    Grant { means: Means::Tool, ..Grant::in_file(collector, "--extension", "js", source) }
}

/// Gemini's other two ways to allow a command will not do. `--allowed-tools` matches a prefix, and
/// both it and `--policy` replace rules of the user's.
pub(crate) fn gemini(recipe: &Recipe, collector: &Collector) -> Grant {
    // Gemini splits the flag's value at each comma.
    let is_path_usable = collector.directory.to_str().is_some_and(|path| !path.contains(','));
    if recipe.access.is_some() || !is_path_usable || names_admin_policies(recipe, collector) {
        return Grant::default();
    }
    // The pattern is matched against the call's JSON, from just inside the command's first quote. So
    // it ends with the closing quote, and then no longer command matches.
    let mut pattern = String::new();
    for character in json!(collector.command).to_string().chars().skip(1) {
        if character.is_ascii_punctuation() {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    let policy = format!(
        "[[rule]]\ntoolName = \"run_shell_command\"\ncommandRegex = {}\ndecision = \"allow\"\npriority = 0\n",
        json!(pattern)
    );
    Grant::in_file(collector, "--admin-policy", "toml", policy)
}

/// Whether Gemini's settings list policies that `--admin-policy` would replace. They may forbid
/// things, so they have to stay.
fn names_admin_policies(recipe: &Recipe, collector: &Collector) -> bool {
    let Some(settings) = collector.settings else {
        return false;
    };
    let mut files = (GEMINI_LAYERS.defaults)(collector.variables, settings);
    files.push(settings.join("settings.json"));
    files.extend(GEMINI_LAYERS.project.iter().map(|file| Path::new(&recipe.cwd).join(file)));
    files.extend(GEMINI_LAYERS.managed_files(collector.variables, settings));
    let mut contents = files.iter().filter_map(|file| fs::read(file).ok());
    contents.any(|bytes| String::from_utf8_lossy(&bytes).contains("\"adminPolicyPaths\""))
}

pub(crate) fn acp(_: &Recipe, collector: &Collector) -> Grant {
    Grant { approved_command: Some(collector.command.into()), ..Grant::default() }
}
