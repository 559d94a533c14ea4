//! agentctl's entries among the hooks in a CLI's settings file.

use agentctl_guard::internal::shell_line;
use agentctl_harness::WakeRoute;
use agentctl_runtime::call::program::OWN_NAME;
use serde_json::{Value, json};

use super::Goal;
use super::footprint::Footprint;
use super::json_text::{JsonText, Step};

const HOOKS: Step<'static> = Step::Key("hooks");
/// The CLI kills a hook after this long. It is 23 days, just within what a JavaScript timer holds.
const WAITER_TIMEOUT_SECONDS: u32 = 2_000_000;

#[derive(Debug)]
pub(super) struct HookEntries<'a> {
    pub provider: &'a str,
    pub program: &'a str,
    pub hooks: Vec<Hook>,
    pub blocks_on_failure: bool,
}

/// One of the CLI's events, with the subcommand that answers it.
#[derive(Debug)]
pub(super) struct Hook {
    pub event: &'static str,
    pub subcommand: &'static str,
    pub matcher: Option<&'static str>,
    /// What a new entry has beside its type and its command.
    pub options: Vec<(&'static str, Value)>,
    /// The user may leave out the wake route and the MCP server, and their hooks with them.
    pub is_wanted: bool,
}

impl Hook {
    pub(super) fn new(event: &'static str, subcommand: &'static str) -> Self {
        Self { event, subcommand, matcher: None, options: Vec::new(), is_wanted: true }
    }

    /// The hooks of a wake route, in a CLI whose sessions have these two events.
    pub(super) fn for_waking(
        route: WakeRoute,
        start: &'static str,
        stop: &'static str,
    ) -> Vec<Self> {
        let (events, mut options) = match route {
            // A session that resumes, or that inherits children, needs a waiter before it stops.
            WakeRoute::Rewake => (
                vec![start, stop],
                vec![
                    ("asyncRewake", json!(true)),
                    ("rewakeMessage", json!("agentctl:")),
                    ("rewakeSummary", json!("agentctl: work is ready to collect")),
                ],
            ),
            WakeRoute::Queue => (vec![stop], vec![("async", json!(true))]),
            WakeRoute::Plugin => return Vec::new(),
        };
        options.push(("timeout", json!(WAITER_TIMEOUT_SECONDS)));
        let waiter = |event| Self { options: options.clone(), ..Self::new(event, "wake") };
        events.into_iter().map(waiter).chain([Self::new("UserPromptSubmit", "prompt")]).collect()
    }

    /// A group that holds only this hook.
    fn group(&self, command: &str) -> Value {
        let mut group = json!({"hooks": [{"type": "command", "command": command}]});
        for (name, value) in &self.options {
            group["hooks"][0][name] = value.clone();
        }
        if let Some(matcher) = self.matcher {
            group["matcher"] = json!(matcher);
        }
        group
    }
}

struct OurEntry {
    group: usize,
    place: usize,
    matcher: String,
    /// The shell comment at the end of its command, if it has one.
    comment: String,
}

impl HookEntries<'_> {
    /// Returns the settings edited to meet `goal`, or the reason why they cannot be edited.
    pub(super) fn edit(
        &self,
        text: &str,
        goal: Goal,
        footprint: &mut Footprint,
    ) -> Result<String, String> {
        let mut settings = JsonText::parse(text)?;
        for hook @ &Hook { event, subcommand, .. } in &self.hooks {
            let goal = if hook.is_wanted { goal } else { Goal::Removed };
            let found = self.find(&settings, event, subcommand)?;
            let command = self.command(subcommand);
            // Go backwards, so that a removal does not shift the entries that remain to be visited.
            for (index, ours) in found.iter().enumerate().rev() {
                let is_repeat = found[..index].iter().any(|other| other.matcher == ours.matcher);
                if goal == Goal::Removed || is_repeat {
                    remove(&mut settings, event, ours, footprint)?;
                } else {
                    // Replace only the command, to keep a timeout or anything else that the user
                    // added.
                    let command = json!(command.clone() + &ours.comment);
                    let path = ours.path(event);
                    settings.replace(&[&path[..], &[Step::Key("command")]].concat(), &command)?;
                }
            }
            if found.is_empty() && goal != Goal::Removed {
                // It goes last. Codex records its trust in a hook by position, so no other may move.
                footprint.add(&mut settings, &["hooks", event], None, hook.group(&command))?;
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
        program_of(command, subcommand, self.provider).is_some_and(|program| {
            program.rsplit('/').next() == Some(OWN_NAME) || program == self.program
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
                let command = entry["command"].as_str().unwrap_or_default();
                if self.is_ours(command, subcommand) {
                    let matcher = groups[group]["matcher"].as_str().unwrap_or_default().into();
                    let arguments = command.rfind(" --provider ").map_or("", |at| &command[at..]);
                    let comment = arguments.find(" #").map_or("", |at| &arguments[at..]).into();
                    found.push(OurEntry { group, place, matcher, comment });
                }
            }
        }
        Ok(found)
    }
}

/// The program of a command that has the form in which setup writes this hook.
fn program_of(command: &str, subcommand: &str, provider: &str) -> Option<String> {
    let words = shlex::split(command)?;
    let (program, arguments) = words.split_first()?;
    let rest =
        arguments.strip_prefix(&["hook", subcommand, "--provider", provider].map(String::from))?;
    (rest.is_empty() || rest == ["||", "true"]).then(|| program.clone())
}

/// The program that the stop hook in `settings` runs.
pub(super) fn installed_program(settings: &Value, provider: &str) -> Option<String> {
    commands(settings).find_map(|command| program_of(command, "stop", provider))
}

/// The command of every hook in `settings`.
pub fn commands(settings: &Value) -> impl Iterator<Item = &str> {
    let events = settings["hooks"].as_object().into_iter().flat_map(|events| events.values());
    let entries = events.flat_map(items).flat_map(|group| items(&group["hooks"]));
    entries.filter_map(|entry| entry["command"].as_str())
}

/// Whether any hook has a different position in the settings `after` than it had `before`.
pub(super) fn any_moved(before: &Value, after: &Value) -> bool {
    after["hooks"].as_object().into_iter().flatten().any(|(event, groups)| {
        items(groups).enumerate().any(|(group, now)| {
            let then = &before["hooks"][event][group]["hooks"];
            items(&now["hooks"]).enumerate().any(|(place, entry)| then[place] != *entry)
        })
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl OurEntry {
    fn path<'a>(&self, event: &'a str) -> [Step<'a>; 5] {
        [HOOKS, Step::Key(event), Step::Index(self.group), HOOKS, Step::Index(self.place)]
    }
}

/// Also removes the entry's group, unless that holds another hook or a comment.
fn remove(
    settings: &mut JsonText,
    event: &str,
    ours: &OurEntry,
    footprint: &Footprint,
) -> Result<(), String> {
    let entry = ours.path(event);
    let group = &entry[..3];
    let hooks_of_group = &entry[..4];
    if settings.length(hooks_of_group)? > 1 || settings.has_comment_around(group, &entry)? {
        settings.remove(&entry)
    } else {
        footprint.remove(settings, &["hooks", event], Step::Index(ours.group))
    }
}
