//! Gemini CLI.

use agentctl_journal::internal::{Access, Failure};

use crate::adapter::{Harness, ResumePolicy, refuse};
use crate::args::{CommandLine, Reserved};
use crate::json::{self, ErrorObject, Text, shapes};
use crate::protocol::{PreparedTurn, Probe, ProcessExit, TurnRequest};
use crate::stream::{self, LineParser};
use crate::transcript::Transcript;

/// Gemini's exit status for bad input, which includes a session that it cannot find.
const INPUT_ERROR: i32 = 42;

pub const HARNESS: Harness = Harness {
    programs: &["gemini"],
    reserved: Reserved {
        protocol: "-o --output-format -i --prompt-interactive --acp --experimental-acp",
        session: "-r --resume --session-id --session-file --delete-session -w --worktree",
        model: "-m --model",
        access: "--approval-mode -y --yolo --allowed-tools --policy --admin-policy",
    },
    vet: |recipe| {
        refuse(recipe, &[Access::ReadOnly], "run headless, the model may leave plan mode unasked")
    },
    resumes: |_| Ok(ResumePolicy::AfterCompleted),
    recognises: |args| args.sets(&["-o", "--output-format"], "stream-json"),
    reader: |transcript| Some(stream::read(Events::default(), transcript)),
    ..Harness::new("gemini", start)
};

fn start(turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
    let invocation = CommandLine::new(turn)
        .args(&["-o", "stream-json"])
        .model("-m")
        .session("--resume")
        .access(|access| match access {
            Access::Full => &["--approval-mode", "yolo"],
            _ => &["--allowed-tools", "run_shell_command", "--approval-mode", "auto_edit"],
        })
        .extras()
        .prompt_on_stdin();
    Ok(PreparedTurn { invocation, reader: stream::read(Events::default(), Transcript::of(turn)) })
}

shapes! {
    struct Event<'a> {
        r#type: &'a str,
        session_id: Text,
        role: &'a str,
        content: Text,
        status: &'a str,
        error: ErrorObject<'a>,
        stats: Stats<'a>,
    }

    struct Stats<'a> {
        input_tokens: u64,
        cached: u64,
        output_tokens: u64,
    }
}

#[derive(Debug, Default)]
struct Events {
    model_replied: bool,
    /// Whether a warning came since the last text. When a hook blocks, that warning is the only
    /// boundary between two messages.
    warned: bool,
    /// The cause of a failed result. It is held until the exit status shows whether to retry.
    failure: Option<Option<String>>,
}

impl LineParser for Events {
    fn line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(event) = json::object::<Event>(line) else { return };
        match event.r#type.or_default() {
            "init" => transcript.session(event.session_id),
            "message" if event.role.is("assistant") => {
                if std::mem::take(&mut self.warned) {
                    transcript.end_message();
                }
                self.model_replied = true;
                transcript.append(event.content);
            }
            "tool_use" | "tool_result" => {
                self.model_replied = true;
                transcript.end_message();
            }
            "error" => self.warned = true,
            "result" => {
                let (stats, usage) = (event.stats.or_default(), &mut transcript.meter.turn);
                usage.input_tokens = stats.input_tokens.get();
                usage.cached_input_tokens = stats.cached.get();
                usage.output_tokens = stats.output_tokens.get();
                let failed = !event.status.is("success");
                self.failure = failed.then(|| event.error.or_default().message.short());
                transcript.complete();
            }
            _ => {}
        }
    }

    fn end(&mut self, exit: ProcessExit, transcript: &mut Transcript) {
        if let Some(cause) = self.failure.take() {
            transcript.fail(cause, http_status(exit));
        } else if exit == ProcessExit::Code(INPUT_ERROR) && transcript.awaits_session() {
            transcript.session_not_found();
        }
        if !self.model_replied && !transcript.is_resumed() {
            transcript.unresumable("gemini keeps no session until its model has replied once");
        }
    }
}

/// Gemini exits with the HTTP status, which the system truncates to its low byte.
fn http_status(exit: ProcessExit) -> Option<u16> {
    let ProcessExit::Code(low_byte @ 144..=255) = exit else { return None };
    u16::try_from(low_byte + 256).ok()
}
