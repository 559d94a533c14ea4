//! Answers an agent's requests for permission, by the recipe's access level.

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};

use agentctl_journal::internal::{Access, AgentRequest};
use serde_json::{Value, json};

use super::subject::Subject;
use crate::json::{Any, Field, List, Text, shapes};
use crate::protocol::TurnRequest;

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
        kind: Text,
        title: Text,
        locations: List<Location<'a>>,
        /// A `diff` among these has a path.
        content: List<Location<'a>>,
        raw_input: Location<'a>,
    }

    struct Location<'a> {
        path: Text,
        file_path: Text,
        #[serde(rename = "filePath")]
        file_path_in_camel_case: Text,
    }

    struct ShellInput<'a> {
        command: Text,
        env: Any,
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
    asks: bool,
    project: PathBuf,
    /// The command with which an automatic turn collects. It is allowed at every level.
    approved_command: Option<String>,
    /// The latest calls first. Each message about a call need give only its id and what is new.
    calls: VecDeque<KnownCall>,
}

/// What all the messages about one tool call have said.
#[derive(Debug, Default, Clone)]
pub struct KnownCall {
    id: Option<String>,
    pub kind: Option<String>,
    leaves_project: bool,
    runs_approved_command: bool,
    subject: Subject,
}

/// The options of a request that are for this one call. The others would outlast it.
#[derive(Debug)]
pub struct Choices {
    allow: Option<String>,
    reject: Option<String>,
}

impl Choices {
    pub fn of(request: &Request) -> Self {
        let offered = |kind| {
            request
                .options
                .find_map(|it| if it.kind.is(kind) { it.option_id.short() } else { None })
        };
        Self { allow: offered("allow_once"), reject: offered("reject_once") }
    }

    pub fn can_allow(&self) -> bool {
        self.allow.is_some()
    }

    pub fn response(self, allows: bool) -> Value {
        match if allows { self.allow } else { self.reject } {
            Some(id) => json!({"outcome": {"outcome": "selected", "optionId": id}}),
            None => cancelled(),
        }
    }
}

impl KnownCall {
    pub fn as_request(&self) -> AgentRequest {
        let access = if self.is_coding() { Access::Coding } else { Access::Full };
        self.subject.request(self.kind.as_deref().unwrap_or("other"), access)
    }

    /// Whether it only reads, runs a command, or changes the project.
    fn is_coding(&self) -> bool {
        match self.kind.as_deref() {
            Some("read" | "search" | "think" | "execute") => true,
            Some("edit" | "delete" | "move") => !self.leaves_project,
            _ => false,
        }
    }
}

impl Permissions {
    pub fn of(turn: &TurnRequest) -> Self {
        Self {
            access: turn.recipe.access,
            asks: turn.recipe.ask,
            project: PathBuf::from(&turn.recipe.cwd),
            approved_command: turn.grant.and_then(|grant| grant.approved_command.clone()),
            calls: VecDeque::new(),
        }
    }

    /// Adds a message to what is known of its call, and returns the sum.
    pub fn remember_call(&mut self, message: Field<ToolCall>) -> KnownCall {
        let news = &message.or_default();
        let id: Option<String> = news.tool_call_id.short();
        let place: Option<usize> = self.calls.iter().position(|it| id.is_some() && it.id == id);
        let known: KnownCall = place.and_then(|place| self.calls.remove(place)).unwrap_or_default();
        let call = KnownCall {
            id,
            kind: news.kind.short().or(known.kind),
            leaves_project: known.leaves_project || self.names_outside_path(news),
            runs_approved_command: self.is_approved(news).unwrap_or(known.runs_approved_command),
            subject: if self.asks { known.subject.updated(message.cast()) } else { known.subject },
        };
        self.calls.truncate(REMEMBERED_CALLS - 1);
        self.calls.push_front(call.clone());
        call
    }

    /// Whether the access level allows this call.
    pub fn allows(&self, call: &KnownCall) -> bool {
        match self.access {
            _ if call.runs_approved_command && call.kind.as_deref() == Some("execute") => true,
            // Without `--access`, the user has granted nothing beyond the agent's own settings.
            None | Some(Access::ReadOnly) => false,
            Some(Access::Coding) => call.is_coding(),
            Some(Access::Full) => true,
        }
    }

    /// Whether a call runs the approved command, with no variables of the model's choosing. `None` if
    /// this message does not say what it runs.
    fn is_approved(&self, call: &ToolCall) -> Option<bool> {
        let approved: &String = self.approved_command.as_ref()?;
        if call.raw_input.is_present() {
            let input: ShellInput = call.raw_input.cast().or_default();
            return Some(
                input.command.short().as_ref() == Some(approved) && !input.env.is_present(),
            );
        }
        // Gemini CLI gives the command only as the title. Another agent's title may be whatever the
        // model has chosen to call it.
        let is_geminis = call.tool_call_id.short()?.starts_with("run_shell_command");
        if is_geminis { Some(call.title.short()? == *approved) } else { None }
    }

    fn names_outside_path(&self, call: &ToolCall) -> bool {
        let is_inside = |path: String| {
            let climbs = Path::new(&path).components().any(|part| part == Component::ParentDir);
            !climbs && self.project.join(path).starts_with(&self.project)
        };
        // A path that cannot be read counts as one outside.
        let is_outside =
            |path: Field<Text>| path.is_present() && !path.short().is_some_and(is_inside);
        let mut outside: bool = false;
        let mut check = |Location { path, file_path, file_path_in_camel_case }| {
            outside |= [path, file_path, file_path_in_camel_case].into_iter().any(is_outside);
        };
        call.locations.for_each(&mut check);
        call.content.for_each(&mut check);
        check(call.raw_input.or_default());
        outside
    }
}

/// The response that neither allows nor rejects.
pub fn cancelled() -> Value {
    json!({"outcome": {"outcome": "cancelled"}})
}
