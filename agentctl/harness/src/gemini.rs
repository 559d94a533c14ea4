//! Gemini CLI.

use agentctl_journal::internal::{Access, Failure, FailureCause};

use crate::activity::{self, ToolInput};
use crate::adapter::{Harness, ResumePolicy, refuse};
use crate::args::{CommandLine, Reserved};
use crate::driver::{Driver, Input, ProcessExit, RunningCommand};
use crate::json::{Text, shapes};
use crate::line_driver::LineDriver;
use crate::native_work::NativeWork;
use crate::outage::ModelError;
use crate::protocol::{PreparedTurn, Probe, TurnRequest};
use crate::transcript::Transcript;

/// Gemini's exit status if it has no key or sign-in.
const AUTHENTICATION_ERROR: i32 = 41;
/// Its exit status for bad input, which includes a session that it cannot find.
const INPUT_ERROR: i32 = 42;
/// Its exit status in a folder that nobody has told it to trust.
const UNTRUSTED_FOLDER: i32 = 55;
/// How the warnings begin after which Gemini may end the turn.
const HALTING_WARNINGS: [&str; 2] = ["Loop detected", "Agent execution blocked"];
/// Run headless, Gemini does not offer a tool for which it would have to ask.
const TOOLS_THAT_ASK: [&str; 4] = ["run_shell_command", "write_file", "replace", "web_fetch"];
const MOVED_TO_BACKGROUND: &str = "Command moved to background";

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
    drops_unsent_output: true,
    opens: Some(|line| line.model("-m").session("--resume")),
    recognises: |args| args.sets(&["-o", "--output-format"], "stream-json"),
    driver: Some(driver),
    grant: crate::grant::gemini,
    reports_tool_calls: true,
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
    Ok(PreparedTurn { invocation, driver: driver(Transcript::of(turn)) })
}

shapes! {
    struct Event<'a> {
        r#type: &'a str,
        session_id: Text,
        role: &'a str,
        content: Text,
        tool_name: Text,
        parameters: ToolInput<'a>,
        status: &'a str,
        error: Error<'a>,
        stats: Stats<'a>,
        tool_id: Text,
        output: Text,
        severity: &'a str,
        message: Text,
    }

    struct Error<'a> {
        r#type: &'a str,
        message: Text,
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
    /// Why a safeguard has stopped the model, unless it has spoken since. The result will still
    /// say `success`.
    halt: Option<String>,
    calls: NativeWork<ToolCall>,
    /// Commands that were moved to the background. No event says that one has ended.
    background: NativeWork,
}

#[derive(Debug, Default)]
struct ToolCall {
    /// The event with the call's result does not name the tool again.
    tool: Option<String>,
    summary: String,
}

fn driver(transcript: Transcript) -> Box<dyn Driver> {
    LineDriver::new(Events::default(), Events::on, transcript).with_stderr()
}

impl Events {
    fn on(&mut self, input: Input<'_, str>, transcript: &mut Transcript) {
        match input {
            Input::Stdout(line) => self.on_line(line, transcript),
            Input::Stderr(line) => note_retry(line, transcript),
            Input::Commands(running) => self.on_commands(running, transcript),
            Input::Exit(exit) => self.on_exit(exit, transcript),
            _ => {}
        }
        transcript.needs_commands = !self.background.is_empty();
    }

    fn on_line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(event) = transcript.event::<Event>(line) else { return };
        match event.r#type.or_default() {
            "init" => transcript.session(event.session_id),
            "message" if event.role.is("assistant") => {
                if std::mem::take(&mut self.warned) {
                    transcript.end_message();
                }
                self.model_replied = true;
                self.halt = None;
                transcript.append(event.content);
            }
            "tool_use" => {
                self.model_replied = true;
                transcript.end_message();
                let summary = activity::tool_call(event.tool_name, event.parameters);
                transcript.tool(summary.clone());
                self.calls
                    .begin(event.tool_id, ToolCall { tool: event.tool_name.short(), summary });
            }
            "tool_result" => self.tool_result(&event, transcript),
            "error" => {
                let message = event.message.short().unwrap_or_default();
                let halts = HALTING_WARNINGS.iter().any(|it| message.starts_with(it));
                if halts || event.severity.is("error") {
                    self.halt = Some(message);
                }
                self.warned = true;
            }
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

