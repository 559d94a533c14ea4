//! The rule that lets agentctl out of Codex's sandbox.

use std::path::PathBuf;

use agentctl_runtime::Result;
use agentctl_runtime::call::program::OWN_NAME;
use serde_json::json;

use super::Goal;
use super::change::{Action, Change, Kind, MARK};

/// `None` where no rule allows agentctl and none was asked for.
pub(super) fn change(path: PathBuf, program: &str, goal: Goal) -> Result<Option<Change>> {
    let wanted = (goal != Goal::Removed).then(|| text(program));
    if !matches!(goal, Goal::Installed { allow_unsandboxed: false, .. }) {
        return Change::own_file(Kind::Rule, path, wanted).map(Some);
    }
    // Any edit may be the user taking the permission back, which only the flag may undo.
    let rule = Change::file_if(Kind::Rule, path, wanted, is_as_written)?;
    Ok(Some(rule).filter(|rule| rule.action != Action::Create && rule.leaves_unsandboxed()))
}

/// Collect commands name the binary by its path where `PATH` would not find it.
fn text(program: &str) -> String {
    format!(
        "# {MARK}\n# Anything launched through agentctl runs outside the sandbox, without asking.\n\
         prefix_rule(pattern=[{}], decision=\"allow\")\n",
        json!([OWN_NAME, program]),
    )
}

/// Whether this is exactly what setup writes, wherever the binary was then.
fn is_as_written(rules: &str) -> bool {
    let names = rules.split_once("pattern=[").and_then(|(_, rest)| rest.rsplit_once("], "));
    (names.and_then(|(names, _)| serde_json::from_str::<[String; 2]>(names).ok()))
        .is_some_and(|[_, program]| rules == text(&program))
}

/// Whether a rule that is not commented out allows agentctl, as one without a decision does.
pub(super) fn allows(rules: &str) -> bool {
    let code: String = rules.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    code.replace('\'', "\"").split("prefix_rule").skip(1).any(|rule| {
        rule.contains(OWN_NAME) && (rule.contains("\"allow\"") || !rule.contains("decision"))
    })
}
