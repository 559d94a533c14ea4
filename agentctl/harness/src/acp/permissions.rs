//! Answers an agent's requests for permission, by the recipe's access level.

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};

use agentctl_journal::internal::{Access, Recipe};
use serde_json::{Value, json};

use crate::json::{List, Text, shapes};

/// How many tool calls are remembered. This is more than an agent makes at once.
const REMEMBERED_CALLS: usize = 64;

shapes! {
    #[serde(rename_all = "camelCase")]
    pub struct Request<'a> {
        pub tool_call: ToolCall<'a>,
        options: List<Choice<'a>>,
    }

    #[serde(rename_all = "camelCase")]
    pub struct ToolCall<'a> {
        pub tool_call_id: Text,
        pub kind: &'a str,
        locations: List<Location<'a>>,
    }

    struct Location<'a> {
        path: Text,
    }

    #[serde(rename_all = "camelCase")]
    struct Choice<'a> {
        option_id: Text,
        kind: &'a str,
    }
}

#[derive(Debug)]
pub struct Permissions {
    access: Option<Access>,
    project: PathBuf,
    /// The ids of the latest calls that `coding` allows. A request for permission may give only the
    /// id.
    coding_calls: VecDeque<String>,
}

impl Permissions {
    pub fn of(recipe: &Recipe) -> Self {
        let project = PathBuf::from(&recipe.cwd);
        Self { access: recipe.access, project, coding_calls: VecDeque::new() }
    }

    pub fn remember_call(&mut self, call: &ToolCall) {
        if self.is_coding(call) {
            self.coding_calls.truncate(REMEMBERED_CALLS - 1);
            call.tool_call_id.short().into_iter().for_each(|id| self.coding_calls.push_front(id));
        }
    }

    /// Allows or rejects this one call. It never chooses `always`, which would outlast the turn.
    /// Returns the response, and whether it allows the call.
    pub fn answer(&self, request: &Request) -> (Value, bool) {
        let allowed = match self.access {
            // Without `--access`, the user has granted nothing beyond the agent's own settings.
            None | Some(Access::ReadOnly) => false,
            Some(Access::Coding) => self.is_coding(&request.tool_call.or_default()),
            Some(Access::Full) => true,
        };
        let offered = |kind| {
            let mut found = None;
            request.options.for_each(|choice| {
                if found.is_none() && choice.kind.is(kind) {
                    found = choice.option_id.short();
                }
            });
            found
        };
        let allow = offered("allow_once").filter(|_| allowed);
        let response = match allow.clone().or_else(|| offered("reject_once")) {
            Some(id) => json!({"outcome": {"outcome": "selected", "optionId": id}}),
            None => json!({"outcome": {"outcome": "cancelled"}}),
        };
        (response, allow.is_some())
    }

    /// Whether a call only reads, runs a command, or changes the project.
    fn is_coding(&self, call: &ToolCall) -> bool {
        match call.kind.get() {
            Some("read" | "search" | "think" | "execute") => true,
            Some("edit" | "delete" | "move") => self.stays_in_project(call),
            Some(_) => false,
            None => {
                let id = call.tool_call_id.short();
                id.is_some_and(|id| self.coding_calls.contains(&id)) && self.stays_in_project(call)
            }
        }
    }

    fn stays_in_project(&self, call: &ToolCall) -> bool {
        let is_inside = |path: String| {
            let climbs = Path::new(&path).components().any(|part| part == Component::ParentDir);
            !climbs && self.project.join(path).starts_with(&self.project)
        };
        let mut inside = true;
        call.locations.for_each(|location| inside &= location.path.short().is_some_and(is_inside));
        inside
    }
}
