//! What a tool call acts on, as far as its agent has said.

use agentctl_journal::internal::{Access, AgentRequest};
use serde_json::Value;

use crate::json::{Any, Field, List, Text, shapes};
use crate::requests::{self, ShellCall};

shapes! {
    #[serde(rename_all = "camelCase")]
    pub struct Call<'a> {
        title: Text,
        raw_input: Any,
        locations: List<Place<'a>>,
        content: List<Place<'a>>,
    }

    struct Place<'a> {
        path: Text,
        file_path: Text,
        #[serde(rename = "filePath")]
        file_path_in_camel_case: Text,
    }
}

/// Each message about a call need give only what is new. In each member, `None` inside stands for
/// something that was too long to keep.
#[derive(Debug, Default, Clone)]
pub struct Subject {
    title: Option<String>,
    input: Option<Option<Value>>,
    paths: Vec<Option<String>>,
}

impl Subject {
    pub fn updated(mut self, news: Field<Call>) -> Self {
        let news = news.or_default();
        if news.title.is_present() {
            self.title = requests::whole(news.title);
        }
        // OpenCode sends an empty input while the model is still writing it, and with a request.
        if news.raw_input.json().is_some_and(|json| json != "{}") {
            self.input = Some(requests::whole_input(news.raw_input));
        }
        let mut note = |Place { path, file_path, file_path_in_camel_case }| {
            let named = [path, file_path, file_path_in_camel_case].into_iter();
            for path in named.filter(|it| it.is_present()).map(requests::whole) {
                if !self.paths.contains(&path) {
                    self.paths.push(path);
                }
            }
        };
        news.locations.for_each(&mut note);
        news.content.for_each(&mut note);
        note(news.raw_input.cast().or_default());
        self
    }

    /// The input counts before the title, which an agent may cut, or leave to its model.
    pub fn request(&self, kind: &str, access: Access) -> AgentRequest {
        let acts_on_files = matches!(kind, "read" | "edit" | "delete");
        if acts_on_files && !self.paths.is_empty() {
            let paths: Option<Vec<_>> = self.paths.iter().cloned().collect();
            let paths = paths.map(|paths| Value::from(paths).to_string());
            return requests::permission(kind, paths.as_deref(), access);
        }
        let Some(input) = &self.input else {
            let tool = format!("{kind}, as the agent names it");
            return requests::permission(&tool, self.title.as_deref(), access);
        };
        match input.as_ref().and_then(ShellCall::of) {
            Some(call) if kind == "execute" => call.request(kind, access),
            // Only the title says which tool this is.
            _ => {
                let tool = format!("{kind} {}", Value::from(self.title.clone()));
                requests::permission(&tool, input.as_ref().map(Value::to_string).as_deref(), access)
            }
        }
    }
}
