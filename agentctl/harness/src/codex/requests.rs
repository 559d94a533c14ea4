//! Answers the app server's requests. Under `--ask` they wait for somebody's answer, and otherwise
//! all are refused. The turn goes on after each answer.

use std::collections::VecDeque;

use agentctl_journal::internal::{Access, AgentRequest, MAX_REQUESTS, Recipe};
use serde_json::{Map, Value, json};

use crate::driver::{Effect, Input};
use crate::json::{Any, Field, List, Text, shapes};
use crate::json_rpc;
use crate::requests::{self, FormField, OpenRequests, ShellCall};
use crate::response::Response;
use crate::transcript::Transcript;

/// The members of a request to run a command that widen what it may do, or say what it is.
const COMMAND_SETTINGS: [&str; 4] =
    ["kind", "cwd", "additionalPermissions", "networkApprovalContext"];

shapes! {
    #[serde(rename_all = "camelCase")]
    struct Params<'a> {
        item_id: Text,
        grant_root: Any,
        permissions: Any,
        questions: List<Question<'a>>,
        server_name: Text,
        message: Text,
        #[serde(rename = "_meta")]
        meta: Meta<'a>,
        request_id: Value,
        item: Item<'a>,
    }

    struct Meta<'a> {
        codex_approval_kind: &'a str,
        tool_params: Any,
    }

    struct Question<'a> {
        id: Text,
        question: Text,
        title: Text,
        options: List<Choice<'a>>,
    }

    struct Choice<'a> {
        label: Text,
    }

    struct Item<'a> {
        id: Text,
        changes: List<Change<'a>>,
        questions: List<Question<'a>>,
    }

    struct Change<'a> {
        path: Text,
        kind: ChangeKind<'a>,
    }

    struct ChangeKind<'a> {
        r#type: &'a str,
        move_path: Text,
    }
}

#[derive(Debug)]
struct Return {
    id: Value,
    form: Form,
}

/// How a request is answered.
#[derive(Debug)]
enum Form {
    Permission { tool: String, allowed: Value, denied: Value },
    Question(FormField),
}

/// An edit that has begun. A request to approve it has only its id.
#[derive(Debug)]
struct Edit {
    id: Option<String>,
    request: AgentRequest,
}

#[derive(Debug)]
pub struct Requests {
    open: OpenRequests<Return>,
    project: String,
    /// The least access that allowing an edit takes.
    least_for_edit: Access,
    /// The latest first.
    edits: VecDeque<Edit>,
    /// What the model has asked without waiting, since the last message that it got.
    passing_questions: Vec<String>,
}

impl Requests {
    pub fn of(recipe: &Recipe) -> Self {
        let has_coding = recipe.access >= Some(Access::Coding);
        Self {
            open: OpenRequests::new(recipe.ask),
            project: recipe.cwd.clone(),
            least_for_edit: if has_coding { Access::Full } else { Access::Coding },
            edits: VecDeque::new(),
            passing_questions: Vec::new(),
        }
    }

    pub fn receive(
        &mut self,
        id: Value,
        method: &str,
        raw: Field<Any>,
        transcript: &mut Transcript,
    ) {
        let params: Params = raw.cast().or_default();
        let by_decision = |tool: &str| Form::Permission {
            tool: tool.into(),
            allowed: json!({"decision": "accept"}),
            denied: json!({"decision": "decline"}),
        };
        let (request, form) = match method {
            "item/commandExecution/requestApproval" => (self.command(raw), by_decision("shell")),
            "item/fileChange/requestApproval" => (self.edit(&params), by_decision("edit")),
            "item/permissions/requestApproval" => wider_sandbox(&params),
            "mcpServer/elicitation/request" => {
                // Any other elicitation is a question from a tool that is already running.
                if !params.meta.or_default().codex_approval_kind.is("mcp_tool_call") {
                    return respond(id, json!({"action": "cancel"}), transcript);
                }
                tool_call(&params)
            }
            "item/tool/requestUserInput" => return self.ask_questions(id, &params, transcript),
            _ => return transcript.emit(Effect::Send(json_rpc::method_not_found(id))),
        };
        if self.open.has_room_for(1) {
            self.open.add(request, Return { id, form }, transcript);
        } else {
            self.reply(Return { id, form }, &Response::Deny(None), transcript);
        }
    }

