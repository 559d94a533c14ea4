//! OpenCode 1 and 2, which share a program name and their events, but not their flags.

use agentctl_journal::internal::{Access, Failure, FailureCode, Session};

use crate::adapter::{Harness, ResumePolicy};
use crate::args::{CommandLine, Reserved};
use crate::json::{self, Text, shapes};
use crate::protocol::{PreparedTurn, Probe, ProcessExit, TurnRequest};
use crate::stream::{self, LineParser};
use crate::transcript::{SESSION_NOT_FOUND, Transcript, session_mismatch};
use crate::usage::{Tokens, sum};
use crate::version::{self, Version};

const MIN_VERSION_2: Version = [2, 2, 5];

/// The built-in `plan` agent is not read-only, because its shell can write files. `task` is denied
/// because a subagent has its own permissions. The rules are repeated for the agent, because an
/// agent's rules override the general ones.
const READ_ONLY: &str = concat!(
    r#"{"permission":{"bash":"deny","edit":"deny","task":"deny"},"default_agent":"build","#,
    r#""agent":{"build":{"permission":{"bash":"deny","edit":"deny","task":"deny"}}}}"#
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
    recognises: |args| args.has(&["run"]) && args.sets(&["--format"], "json"),
    reader: |transcript| Some(stream::read(Events, transcript)),
    ..Harness::new("opencode", start)
};

fn start(turn: &TurnRequest, probe: &mut Probe) -> Result<PreparedTurn, Failure> {
    let standalone: &[&str] = match version::ask(turn, probe)? {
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
        .args(standalone)
        .model("-m")
        .session("--session")
        .access(|access| if access == Access::Full { &["--auto"] } else { &[] })
        .env("OPENCODE_CONFIG_CONTENT", read_only.then_some(READ_ONLY))
        .extras()
        .prompt_on_stdin();
    Ok(PreparedTurn { invocation, reader: stream::read(Events, Transcript::of(turn)) })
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
        part: Part<'a>,
        error: Error<'a>,
    }

    struct Part<'a> {
        text: Text,
        reason: &'a str,
        tokens: StepTokens<'a>,
        cost: f64,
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

    struct Error<'a> {
        message: Text,
        #[serde(alias = "statusCode")]
        status: u16,
        /// Where version 1 puts the two members above.
        data: Error<'a>,
    }
}

#[derive(Debug)]
struct Events;

impl LineParser for Events {
    fn line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(event) = json::object::<Event>(line) else { return };
        match event.r#type.or_default() {
            "step_start" => {
                transcript.end_message();
                transcript.reopen();
            }
            "text" => transcript.append_paragraph(event.part.or_default().text),
            "step_finish" => finish_step(&event.part.or_default(), transcript),
            "error" => {
                let error = event.error.or_default();
                let error = error.data.get().unwrap_or(error);
                transcript.fail(error.message.short(), error.status.get());
            }
            _ => return,
        }
        transcript.session(event.session_id);
    }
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
        reason @ ("length" | "content-filter") => transcript.stopped_early(reason),
        _ => {}
    }
}