    fn on_commands(&mut self, running: &[RunningCommand], transcript: &mut Transcript) {
        // Once the model is answering, it is too late for it to learn how a command ended.
        if running.is_empty() && !transcript.is_speaking() {
            self.background.clear();
        }
    }

    fn on_exit(&mut self, exit: ProcessExit, transcript: &mut Transcript) {
        transcript.abandoned(self.background.names());
        if let Some(cause) = self.failure.take() {
            fail(cause.or(self.halt.take()), exit, transcript);
        } else if let Some(reason) = self.halt.take() {
            transcript.fail(Some(format!("gemini halted the turn: {reason}")));
        } else if exit == ProcessExit::Code(INPUT_ERROR) && transcript.awaits_session() {
            transcript.session_not_found();
        } else if exit == ProcessExit::Code(AUTHENTICATION_ERROR) {
            transcript.blame_exit_on(ModelError {
                cause: Some(FailureCause::Authentication),
                ..ModelError::worded(Some("it could not sign in".into()))
            });
        } else if exit == ProcessExit::Code(UNTRUSTED_FOLDER) {
            transcript.untrusted_folder("--skip-trust");
        }
        if !self.model_replied && !transcript.is_resumed() {
            transcript.unresumable("gemini keeps no session until its model has replied once");
        }
    }

    fn tool_result(&mut self, event: &Event, transcript: &mut Transcript) {
        transcript.end_message();
        let ToolCall { tool, summary } = self.calls.end(event.tool_id).unwrap_or_default();
        let error = event.error.or_default();
        match error.r#type.or_default() {
            "policy_violation" | "path_not_in_workspace" | "sandbox_expansion_required" => {
                transcript.refused(tool);
            }
            "tool_not_registered"
                if tool.as_deref().is_some_and(|it| TOOLS_THAT_ASK.contains(&it)) =>
            {
                transcript.refused(tool);
            }
            "stop_execution" => self.halt = Some(error.message.short().unwrap_or_default()),
            _ if event.output.short().is_some_and(|it| it.starts_with(MOVED_TO_BACKGROUND)) => {
                self.background.begin(event.tool_id, summary);
            }
            _ => {}
        }
    }
}

/// Gemini tells of its own retries only on stderr, as in `Attempt 2 failed with status 500.`
fn note_retry(line: &str, transcript: &mut Transcript) {
    let numbered = line.strip_prefix("Attempt ").and_then(|rest| rest.split_once(" failed"));
    let Some((attempt, why)) = numbered else { return };
    if let Ok(attempt) = attempt.parse()
        && !why.contains("Max attempts reached")
    {
        // After these words comes a dump of the error.
        let why =
            why.split(". Retrying ").next().unwrap_or(why).trim_start_matches([':', '.', ' ']);
        let why = why.trim_start_matches("with ");
        transcript.retrying(activity::retry(Some(attempt), None, Some(why.into())), None);
    }
}

/// Only an error of the API's is interpreted, because the others may quote a tool or a hook.
fn fail(message: Option<String>, exit: ProcessExit, transcript: &mut Transcript) {
    let status = http_status(exit);
    let wrapped = message.as_deref().and_then(|message| message.strip_prefix("[API Error: "));
    if wrapped.is_none() && status.is_none() {
        return transcript.fail(message);
    }
    // What follows the bracket is the same advice for every limit.
    let inner = wrapped.and_then(|text| text.rsplit_once(']')).map(|(inner, _)| inner.to_owned());
    transcript.fail_request(ModelError { status, ..ModelError::worded(inner.or(message)) });
}

/// Gemini exits with the HTTP status, which the system truncates to its low byte.
fn http_status(exit: ProcessExit) -> Option<u16> {
    let ProcessExit::Code(low_byte @ 144..=255) = exit else { return None };
    u16::try_from(low_byte + 256).ok()
}