    pub fn is_for_permission(&self, key: u32) -> bool {
        matches!(self.open.get(key), Some(Return { form: Form::Permission { .. }, .. }))
    }

    pub fn answer(&mut self, key: u32, response: &Response, transcript: &mut Transcript) {
        if let Some(back) = self.open.answer(key, response, transcript) {
            self.reply(back, response, transcript);
        }
    }

    fn reply(&mut self, back: Return, response: &Response, transcript: &mut Transcript) {
        let Return { id, form } = back;
        let result = match form {
            Form::Permission { allowed, .. } if *response == Response::Allow => allowed,
            Form::Permission { tool, denied, .. } => {
                transcript.refused(Some(tool));
                denied
            }
            Form::Question(field) => {
                let others = self.open.returns().filter_map(|other| match &mut other.form {
                    Form::Question(field) if other.id == id => Some(field),
                    _ => None,
                });
                let answer = json!({"answers": [response.as_tool_result()]});
                let Some(answers) = field.fill(answer, others) else { return };
                json!({"answers": answers})
            }
        };
        respond(id, result, transcript);
    }

    /// Takes any notification. `is_main` says that it is not a subagent's.
    pub fn notice(
        &mut self,
        method: &str,
        item_type: &str,
        is_main: bool,
        params: Field<Any>,
        transcript: &mut Transcript,
    ) {
        let params = || params.cast::<Params>().or_default();
        match (method, item_type) {
            // This also follows each answer of ours, and then finds nothing to withdraw.
            ("serverRequest/resolved", _) => {
                let id = params().request_id.or_default();
                self.open.withdraw(|open| open.id == id, transcript);
            }
            ("item/started", "fileChange") if self.open.has_room_for(1) => {
                self.note_edit(&params().item.or_default());
            }
            ("item/completed", "agentMessage") if is_main => {
                self.note_passing_questions(&params().item.or_default());
            }
            // Codex takes the user's next message for the answer to such questions.
            ("item/completed", "userMessage") if is_main => self.passing_questions.clear(),
            _ => {}
        }
    }

    pub fn follow(&mut self, input: &Input<'_, str>, transcript: &mut Transcript) {
        self.open.follow(input, transcript);
        match input {
            Input::Interrupting => self.passing_questions.clear(),
            Input::Exit(_) => {
                self.passing_questions.iter().for_each(|it| transcript.unanswered(it))
            }
            _ => {}
        }
    }

    pub fn close(&mut self, transcript: &mut Transcript) {
        self.open.close(transcript);
    }

    fn note_edit(&mut self, item: &Item) {
        let mut access = self.least_for_edit;
        let mut changes = Vec::new();
        item.changes.for_each(|change| {
            let kind = change.kind.or_default();
            let mut quoted = |path| {
                let path = requests::whole(path)?;
                access = access.max(requests::access_to_edit(&self.project, &path));
                Some(Value::String(path))
            };
            let verb = kind.r#type.get().unwrap_or("change");
            changes.push(match (quoted(change.path), kind.move_path.is_present()) {
                (Some(path), false) => Some(format!("{verb} {path}")),
                (Some(path), true) => {
                    quoted(kind.move_path).map(|to| format!("move {path} to {to}"))
                }
                (None, _) => None,
            });
        });
        let changes = changes.into_iter().collect::<Option<Vec<_>>>().filter(|it| !it.is_empty());
        let subject = changes.map(|changes| changes.join(", "));
        let request = requests::permission("edit", subject.as_deref(), access);
        self.edits.truncate(MAX_REQUESTS);
        self.edits.push_front(Edit { id: item.id.short(), request });
    }

