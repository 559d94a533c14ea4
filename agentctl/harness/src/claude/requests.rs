//! Claude Code's requests for permission, and its questions, under `--ask`.

use agentctl_journal::internal::{Access, AgentRequest, Recipe};
use serde_json::{Value, json};

use crate::args::Args;
use crate::driver::{self, Effect};
use crate::json::{self, Any, Field, List, Text, shapes};
use crate::protocol::{Caveat, Unsupported};
use crate::requests::{self, FormField, OpenRequests, ShellCall};
use crate::response::Response;
use crate::transcript::Transcript;

const QUESTION_TOOL: &str = "AskUserQuestion";
const EDIT_TOOLS: [&str; 3] = ["Edit", "Write", "NotebookEdit"];
/// `read_only` keeps the other tools from the model. Here it has them, and each use is a request.
/// A rule that asks outranks the user's rules that allow, but not a sandbox's own approval.
const READ_ONLY_FLAGS: [&str; 7] = [
    "--permission-mode",
    "default",
    "--tools",
    "Read,Grep,Glob,Bash,Edit,Write,AskUserQuestion",
    "--settings",
    r#"{"permissions":{"ask":["Bash","Edit","Write"]},"sandbox":{"autoAllowBashIfSandboxed":false}}"#,
    "--strict-mcp-config",
];

shapes! {
    struct Envelope<'a> {
        request_id: Text,
        request: Request<'a>,
    }

    struct Request<'a> {
        subtype: &'a str,
        tool_name: Text,
        input: Input<'a>,
    }

    struct Input<'a> {
        file_path: Text,
        notebook_path: Text,
        questions: List<Question<'a>>,
    }

    struct Question<'a> {
        question: Text,
        options: List<Choice<'a>>,
    }

    struct Choice<'a> {
        label: Text,
    }
}

pub(super) fn prompt_flags(recipe: &Recipe) -> &'static [&'static str] {
    if recipe.ask { &["--permission-prompt-tool", "stdio"] } else { &[] }
}

pub(super) fn access_flags(access: Access) -> &'static [&'static str] {
    if access == Access::ReadOnly { &READ_ONLY_FLAGS } else { super::access_flags(access) }
}

/// Refuses the user's flags that would replace those.
pub(super) fn vet(recipe: &Recipe) -> Result<Vec<Caveat>, Unsupported> {
    let flags = match recipe.access {
        _ if !recipe.ask => "",
        Some(Access::ReadOnly) => "--permission-prompt-tool --permission-prompts --settings",
        _ => "--permission-prompt-tool --permission-prompts",
    };
    let found = Args(&recipe.args).find(flags).or(Args(&recipe.launch_args).find(flags));
    found.map_or(Ok(Vec::new()), |flag| {
        Err(Unsupported {
            diagnostic_code: "native_argument_reserved",
            message: format!("`{flag}` could keep claude from asking. Leave it out, or --ask"),
        })
    })
}

#[derive(Debug)]
struct Return {
    request_id: String,
    /// For a question, its field, and the questions as they came, which the response must repeat.
    question: Option<(FormField, Value)>,
}

#[derive(Debug, Default)]
pub(super) struct Requests {
    open: OpenRequests<Return>,
    /// Present under `--ask`.
    recipe: Option<Recipe>,
}

impl Requests {
    pub(super) fn of(recipe: &Recipe) -> Self {
        Self { open: OpenRequests::new(recipe.ask), recipe: recipe.ask.then(|| recipe.clone()) }
    }

    /// Takes a `control_request`.
    pub(super) fn receive(&mut self, line: &str, transcript: &mut Transcript) {
        let envelope: Envelope = json::object(line).unwrap_or_default();
        let (Some(recipe), Some(id)) = (&self.recipe, envelope.request_id.short()) else { return };
        let request = envelope.request.or_default();
        if !request.subtype.is("can_use_tool") {
            let error = json!({"subtype": "error", "request_id": id, "error": "not supported"});
            return send(&error, transcript);
        }
        let tool = request.tool_name.short().unwrap_or_default();
        let asked = match tool.as_str() {
            QUESTION_TOOL => questions(request.input.or_default().questions),
            _ => vec![(permission(&tool, request.input, recipe), None)],
        };
        if !self.open.has_room_for(asked.len()) {
            transcript.refused(Some(tool));
            return respond(&id, denial(Some("Nobody can answer this request now.")), transcript);
        }
        for (request, question) in asked {
            self.open.add(request, Return { request_id: id.clone(), question }, transcript);
        }
    }

