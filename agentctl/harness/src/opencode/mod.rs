//! OpenCode 1 and 2, which share a program name and their events, but not their flags.

mod errors;

use agentctl_journal::internal::{Access, Failure, FailureCode, Session};

use self::errors::{Error, LOG_FLAGS, LoggedError};
use crate::activity::{self, ToolInput};
use crate::adapter::{Harness, ResumePolicy};
use crate::args::{Args, CommandLine, Reserved};
use crate::driver::{Driver, Input, ProcessExit, RunningCommand};
use crate::json::{Text, shapes};
use crate::line_driver::LineDriver;
use crate::literal::Attaches;
use crate::mentions::without_prompt;
use crate::native_work::NativeWork;
use crate::protocol::{PreparedTurn, Probe, TurnRequest};
use crate::transcript::{SESSION_NOT_FOUND, Transcript, session_mismatch};
use crate::usage::{Tokens, sum};
use crate::version::{self, Version};

/// Older versions log the whole of a failed request, with the prompt.
const MIN_VERSION_TO_LOG: Version = [1, 19, 5];
const MIN_VERSION_2: Version = [2, 2, 5];

/// The built-in `plan` agent is not read-only, because its shell can write files. `task` is denied
/// because a subagent has its own permissions. The rules are repeated for the agent, because an
/// agent's rules override the general ones.
///
/// The last rule that matches applies, and version 1 keeps a rule at the place where the user's
/// config first named it, which may be before a `"*": "allow"`. The patterns are new keys, so they
/// go last.
const READ_ONLY: &str = concat!(
    r#"{"permission":{"bash":"deny","edit":"deny","task":"deny"},"default_agent":"build","#,
    r#""agent":{"build":{"permission":{"bash":"deny","edit":"deny","task":"deny","#,
    r#""bash*":"deny","edit*":"deny","task*":"deny"}}}}"#
);

pub const HARNESS: Harness = Harness {
    programs: &["opencode", "opencode2"],
    reserved: Reserved {
        protocol: "--format -i --interactive --attach --server --standalone",
        session: "-s --session -c --continue --fork --dir",
        model: "-m --model",
        access: "--auto --agent --yolo --dangerously-skip-permissions",
    },
    resumes: |_| Ok(ResumePolicy::AfterCompleted),
    attaches: Attaches::Nowhere,
    opens: Some(|line| line.session("--session")),
    recognises: |args| args.has(&["run"]) && args.sets(&["--format"], "json"),
    driver: Some(driver),
    grant: crate::grant::opencode,
    reports_tool_calls: true,
    ..Harness::new("opencode", start)
};

fn start(turn: &TurnRequest, probe: &mut Probe) -> Result<PreparedTurn, Failure> {
    let sets_log = LOG_FLAGS[..2].iter().any(|flag| Args(&turn.recipe.args).find(flag).is_some());
    let version_flags: &[&str] = match version::ask(turn, probe)? {
        Some(version @ [1, ..]) if version >= MIN_VERSION_TO_LOG && !sets_log => &LOG_FLAGS,
        Some([1, ..]) => &[],
        Some(version) if version >= MIN_VERSION_2 => {
            turn.resume.map_or(Ok(()), |session| require_session(session, turn, probe))?;
            // Otherwise the turn runs in a shared service, where a cancel cannot stop it.
            &["--standalone"]
        }
        _ => {
            let message = "`opencode --version` shows neither 1.x nor 2.2.5 or later. Upgrade it";
            return Err(Failure::new(FailureCode::SpawnFailed, message));
        }
    };
    let read_only = turn.recipe.access == Some(Access::ReadOnly);
    let invocation = CommandLine::new(turn)
        .args(&["run", "--format", "json"])
        .args(version_flags)
        .model("-m")
        .session("--session")
        .access(|access| if access == Access::Full { &["--auto"] } else { &[] })
        .env("OPENCODE_CONFIG_CONTENT", read_only.then_some(READ_ONLY))
        .extras()
        .prompt_on_stdin();
    Ok(PreparedTurn { invocation, driver: driver(Transcript::of(turn)) })
}

/// OpenCode 2 creates a new session under any unknown id, so a matching id does not show that the
/// session was resumed.
fn require_session(
    session: &Session,
    turn: &TurnRequest,
    probe: &mut Probe,
) -> Result<(), Failure> {
    let export = ["session", "export", session.id.as_str(), "--standalone"];
    match probe(CommandLine::new(turn).args(&export).without_prompt())?.exit {
        ProcessExit::Code(0) => Ok(()),
        _ => Err(session_mismatch(&turn.recipe.harness, SESSION_NOT_FOUND)),
    }
}

shapes! {
    struct Event<'a> {
        r#type: &'a str,
        #[serde(rename = "sessionID")]
        session_id: Text,
        error: Error<'a>,
        @part: Part<'a>,
    }

    struct Part<'a> {
        id: Text,
        text: Text,
        reason: &'a str,
        tokens: StepTokens<'a>,
        cost: f64,
        tool: Text,
        @state: ToolState<'a>,
    }

    struct ToolState<'a> {
        input: ToolInput<'a>,
        error: Text,
        @metadata: Metadata<'a>,
    }

    struct Metadata<'a> {
        status: &'a str,
        exit: i64,
        /// Where version 2 puts the members above.
        metadata: Metadata<'a>,
    }

    /// The input of version 1's stand-in for a tool that was not offered.
    struct InvalidCall<'a> {
        tool: Text,
        error: Text,
    }

    struct StepTokens<'a> {
        input: u64,
        output: u64,
        reasoning: u64,
        cache: Cache<'a>,
    }

    struct Cache<'a> {
        read: u64,
        write: u64,
    }
}

