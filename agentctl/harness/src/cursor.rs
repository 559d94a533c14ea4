//! Cursor's agent.

use agentctl_journal::internal::{Access, Failure};

use crate::activity::{self, ToolInput};
use crate::adapter::{Harness, ResumePolicy};
use crate::args::{CommandLine, Reserved};
use crate::driver::{Driver, Input};
use crate::json::{Any, Block, Field, List, Map, Text, shapes};
use crate::line_driver::LineDriver;
use crate::native_work::NativeWork;
use crate::outage::ModelError;
use crate::protocol::{PreparedTurn, Probe, TurnRequest};
use crate::transcript::Transcript;
use crate::usage::Tokens;

pub const HARNESS: Harness = Harness {
    programs: &["cursor-agent"],
    reserved: Reserved {
        protocol: "--output-format --stream-partial-output --cloud",
        session: "--resume --continue --workspace -w --worktree",
        model: "--model",
        access: "--mode --plan -f --force --yolo --sandbox --approve-mcps",
    },
    resumes: |_| Ok(ResumePolicy::OnlyCompleted),
    opens: Some(|line| line.model("--model").session("--resume")),
    recognises: |args| args.sets(&["--output-format"], "stream-json"),
    driver: Some(driver),
    reports_tool_calls: true,
    ..Harness::new("cursor", start)
};

fn start(turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
    let invocation = CommandLine::new(turn)
        .args(&["--print", "--output-format", "stream-json"])
        .model("--model")
        .session("--resume")
        .access(|access| match access {
            Access::ReadOnly => &["--mode", "ask", "--trust"],
            Access::Coding | Access::Full => &["--trust", "--force"],
        })
        .extras()
        .prompt_on_stdin();
    Ok(PreparedTurn { invocation, driver: driver(Transcript::of(turn)) })
}

shapes! {
    struct Event<'a> {
        r#type: &'a str,
        subtype: &'a str,
        session_id: Text,
        call_id: Text,
        /// Has one member, which is named after the tool.
        tool_call: Map<ToolCall<'a>>,
        message: Message<'a>,
        timestamp_ms: Any,
        model_call_id: Any,
        result: Text,
        is_error: bool,
        usage: Usage<'a>,
    }

    struct ToolCall<'a> {
        args: ToolInput<'a>,
        result: ToolResult<'a>,
    }

    #[serde(rename_all = "camelCase")]
    struct ToolResult<'a> {
        rejected: Any,
        permission_denied: Any,
    }

    struct Message<'a> {
        content: List<Block<'a>>,
    }

    #[serde(rename_all = "camelCase")]
    struct Usage<'a> {
        input_tokens: u64,
        cache_read_tokens: u64,
        cache_write_tokens: u64,
        output_tokens: u64,
    }
}

#[derive(Debug, Default)]
struct Events {
    calls: NativeWork,
    /// Whether any event has carried the agent's words.
    has_spoken: bool,
    /// Whether they come in pieces, as with `--stream-partial-output`. Cursor then repeats them in
    /// further events.
    speaks_in_pieces: bool,
}

fn driver(transcript: Transcript) -> Box<dyn Driver> {
    LineDriver::new(Events::default(), Events::on, transcript).with_stderr()
}

impl Events {
    fn on(&mut self, input: Input<'_, str>, transcript: &mut Transcript) {
        match input {
            Input::Stdout(line) => self.on_line(line, transcript),
            Input::Stderr(line) if line.contains("Workspace Trust Required") => {
                transcript.untrusted_folder("--trust");
            }
            _ => {}
        }
    }

    fn on_line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(event) = transcript.event::<Event>(line) else { return };
        match event.r#type.or_default() {
            "system" => transcript.session(event.session_id),
            "assistant" => self.speak(&event, transcript),
            "tool_call" if event.subtype.is("started") => event.tool_call.for_each(|name, call| {
                let call = activity::tool_call(name, call.args);
                self.calls.begin(event.call_id, call.clone());
                transcript.end_message();
                transcript.tool(call);
            }),
            "tool_call" if event.subtype.is("completed") => {
                self.calls.end(event.call_id);
                event.tool_call.for_each(|name, call| {
                    let result = call.result.or_default();
                    if result.rejected.is_present() || result.permission_denied.is_present() {
                        transcript.refused(name.short());
                    }
                });
            }
            "result" => {
                transcript.abandoned(self.calls.names());
                self.finish(&event, transcript);
            }
            _ => {}
        }
    }

    fn speak(&mut self, event: &Event, transcript: &mut Transcript) {
        transcript.session(event.session_id);
        self.has_spoken = true;
        let blocks: Field<List<Block>> = event.message.or_default().content;
        if event.timestamp_ms.is_present() && !event.model_call_id.is_present() {
            self.speaks_in_pieces = true;
            blocks.for_each(|block| transcript.append(block.text));
        } else if !self.speaks_in_pieces {
            transcript.set_message_blocks(blocks);
        }
    }

    fn finish(&self, event: &Event, transcript: &mut Transcript) {
        transcript.session(event.session_id);
        let usage = event.usage.or_default();
        let tokens = Tokens {
            uncached_input: usage.input_tokens.get(),
            cache_read: usage.cache_read_tokens.get(),
            cache_write: usage.cache_write_tokens.get(),
            output: usage.output_tokens.get(),
        };
        transcript.meter.add(tokens, None);
        if event.is_error.is_set() && self.has_spoken {
            // The result may then hold the agent's own words.
            transcript.fail(event.result.short());
        } else if event.is_error.is_set() {
            transcript.fail_request(ModelError::worded(event.result.short()));
        } else {
            // `result` joins all that the agent said, including its remarks before tool calls.
            if !self.has_spoken {
                transcript.set_message(event.result);
            }
            transcript.complete();
        }
        // Cursor may keep running after its result, so the turn ends here.
        transcript.close();
    }
}