    /// Takes a `control_cancel_request`.
    pub(super) fn withdraw(&mut self, line: &str, transcript: &mut Transcript) {
        let id = json::object::<Envelope>(line).and_then(|it| it.request_id.short());
        self.open.withdraw(|open| Some(&open.request_id) == id.as_ref(), transcript);
    }

    pub(super) fn answer(&mut self, key: u32, response: &Response, transcript: &mut Transcript) {
        let Some(Return { request_id, question }) = self.open.answer(key, response, transcript)
        else {
            return;
        };
        let decision = match (question, response) {
            (Some((field, questions)), _) => {
                let others = self.open.returns().filter(|it| it.request_id == request_id);
                let others = others.filter_map(|it| Some(&mut it.question.as_mut()?.0));
                let answer = response.as_tool_result().into();
                let Some(answers) = field.fill(answer, others) else { return };
                let input = json!({"questions": questions, "answers": answers});
                json!({"behavior": "allow", "updatedInput": input})
            }
            // With no `updatedPermissions`, Claude Code remembers nothing of it.
            (None, Response::Allow) => json!({"behavior": "allow"}),
            (None, Response::Deny(reason)) => denial(reason.as_deref()),
            (None, Response::Text(_)) => denial(None),
        };
        respond(&request_id, decision, transcript);
    }

    pub(super) fn follow(&mut self, input: &driver::Input<'_, str>, transcript: &mut Transcript) {
        self.open.follow(input, transcript);
    }
}

fn permission(tool: &str, input: Field<Input>, recipe: &Recipe) -> AgentRequest {
    // What is asked although the agent has `coding` is beyond that level.
    let least = if recipe.access >= Some(Access::Coding) { Access::Full } else { Access::Coding };
    if EDIT_TOOLS.contains(&tool) {
        let Input { file_path, notebook_path, .. } = input.or_default();
        let path = requests::whole(if tool == "NotebookEdit" { notebook_path } else { file_path });
        let access = requests::access_to_edit(&recipe.cwd, path.as_deref().unwrap_or("/"));
        return requests::permission(tool, path.as_deref(), access.max(least));
    }
    let input = requests::whole_input(input.cast::<Any>());
    match input.as_ref().and_then(ShellCall::of) {
        Some(call) if tool == "Bash" => {
            let leaves_sandbox = call.settings.contains_key("dangerouslyDisableSandbox");
            call.request(tool, if leaves_sandbox { Access::Full } else { least })
        }
        _ => requests::permission(tool, input.map(|it| it.to_string()).as_deref(), Access::Full),
    }
}

type Asked = (AgentRequest, Option<(FormField, Value)>);

fn questions<'a>(list: Field<'a, List<Question<'a>>>) -> Vec<Asked> {
    let Some(as_asked) = requests::whole_input(list.cast()) else { return Vec::new() };
    let mut asked = Vec::new();
    list.for_each(|question| {
        let text = requests::whole(question.question).unwrap_or_default();
        let mut options = Vec::new();
        question.options.for_each(|choice| options.extend(choice.label.short()));
        let request = requests::question(&text, &options);
        asked.push((request, Some((FormField::named(text), as_asked.clone()))));
    });
    asked
}

fn denial(reason: Option<&str>) -> Value {
    json!({"behavior": "deny", "message": reason.unwrap_or("The user denied this request.")})
}

fn respond(request_id: &str, decision: Value, transcript: &mut Transcript) {
    send(
        &json!({"subtype": "success", "request_id": request_id, "response": decision}),
        transcript,
    );
}

fn send(response: &Value, transcript: &mut Transcript) {
    let message = json!({"type": "control_response", "response": response});
    transcript.emit(Effect::Send(format!("{message}\n").into()));
}
