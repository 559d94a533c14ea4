//! The exit statuses of the commands that Claude Code runs in the foreground.
//!
//! It has no member for them. A failure's text begins with the status, and a result that is no
//! error means 0 unless Claude Code says that it has interpreted another status.

use super::{Block, Event};
use crate::json::{Any, Field, Text, shapes};
use crate::native_work::NativeWork;
use crate::transcript::Transcript;

/// Each result comes in an event of its own. It may be large, and as an array of one it is scanned
/// once, where a `List` would be scanned three times.
#[derive(serde::Deserialize)]
struct ResultMessage<'a> {
    #[serde(borrow)]
    content: [ToolResult<'a>; 1],
}

shapes! {
    struct ToolResult<'a> {
        tool_use_id: Text,
        content: Text,
        is_error: bool,
    }

    #[serde(rename_all = "camelCase")]
    pub struct ShellResult<'a> {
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
    pub fn note_call(&mut self, block: &Block, call: &str) {
        if block.name.short().as_deref() == Some("Bash") {
            self.0.begin(block.id, call.into());
        }
    }

    /// Takes an event of the type `user`.
    pub fn note_results(&mut self, event: &Event, transcript: &mut Transcript) {
        if !self.0.is_empty()
            && let Some(ResultMessage { content: [block] }) = event.message.cast().get()
            && let Some(call) = self.0.end(block.tool_use_id)
            && let Some(status) = status_of(&block, event.tool_use_result)
        {
            transcript.exited(status, call);
        }
    }
}

fn status_of(block: &ToolResult, result: Field<ShellResult>) -> Option<i64> {
    if block.is_error.is_set() {
        let text = block.content.short()?;
        return text.lines().next()?.strip_prefix("Exit code ")?.parse().ok();
    }
    let result = result.or_default();
    let has_ended_with_zero = result.interrupted.get() == Some(false)
        && !result.background_task_id.is_present()
        && !result.return_code_interpretation.is_present();
    has_ended_with_zero.then_some(0)
}
