//! Applies the user's rules for Codex's shell commands to a command that it launches as a tool.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::codex::{self, CodexProcess};
use super::probe;
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::documents::{Code, Problem};

/// The decisions under which Codex's shell does not simply run a command.
const RESTRICTIONS: [&str; 2] = ["forbidden", "prompt"];
const SHELLS: [&str; 3] = ["sh", "bash", "zsh"];
/// Codex is started once for each.
const MAX_COMMANDS: usize = 200;

/// Refuses `argv` if a rule forbids it, or has the person asked first, which a tool cannot do.
pub fn check_codex_rules(call: &Call, launcher: &Path, argv: &[&str]) -> Result<()> {
    let files = files_with_restrictions(call);
    if files.is_empty() || CodexProcess::find(launcher).is_some_and(|it| it.ignores_rules()) {
        return Ok(());
    }
    let commands = commands_in(argv);
    if commands.len() > MAX_COMMANDS {
        return Err(refusal(format!(
            "the script has over {MAX_COMMANDS} commands, too many to check against Codex's rules"
        )));
    }
    for words in commands {
        let mut check = call.environment.command(launcher);
        check.args(["execpolicy", "check", "--resolve-host-executables"]);
        for file in &files {
            check.arg("--rules").arg(file);
        }
        check.arg("--").args(&words);
        let verdict = probe::output_of(call, check)
            .and_then(|printed| Ok(serde_json::from_slice::<Value>(&printed)?))
            .map_err(|error| refusal(format!("Codex could not check its rules ({error})")))?;
        if let Some(decision) = verdict["decision"].as_str().filter(|it| RESTRICTIONS.contains(it))
        {
            let command = words.join(" ");
            return Err(refusal(format!("Codex's rules say \"{decision}\" for `{command:.80}`")));
        }
    }
    Ok(())
}

fn refusal(cause: String) -> Error {
    let message = format!(
        "{cause}, so nothing was started. Use your shell, where Codex applies its rules itself"
    );
    Problem::new(Code::AuthorizationDenied, "access_exceeds_caller", message).into()
}

/// Most rules only allow, and a file that has no others needs no check.
fn files_with_restrictions(call: &Call) -> BTreeSet<PathBuf> {
    let projects = call.environment.directory.ancestors().map(|it| it.join(".codex"));
    let layers = projects.chain(codex::home(&call.environment)).chain(["/etc/codex".into()]);
    let entries = layers.filter_map(|layer| fs::read_dir(layer.join("rules")).ok()).flatten();
    let restricts = |file: &PathBuf| {
        let is_rules = file.extension().is_some_and(|it| it == "rules") && file.is_file();
        is_rules
            && fs::read_to_string(file)
                .is_ok_and(|text| RESTRICTIONS.iter().any(|it| text.contains(it)))
    };
    entries.flatten().map(|entry| entry.path()).filter(restricts).collect()
}

/// `argv` itself and, if it gives a shell a script, each command of that script.
///
/// Codex looks only into scripts of plain words, so no grammar is needed to find what it would.
/// Text in quotes may be taken for a command, which errs on the safe side.
fn commands_in(argv: &[&str]) -> BTreeSet<Vec<String>> {
    let mut commands = BTreeSet::from([argv.iter().map(|&word| word.into()).collect::<Vec<_>>()]);
    if let [shell, "-c" | "-lc", script, ..] = argv
        && SHELLS.iter().any(|name| Path::new(shell).ends_with(name))
    {
        for command in script.split([';', '&', '|', '\n']) {
            let words = command.split_whitespace().map(|word| word.replace(['\'', '"'], ""));
            commands.insert(words.collect());
        }
    }
    commands.retain(|words| !words.is_empty());
    commands
}