/// OpenCode prints a tool call only once it is over, and never says that background work has ended.
/// Its processes show both.
#[derive(Debug, Default)]
struct Events {
    is_in_step: bool,
    has_named_session: bool,
    /// The commands that were running at the last look.
    seen: Vec<u32>,
    /// How many commands of this step have been reported before their event.
    reported: usize,
    background_commands: NativeWork,
    background_subagents: NativeWork,
    /// Whether a command has gone to the background since the last look.
    has_new_background: bool,
}

fn driver(transcript: Transcript) -> Box<dyn Driver> {
    LineDriver::new(Events::default(), Events::on, transcript).with_stderr()
}

impl Events {
    fn on(&mut self, input: Input<'_, str>, transcript: &mut Transcript) {
        match input {
            Input::Stdout(line) => self.on_line(line, transcript),
            Input::Stderr(line) => self.on_log(line, transcript),
            Input::Commands(running) => self.on_commands(running, transcript),
            Input::Exit(_) => {
                transcript.abandoned(self.background_commands.names());
                transcript.abandoned(self.background_subagents.names());
            }
            _ => {}
        }
        transcript.needs_commands = self.is_in_step || !self.background_commands.is_empty();
    }

    fn on_line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(event) = transcript.event::<Event>(line) else { return };
        match event.r#type.or_default() {
            "step_start" => {
                self.is_in_step = true;
                self.reported = 0;
                transcript.model_replied();
                transcript.end_message();
                transcript.reopen();
            }
            "text" => {
                transcript.append_paragraph(event.part.text);
                transcript.announce();
            }
            "tool_use" => self.end_call(&event.part, transcript),
            "step_finish" => {
                self.is_in_step = false;
                finish_step(&event.part, transcript);
            }
            "error" => {
                let error = event.error.or_default().to_model_error(transcript);
                // Version 2 may go on after an error, and still exits with a failure.
                transcript.blame_exit_on(error.clone());
                transcript.fail_request(error);
            }
            _ => return,
        }
        transcript.session(event.session_id);
        self.has_named_session = true;
    }

    fn on_log(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(LoggedError { session, message }) = LoggedError::parse(line) else { return };
        // Once an event has come, the line may be about a subagent's session.
        if !std::mem::replace(&mut self.has_named_session, true) {
            transcript.set_session(session);
        }
        transcript.retrying(activity::summary(message), None);
    }

    fn on_commands(&mut self, running: &[RunningCommand], transcript: &mut Transcript) {
        let is_new = |command: &&RunningCommand| !self.seen.contains(&command.pid);
        // One that has just gone to the background has been reported by its event.
        let known = usize::from(std::mem::take(&mut self.has_new_background));
        for command in running.iter().filter(is_new).skip(known) {
            let line = match &command.argv[..] {
                [_shell, flag, script @ ..] if flag == "-c" => script.join(" "),
                argv => argv.join(" "),
            };
            transcript.tool(activity::labelled("shell", Some(without_prompt(line))));
            self.reported += 1;
        }
        self.seen = running.iter().map(|command| command.pid).collect();
        // Once the model is answering, it is too late for it to learn how a command ended.
        if running.is_empty() && !transcript.is_speaking() {
            self.background_commands.clear();
        }
    }

    fn end_call(&mut self, part: &Part, transcript: &mut Transcript) {
        let (state, tool) = (&part.state, part.tool.short().unwrap_or_default());
        let call = activity::tool_call(part.tool, state.input);
        let is_command = matches!(tool.as_str(), "bash" | "shell");
        let was_reported = is_command && self.reported > 0;
        if was_reported {
            self.reported -= 1;
        } else {
            transcript.tool(call.clone());
        }
        let exit = state.metadata.exit.get().or(state.metadata.metadata.or_default().exit.get());
        if let Some(status) = exit {
            transcript.exited(status, call.clone());
        }
        if state.metadata.metadata.or_default().status.is("running") {
            if is_command {
                self.has_new_background = !was_reported;
                self.background_commands.begin(part.id, call);
            } else {
                self.background_subagents.begin(part.id, call);
            }
        }
        if tool == "invalid" {
            let invalid: InvalidCall = state.input.cast().or_default();
            if invalid.error.short().is_some_and(|it| it.contains("unavailable tool")) {
                transcript.refused(invalid.tool.short());
            }
        } else if state.error.short().is_some_and(|error| is_refusal(&error)) {
            transcript.refused(Some(tool));
        }
    }
}

/// OpenCode gives a refusal no type of its own, but its wording is fixed.
fn is_refusal(error: &str) -> bool {
    const OPENINGS: [&str; 3] = [
        "The user has specified a rule which prevents",
        "The user rejected permission",
        "This non-interactive run cannot ask the user",
    ];
    let is_permission = |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    OPENINGS.iter().any(|opening| error.starts_with(opening))
        || error.strip_prefix("Permission denied: ").is_some_and(is_permission)
}

fn finish_step(step: &Part, transcript: &mut Transcript) {
    let tokens = step.tokens.or_default();
    let cache = tokens.cache.or_default();
    let tokens = Tokens {
        uncached_input: tokens.input.get(),
        cache_read: cache.read.get(),
        cache_write: cache.write.get(),
        output: sum(tokens.output.get(), tokens.reasoning.get()),
    };
    transcript.meter.add_call(tokens, step.cost.get());
    // OpenCode has no event for the end of a turn, so the last step decides. If that ended in
    // `tool-calls`, a permission was refused and the turn did not complete.
    match step.reason.or_default() {
        "stop" => transcript.complete(),
        // Version 2 goes on with another step, which takes the failure back.
        reason @ "length" => {
            transcript.carry_over();
            transcript.stopped_early(reason);
        }
        reason @ "content-filter" => transcript.stopped_early(reason),
        _ => {}
    }
}
