//! The permission rules with which a woken session collects while nobody is there to approve.

use agentctl_guard::internal::{COLLECT_ALL, inert_command};
use agentctl_harness::AllowList;
use agentctl_runtime::call::program::OWN_NAME;
use serde_json::json;

use super::footprint::Footprint;
use super::json_text::{JsonText, Step};

/// One rule for each command that a wake can offer. A wake names agentctl by its path where `PATH`
/// would not find it.
pub(super) fn shell_rules(list: &AllowList, program: &str) -> Vec<String> {
    let mut rules = Vec::new();
    for name in [OWN_NAME, program] {
        let command = inert_command([name].into_iter().chain(COLLECT_ALL));
        rules.extend(list.exact_rule(&command));
        rules.extend(list.exact_rule(&format!("{command} --ready")));
    }
    rules
}

/// Adds the `wanted` rules, and takes out the others that setup has added.
pub(super) fn edit(
    list: &AllowList,
    text: &str,
    wanted: &[String],
    footprint: &mut Footprint,
) -> Result<String, String> {
    let mut settings = JsonText::parse(text)?;
    let mut outdated = footprint.added_rules.clone();
    outdated.retain(|rule| !wanted.contains(rule));
    for rule in outdated {
        if let Some(index) = position(list, &settings, &rule)? {
            footprint.remove(&mut settings, list.keys, Step::Index(index))?;
        }
        footprint.added_rules.remove(&rule);
    }
    for rule in wanted {
        if position(list, &settings, rule)?.is_none() {
            footprint.add(&mut settings, list.keys, None, json!(rule))?;
            footprint.added_rules.insert(rule.clone());
        }
    }
    Ok(settings.into_text())
}

fn position(list: &AllowList, settings: &JsonText, rule: &str) -> Result<Option<usize>, String> {
    let rules = settings.get(&Step::keys(list.keys))?.unwrap_or_else(|| json!([]));
    let rules = rules.as_array().ok_or_else(|| format!("{} is not a list", list.keys.join(".")))?;
    Ok(rules.iter().position(|listed| listed == rule))
}
