//! Oh My Pi.

use agentctl_journal::internal::{Access, Failure};

use crate::activity::{self, ToolInput};
use crate::adapter::{Harness, ResumePolicy};
use crate::args::{CommandLine, Reserved};
use crate::driver::{Driver, Input};
use crate::json::{Block, List, Text, shapes};
use crate::line_driver::LineDriver;
use crate::literal::Attaches;
use crate::native_work::NativeWork;
use crate::outage::ModelError;
use crate::protocol::{PreparedTurn, Probe, TurnRequest};
use crate::transcript::Transcript;
use crate::usage::CallUsage;

pub const HARNESS: Harness = Harness {
    programs: &["omp"],
    reserved: Reserved {
        protocol: "--mode --export --alias",
        session: "-r --resume -c --continue --session --fork --no-session --from-claude \
                      --from-codex --cwd",
        model: "--model",
        access: "--tools --approval-mode --auto-approve --yolo --plan-yolo",
    },
    resumes: |_| Ok(ResumePolicy::AfterCompleted),
    attaches: Attaches::AtWordStart,
    opens: Some(|line| line.args(&["--allow-home"]).model("--model").session("--resume")),
    recognises: |args| args.sets(&["--mode"], "json"),
    driver: Some(driver),
    grant: crate::grant::omp,
    reports_tool_calls: true,
    ..Harness::new("omp", start)
};

fn start(turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
    let invocation = CommandLine::new(turn)
        // Without `--allow-home`, OMP leaves the home directory for a temporary one.
        .args(&["-p", "--mode", "json", "--allow-home"])
        .model("--model")
        .session("--resume")
        .access(|access| match access {
            Access::ReadOnly => &["--tools", "read,grep,glob", "--approval-mode", "always-ask"],
            Access::Coding => &[],
            Access::Full => &["--approval-mode", "yolo"],
        })
        .extras()
        .prompt_on_stdin();
    Ok(PreparedTurn { invocation, driver: driver(Transcript::of(turn)) })
}

shapes! {
    #[serde(rename_all = "camelCase")]
    struct Event<'a> {
        r#type: &'a str,
        id: Text,
        tool_name: Text,
        args: ToolInput<'a>,
        attempt: u64,
        max_attempts: u64,
        #[serde(rename = "delayMs")]
        delay_ms: f64,
        error_message: Text,
        tool_call_id: Text,
        is_error: bool,
        is_terminal: bool,
        @message: Message<'a>,
        @result: ToolResult<'a>,
    }

    struct ToolResult<'a> {
        content: List<Block<'a>>,
        details: Details<'a>,
    }

    #[serde(rename_all = "camelCase")]
    struct Details<'a> {
        /// Absent if it is 0.
        exit_code: i64,
        /// Present for a command that has run to its end.
        wall_time_ms: f64,
        r#async: Job<'a>,
        jobs: List<Job<'a>>,
    }

    #[serde(rename_all = "camelCase")]
    struct Job<'a> {
        job_id: Text,
        state: &'a str,
    }

    #[serde(rename_all = "camelCase")]
    struct Message<'a> {
        role: &'a str,
        content: List<Block<'a>>,
        usage: CallUsage<'a>,
        stop_reason: &'a str,
        error_message: Text,
        error_status: u16,
        custom_type: &'a str,
        details: Details<'a>,
    }
}

#[derive(Debug, Default)]
struct Events {
    calls: NativeWork,
    /// Run headless, OMP exits without waiting for these.
    jobs: NativeWork,
}

fn driver(transcript: Transcript) -> Box<dyn Driver> {
    LineDriver::new(Events::default(), Events::on, transcript)
}

impl Events {
    fn on(&mut self, input: Input<'_, str>, transcript: &mut Transcript) {
        match input {
            Input::Stdout(line) => self.on_line(line, transcript),
            Input::Exit(_) => transcript.abandoned(self.jobs.names()),
            _ => {}
        }
    }

    fn on_line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(event) = transcript.event::<Event>(line) else { return };
        match event.r#type.or_default() {
            "session" => transcript.session(event.id),
            "message_end" => match &event.message {
                message if message.custom_type.is("async-result") => {
                    message.details.or_default().jobs.for_each(|job| _ = self.jobs.end(job.job_id));
                    transcript.end_round();
                }
                message => end_message(message, transcript),
            },
            "tool_execution_start" => {
                let call = activity::tool_call(event.tool_name, event.args);
                self.calls.begin(event.tool_call_id, call.clone());
                transcript.end_message();
                transcript.tool(call);
            }
            "tool_execution_end" => self.end_call(&event, transcript),
            // Nothing is pending, so the agent has collected or stopped every job by other means.
            "agent_end" if event.is_terminal.get() == Some(true) => self.jobs.clear(),
            "message_update" => transcript.model_replied(),
            "auto_retry_start" => {
                let (attempt, limit) = (event.attempt.get(), event.max_attempts.get());
                let retry = activity::retry(attempt, limit, event.error_message.short());
                transcript.retrying(retry, event.delay_ms.get());
            }
            _ => {}
        }
    }

    fn end_call(&mut self, event: &Event, transcript: &mut Transcript) {
        let (call, result) = (self.calls.end(event.tool_call_id), &event.result);
        let details = result.details.or_default();
        let has_succeeded = details.wall_time_ms.get().is_some() && !event.is_error.is_set();
        if event.tool_name.short().as_deref() == Some("bash")
            && let Some(status) = details.exit_code.get().or(has_succeeded.then_some(0))
        {
            transcript.exited(status, call.clone().unwrap_or_else(|| "bash".into()));
        }
        let job = details.r#async.or_default();
        if job.state.is("running") {
            self.jobs.begin(job.job_id, call.unwrap_or_else(|| "a job".into()));
        }
        if event.is_error.is_set() {
            let tool = event.tool_name.short().unwrap_or_default();
            if result.content.any(|it| it.text.short().is_some_and(|text| refuses(&tool, &text))) {
                transcript.refused(Some(tool));
            }
        }
    }
}

/// OMP gives a refusal no type of its own, but its wording is fixed.
fn refuses(tool: &str, error: &str) -> bool {
    let about_tool = error.strip_prefix(&format!("Tool \"{tool}\" "));
    about_tool.is_some_and(|it| it.starts_with("requires approval") || it.starts_with("is blocked"))
        || error.starts_with(&format!("Tool {tool} not found"))
}

/// The last assistant message decides the turn, because `agent_end` does not show a failure.
fn end_message(message: &Message, transcript: &mut Transcript) {
    if !message.role.is("assistant") {
        return;
    }
    let usage = message.usage.or_default();
    transcript.meter.add_call(usage.tokens(), usage.cost_usd());
    transcript.set_message_blocks(message.content);
    match message.stop_reason.or_default() {
        "stop" => transcript.complete(),
        "error" => transcript.fail_request(ModelError {
            status: message.error_status.get(),
            ..ModelError::worded(message.error_message.short())
        }),
        reason @ ("length" | "aborted") => transcript.stopped_early(reason),
        _ => transcript.reopen(),
    }
}
