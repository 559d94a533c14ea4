//! agentctl's entries among the hooks in a CLI's settings file.

use agentctl_guard::internal::shell_line;
use agentctl_runtime::program::OWN_NAME;
use serde_json::{Value, json};

use super::Goal;
use super::json_text::{JsonText, Step};

const HOOKS: Step<'static> = Step::Key("hooks");

#[derive(Debug)]
pub(super) struct HookEntries<'a> {
    pub provider: &'a str,
    pub program: &'a str,
    /// The CLI's events, each with the subcommand that answers it.
    pub events: [(&'a str, &'a str); 2],
    pub blocks_on_failure: bool,
}

struct OurEntry {
    group: usize,
    place: usize,
    matcher: String,
}

impl HookEntries<'_> {
    /// Returns the settings edited to meet `goal`, or the reason why they cannot be edited.
    pub(super) fn edit(&self, text: &str, goal: Goal) -> Result<String, String> {
        let mut settings = JsonText::parse(text)?;
        for (event, subcommand) in self.events {
            let found = self.find(&settings, event, subcommand)?;
            let command = json!(self.command(subcommand));
            // Go backwards, so that a removal does not shift the entries that remain to be visited.
            for (index, ours) in found.iter().enumerate().rev() {
                let path = entry_path(event, ours.group, ours.place);
                let is_repeat = found[..index].iter().any(|other| other.matcher == ours.matcher);
                if goal == Goal::Removed || is_repeat {
                    remove(&mut settings, &path)?;
                } else {
                    // Replace only the command, to keep a timeout or anything else that the user
                    // added.
                    settings.replace(&[&path[..], &[Step::Key("command")]].concat(), &command)?;
                }
            }
            if found.is_empty() && goal != Goal::Removed {
                add(&mut settings, event, &command)?;
            }
        }
        Ok(settings.into_text())
    }

    fn command(&self, subcommand: &str) -> String {
        let line = shell_line([self.program, "hook", subcommand, "--provider", self.provider]);
        if self.blocks_on_failure { line + " || true" } else { line }
    }

    /// Whether setup wrote this command, even if the binary had another path at the time.
    fn is_ours(&self, command: &str, subcommand: &str) -> bool {
        let words = shlex::split(command.trim_end_matches(" || true")).unwrap_or_default();
        words.split_first().is_some_and(|(program, arguments)| {
            let name = program.rsplit('/').next().unwrap_or_default();
            (name == OWN_NAME || program == self.program)
                && arguments == ["hook", subcommand, "--provider", self.provider]
        })
    }

    fn find(
        &self,
        settings: &JsonText,
        event: &str,
        subcommand: &str,
    ) -> Result<Vec<OurEntry>, String> {
        let groups = settings.get(&[HOOKS, Step::Key(event)])?.unwrap_or_else(|| json!([]));
        let groups = groups.as_array().ok_or_else(|| format!("hooks.{event} is not a list"))?;
        let mut found = Vec::new();
        for (group, entries) in groups.iter().map(|group| group["hooks"].as_array()).enumerate() {
            for (place, entry) in entries.into_iter().flatten().enumerate() {
                if entry["command"].as_str().is_some_and(|line| self.is_ours(line, subcommand)) {
                    let matcher = groups[group]["matcher"].as_str().unwrap_or_default().into();
                    found.push(OurEntry { group, place, matcher });
                }
            }
        }
        Ok(found)
    }
}

/// Whether any hook has a different position in the settings `after` than it had `before`.
pub(super) fn any_moved(before: &Value, after: &Value) -> bool {
    fn items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
        list.as_array().into_iter().flatten().enumerate()
    }
    after["hooks"].as_object().into_iter().flatten().any(|(event, groups)| {
        items(groups).any(|(group, now)| {
            let then = &before["hooks"][event][group]["hooks"];
            items(&now["hooks"]).any(|(place, entry)| then[place] != *entry)
        })
    })
}

fn entry_path(event: &str, group: usize, entry: usize) -> [Step<'_>; 5] {
    [HOOKS, Step::Key(event), Step::Index(group), HOOKS, Step::Index(entry)]
}

/// Adds the entry last. Codex records its trust in a hook by position, so the others must not move.
fn add(settings: &mut JsonText, event: &str, command: &Value) -> Result<(), String> {
    let group = json!({"hooks": [{"type": "command", "command": command}]});
    let list = [HOOKS, Step::Key(event)];
    if settings.get(&list)?.is_some() {
        settings.append(&list, None, &group)
    } else if settings.get(&[HOOKS])?.is_some() {
        settings.append(&[HOOKS], Some(event), &json!([group]))
    } else {
        settings.append(&[], Some("hooks"), &json!({event: [group]}))
    }
}

/// Also removes the entry's group, its event and `hooks` itself, as long as each holds nothing else.
/// A comment counts as something else.
fn remove(settings: &mut JsonText, entry: &[Step<'_>; 5]) -> Result<(), String> {
    let mut removed = &entry[..];
    for (container, holder) in [(4, 3), (2, 2), (1, 1)] {
        if settings.length(&entry[..container])? > 1
            || settings.has_comment_around(&entry[..holder], entry)?
        {
            break;
        }
        removed = &entry[..holder];
    }
    settings.remove(removed)
}
