//! Claude Code.

use agentctl_journal::internal::{Access, Failure};

use crate::adapter::{Harness, ResumePolicy};
use crate::args::{CommandLine, Reserved};
use crate::json::{self, Any, Block, List, Map, Text, shapes};
use crate::protocol::{PreparedTurn, Probe, TurnRequest};
use crate::stream::{self, LineParser};
use crate::transcript::Transcript;
use crate::usage::Tokens;

pub const HARNESS: Harness = Harness {
    programs: &["claude"],
    reserved: Reserved {
        protocol: "--output-format --input-format --bg --background --cloud --desktop",
        session: "-r --resume -c --continue --session-id --fork-session --from-pr --teleport \
                      --no-session-persistence -w --worktree",
        model: "--model",
        access: "--permission-mode --permission-prompt-tool --dangerously-skip-permissions \
                     --allowedTools --allowed-tools --tools --mcp-config",
    },
    resumes: |_| Ok(ResumePolicy::AfterReportedFailure),
    recognises: |args| args.sets(&["--output-format"], "stream-json"),
    reader: |transcript| Some(stream::read(Events::default(), transcript)),
    ..Harness::new("claude", start)
};

fn start(turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
    let invocation = CommandLine::new(turn)
        .args(&["-p", "--output-format", "stream-json", "--verbose"])
        .model("--model")
        .session("--resume")
        .access(|access| match access {
            // The tools are limited too, because the mode still honours allow rules in the
            // settings.
            Access::ReadOnly => &[
                "--permission-mode",
                "dontAsk",
                "--tools",
                "Read,Grep,Glob",
                "--strict-mcp-config",
            ],
            Access::Coding => &["--permission-mode", "acceptEdits", "--allowedTools", "Bash"],
            Access::Full => &["--permission-mode", "bypassPermissions"],
        })
        .extras()
        .prompt_on_stdin();
    Ok(PreparedTurn { invocation, reader: stream::read(Events::default(), Transcript::of(turn)) })
}

shapes! {
    struct Event<'a> {
        r#type: &'a str,
        subtype: &'a str,
        session_id: Text,
        message: Message<'a>,
        /// Present on a subagent's messages.
        parent_tool_use_id: Any,
        result: Text,
        is_error: bool,
        num_turns: u64,
        errors: List<json::Field<'a, Text>>,
        api_error_status: u16,
        startup_failure_reason: &'a str,
        usage: Usage<'a>,
        total_cost_usd: f64,
        #[serde(rename = "modelUsage")]
        model_usage: Map<ModelUsage<'a>>,
    }

    struct Message<'a> {
        model: Text,
        content: List<Block<'a>>,
        usage: Usage<'a>,
    }

    struct Usage<'a> {
        input_tokens: u64,
        cache_read_input_tokens: u64,
        cache_creation_input_tokens: u64,
        output_tokens: u64,
    }

    #[serde(rename_all = "camelCase")]
    struct ModelUsage<'a> {
        canonical_model: Text,
        context_window: u64,
    }
}

impl Event<'_> {
    /// Why a hook refused the prompt. Claude Code reports that as a success in which no model was
    /// called, and appends the prompt, which must not be stored.
    fn veto(&self) -> Option<String> {
        let text = self.result.short().filter(|_| self.num_turns.get() == Some(0))?;
        let reason = text.split("Original prompt:").next()?.trim_end();
        reason.starts_with("UserPromptSubmit operation blocked by hook").then(|| reason.into())
    }
}

impl Usage<'_> {
    fn tokens(&self) -> Tokens {
        Tokens {
            uncached_input: self.input_tokens.get(),
            cache_read: self.cache_read_input_tokens.get(),
            cache_write: self.cache_creation_input_tokens.get(),
            output: self.output_tokens.get(),
        }
    }
}

#[derive(Debug, Default)]
struct Events {
    /// The model of the latest call. Its context window is the one that is reported.
    model: Option<String>,
}

impl LineParser for Events {
    fn line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(event) = json::object::<Event>(line) else { return };
        match event.r#type.or_default() {
            // When a background command ends, the same process starts another round.
            "system" if event.subtype.is("init") => {
                transcript.reopen();
                transcript.session(event.session_id);
            }
            "assistant" if !event.parent_tool_use_id.is_present() => {
                if let Some(message) = event.message.get() {
                    self.assistant(&message, transcript);
                }
            }
            // This event carries the missing session's id, which must not count as confirming it.
            "result" if event.startup_failure_reason.is("resume_target_not_found") => {
                transcript.session_not_found();
            }
            "result" => self.result(&event, transcript),
            _ => {}
        }
    }
}

impl Events {
    fn assistant(&mut self, message: &Message, transcript: &mut Transcript) {
        let model = message.model.short();
        // Claude Code prints its own errors as messages from this model.
        if model.as_deref() == Some("<synthetic>") {
            return;
        }
        transcript.set_message_blocks(message.content);
        if let Some(total) = message.usage.or_default().tokens().total() {
            transcript.meter.turn.context_tokens = Some(total);
            self.model = model;
        }
    }

    fn result(&self, event: &Event, transcript: &mut Transcript) {
        transcript.session(event.session_id);
        let meter = &mut transcript.meter;
        meter.add(event.usage.or_default().tokens(), None);
        meter.totals.cost_usd = event.total_cost_usd.get().or(meter.totals.cost_usd);
        event.model_usage.for_each(|name, model| {
            let names = [name.short(), model.canonical_model.short()];
            if self.model.is_some() && names.contains(&self.model) {
                meter.turn.context_window = model.context_window.get();
            }
        });

        // Both members must be checked, because an API failure has the subtype `success`.
        let subtype = event.subtype.get().filter(|&subtype| subtype != "success");
        if event.is_error.is_set() || subtype.is_some() {
            let mut cause = event.result.short();
            event.errors.for_each(|error| cause = cause.take().or_else(|| error.short()));
            let cause =
                cause.or_else(|| event.subtype.cast().short().filter(|_| subtype.is_some()));
            transcript.fail(cause, event.api_error_status.get());
        } else if let Some(reason) = event.veto() {
            transcript.fail(Some(reason), None);
        } else {
            transcript.set_message(event.result);
            transcript.complete();
        }
    }
}
