//! The exit statuses of the commands that Claude Code runs in the foreground.
//!
//! It has no member for them. A failure's text begins with the status, and a result that is no
//! error means 0 unless Claude Code says that it has interpreted another status.

use crate::activity::{self, ToolInput};
use crate::json::{self, Any, List, Text, shapes};
use crate::native_work::NativeWork;
use crate::transcript::Transcript;

shapes! {
    struct Event<'a> {
        message: Message<'a>,
        @tool_use_result: ShellResult<'a>,
    }

    struct Message<'a> {
        content: List<Block<'a>>,
    }

    struct Block<'a> {
        r#type: &'a str,
        id: Text,
        name: Text,
        input: ToolInput<'a>,
        tool_use_id: Text,
        content: Text,
        is_error: bool,
    }

    #[serde(rename_all = "camelCase")]
    struct ShellResult<'a> {
        interrupted: bool,
        background_task_id: Any,
        /// Such as "No matches found", when `grep` has exited with 1.
        return_code_interpretation: Any,
    }
}

/// The commands whose results have yet to come.
#[derive(Debug, Default)]
pub struct Exits(NativeWork);

impl Exits {
    /// Takes an event of the type `assistant`.
    pub fn note_calls(&mut self, line: &str) {
        let Some(event) = json::object::<Event>(line) else { return };
        event.message.or_default().content.for_each(|block| {
            if block.r#type.is("tool_use") && block.name.short().as_deref() == Some("Bash") {
                self.0.begin(block.id, activity::tool_call(block.name, block.input));
            }
        });
    }

    /// Takes an event of the type `user`.
    pub fn note_results(&mut self, line: &str, transcript: &mut Transcript) {
        if self.0.is_empty() {
            return;
        }
        let Some(event) = json::object::<Event>(line) else { return };
        event.message.or_default().content.for_each(|block| {
            if let Some(call) = self.0.end(block.tool_use_id)
                && let Some(status) = status_of(&block, &event.tool_use_result)
            {
                transcript.exited(status, call);
            }
        });
    }
}

fn status_of(block: &Block, result: &ShellResult) -> Option<i64> {
    if block.is_error.is_set() {
        let text = block.content.short()?;
        return text.lines().next()?.strip_prefix("Exit code ")?.parse().ok();
    }
    let has_ended_with_zero = result.interrupted.get() == Some(false)
        && !result.background_task_id.is_present()
        && !result.return_code_interpretation.is_present();
    has_ended_with_zero.then_some(0)
}