    /// The model may ask in a message, and go on working.
    fn note_passing_questions(&mut self, item: &Item) {
        item.questions.for_each(|question| {
            let mut options = Vec::new();
            question.options.cast::<List<Field<Text>>>().for_each(|it| options.extend(it.short()));
            let asked = requests::question(&question.title.short().unwrap_or_default(), &options);
            if self.passing_questions.len() < MAX_REQUESTS {
                self.passing_questions.push(match asked.options.is_empty() {
                    true => asked.summary,
                    false => format!("{} ({})", asked.summary, asked.options.join(" / ")),
                });
            }
        });
    }

    /// A command that is accepted runs with no sandbox, whatever the thread's own is.
    fn command(&self, params: Field<Any>) -> AgentRequest {
        const TOOL: &str = "shell, outside the sandbox";
        let Some(Value::Object(params)) = requests::whole_input(params) else {
            return requests::permission(TOOL, None, Access::Full);
        };
        let is_usual =
            |value: &Value| value.is_null() || value == "command" || *value == self.project;
        let mut settings: Map<_, _> = params.clone();
        settings
            .retain(|name, value| COMMAND_SETTINGS.contains(&name.as_str()) && !is_usual(value));
        match (params.get("command").and_then(Value::as_str), params.get("networkApprovalContext"))
        {
            (Some(command), _) => {
                ShellCall { command: command.into(), settings }.request(TOOL, Access::Full)
            }
            (None, Some(target)) if target.is_object() => {
                requests::permission("network", Some(&target.to_string()), Access::Full)
            }
            (None, _) => requests::permission(TOOL, None, Access::Full),
        }
    }

    fn edit(&self, params: &Params) -> AgentRequest {
        let id = params.item_id.short();
        match self.edits.iter().find(|edit| edit.id == id) {
            _ if params.grant_root.is_present() => {
                requests::only_deniable("edit", "which would also allow later edits")
            }
            Some(edit) => edit.request.clone(),
            None => requests::permission("edit", None, Access::Full),
        }
    }

    fn ask_questions(&mut self, id: Value, params: &Params, transcript: &mut Transcript) {
        let mut asked = Vec::new();
        params.questions.for_each(|question| {
            let mut options = Vec::new();
            question.options.for_each(|choice| options.extend(choice.label.short()));
            let text = question.question.short().unwrap_or_default();
            let field = FormField::named(question.id.short().unwrap_or_default());
            asked.push((requests::question(&text, &options), field));
        });
        if !self.open.has_room_for(asked.len()) {
            asked.iter().for_each(|(request, _)| transcript.unanswered(&request.reminder()));
            return transcript.emit(Effect::Send(json_rpc::method_not_found(id)));
        }
        for (request, field) in asked {
            let back = Return { id: id.clone(), form: Form::Question(field) };
            self.open.add(request, back, transcript);
        }
    }
}

/// An allowance is for one request, and Codex grants these for no less than the rest of the turn.
/// After a denial it can still ask for each command.
fn wider_sandbox(params: &Params) -> (AgentRequest, Form) {
    let wanted = requests::whole_input(params.permissions).unwrap_or_default();
    let what = format!("a wider sandbox {wanted}");
    let request = requests::only_deniable(&what, "which would last for the rest of the turn");
    let nothing = json!({"permissions": {}, "scope": "turn"});
    let tool = "request_permissions".into();
    (request, Form::Permission { tool, allowed: nothing.clone(), denied: nothing })
}

fn tool_call(params: &Params) -> (AgentRequest, Form) {
    let tool = format!("mcp__{}", params.server_name.short().unwrap_or_default());
    let arguments = params.meta.or_default().tool_params;
    let arguments = match arguments.is_present() {
        true => requests::whole_input(arguments),
        false => Some(json!({})),
    };
    // Only Codex's message names the tool.
    let subject = requests::whole(params.message).zip(arguments);
    let subject = subject.map(|(message, arguments)| format!("{message} {arguments}"));
    let request = requests::permission(&tool, subject.as_deref(), Access::Full);
    let allowed = json!({"action": "accept", "content": {}});
    (request, Form::Permission { tool, allowed, denied: json!({"action": "cancel"}) })
}

fn respond(id: Value, result: Value, transcript: &mut Transcript) {
    transcript.emit(Effect::Send(json_rpc::response(id, result)));
}
