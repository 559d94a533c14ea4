//! An item of the app server: one thing that a thread has said or done.

use crate::activity;
use crate::args::MAX_ARGUMENT_BYTES;
use crate::json::{Field, List, Text, shapes};
use crate::mentions::without_prompt;

shapes! {
    #[serde(rename_all = "camelCase")]
    pub struct Item<'a> {
        pub id: Text,
        pub r#type: &'a str,
        pub status: &'a str,
        pub text: Text,
        pub client_id: &'a str,
        command: Text,
        pub process_id: Text,
        pub exit_code: i32,
        pub aggregated_output: Text,
        changes: List<Change<'a>>,
        query: Text,
        pub tool: &'a str,
        pub receiver_thread_ids: List<String>,
        pub kind: &'a str,
        pub agent_thread_id: Text,
    }

    struct Change<'a> {
        path: Text,
    }
}

impl Item<'_> {
    pub fn is_command(&self) -> bool {
        self.r#type.is("commandExecution")
    }

    /// The tool that the item calls, if any, and what that acts on. The names are those that
    /// `exec` gives, so that a log reads the same on both routes.
    pub fn tool_and_subject(&self) -> Option<(String, Option<String>)> {
        let tool = self.tool.cast::<Text>();
        Some(match self.r#type.get()? {
            "commandExecution" => ("shell".into(), self.command.short().map(without_prompt)),
            "fileChange" => ("edit".into(), self.changes.find_map(|change| change.path.short())),
            "webSearch" => ("web_search".into(), self.query.short()),
            "collabAgentToolCall" => (snake_case(&tool.short()?), None),
            "subAgentActivity" if self.kind.is("started") => ("spawn_agent".into(), None),
            _ => (tool.short()?, None),
        })
    }

    /// The item in a line, if it is a call of a tool.
    pub fn call(&self) -> Option<String> {
        let (tool, subject) = self.tool_and_subject()?;
        Some(activity::labelled(tool, subject))
    }

    pub fn shell_line(&self) -> String {
        shell_line(self.command)
    }
}

/// A command as the model wrote it. Codex reports it inside a call such as `bash -lc '…'`.
pub fn shell_line(reported: Field<Text>) -> String {
    let mut command = String::new();
    reported.pieces(|piece| command.push_str(piece));
    let words = shlex::split(&command).unwrap_or_default();
    let line = match &words[..] {
        [_shell, flag, line] if flag == "-lc" || flag == "-c" => line,
        _ => &command,
    };
    line[..line.floor_char_boundary(MAX_ARGUMENT_BYTES)].into()
}

fn snake_case(camel_case: &str) -> String {
    let mut name = String::new();
    for character in camel_case.chars() {
        if character.is_ascii_uppercase() {
            name.push('_');
        }
        name.push(character.to_ascii_lowercase());
    }
    name
}
