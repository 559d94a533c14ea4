//! ZCode.

use agentctl_journal::internal::{Access, Failure, FailureCode, Recipe};

use crate::adapter::{Harness, ResumePolicy, refuse};
use crate::args::{Args, CommandLine, Reserved};
use crate::document::Documents;
use crate::driver::{Driver, Input};
use crate::json::{Any, Field, List, Text, shapes};
use crate::line_driver::LineDriver;
use crate::outage::ModelError;
use crate::protocol::{Caveat, PreparedTurn, Probe, TurnRequest, Unsupported};
use crate::transcript::Transcript;
use crate::version::{self, Version};

const MIN_RESUME_VERSION: Version = [0, 17, 0];
const TOO_OLD: &str = "zcode resumes a session only from version 0.17.0";

pub const HARNESS: Harness = Harness {
    programs: &["zcode"],
    reserved: Reserved {
        protocol: "--prompt -p --output-format",
        session: "--resume -c --continue --cwd",
        model: "",
        access: "--mode --permission-mode",
    },
    vet,
    resumes,
    recognises: |args| args.has(&["--json"]),
    driver: Some(driver),
    ..Harness::new("zcode", start)
};

fn vet(recipe: &Recipe) -> Result<Vec<Caveat>, Unsupported> {
    if recipe.model.is_some() {
        return Err(Unsupported {
            diagnostic_code: "model_unsupported",
            message: "zcode cannot be told which model to use, and would run its default. Choose \
                      the model in its own settings, and delegate without --model"
                .into(),
        });
    }
    refuse(recipe, &[Access::ReadOnly], "its plan mode lets MCP tools and JavaScript write")
}

fn start(turn: &TurnRequest, probe: &mut Probe) -> Result<PreparedTurn, Failure> {
    let invocation = CommandLine::new(turn)
        .args(&["--json"])
        .access(|_| &["--mode", "yolo"])
        .session("--resume")
        .extras()
        .prompt_as_value("--prompt")?;
    let mut transcript = Transcript::of(turn);
    if resumes(turn.recipe).is_ok() && version::ask(turn, probe)? < Some(MIN_RESUME_VERSION) {
        if turn.resume.is_some() {
            return Err(Failure::new(FailureCode::SpawnFailed, TOO_OLD));
        }
        transcript.unresumable(TOO_OLD);
    }
    Ok(PreparedTurn { invocation, driver: driver(transcript) })
}

fn resumes(recipe: &Recipe) -> Result<ResumePolicy, String> {
    if Args(&recipe.args).sets(&["--mode"], "plan") {
        return Err("zcode cannot resume a session in plan mode".into());
    }
    // A failed turn prints no summary, and so names no session.
    Ok(ResumePolicy::AfterCompleted)
}

fn driver(transcript: Transcript) -> Box<dyn Driver> {
    LineDriver::new(Documents::new(interpret), on_input, transcript).with_stderr()
}

/// ZCode prints a summary on stdout after a success, or a line on stderr after a failure.
fn on_input(documents: &mut Documents, input: Input<'_, str>, transcript: &mut Transcript) {
    if let Input::Stderr(line) = input
        && let Some(cause) = line.strip_prefix("Error: ")
    {
        transcript.blame_exit_on(ModelError::worded(Some(cause.trim_end().into())));
    }
    documents.on(input, transcript);
}

shapes! {
    #[serde(rename_all = "camelCase")]
    struct Summary<'a> {
        session_id: Text,
        /// The answer of the last round.
        response: Text,
        /// The answer of each round, if background work has started the agent again.
        turn_responses: List<Field<'a, Text>>,
        usage: Usage<'a>,
        projection: Projection<'a>,
        timestamp: Any,
        event: Any,
        level: Any,
    }

    #[serde(rename_all = "camelCase")]
    struct Usage<'a> {
        /// Includes what was read from or written to the cache.
        input_tokens: u64,
        cache_read_tokens: u64,
        output_tokens: u64,
    }

    #[serde(rename_all = "camelCase")]
    struct Projection<'a> {
        context_used: u64,
        context_window: u64,
    }
}

fn interpret(text: &str, transcript: &mut Transcript) {
    let Some(summary) = transcript.event::<Summary>(text) else { return };
    // A log entry also has a `sessionId`.
    let is_log: bool =
        [summary.timestamp, summary.event, summary.level].iter().any(|it| it.is_present());
    if is_log || !summary.session_id.is_present() || !summary.response.is_present() {
        return;
    }
    transcript.session(summary.session_id);
    if summary.turn_responses.is_present() {
        summary.turn_responses.for_each(|answer| {
            transcript.set_message(answer);
            transcript.end_round();
        });
    } else {
        transcript.set_message(summary.response);
    }
    let (usage, projection) = (summary.usage.or_default(), summary.projection.or_default());
    let turn = &mut transcript.meter.turn;
    turn.input_tokens = usage.input_tokens.get();
    turn.cached_input_tokens = usage.cache_read_tokens.get();
    turn.output_tokens = usage.output_tokens.get();
    turn.context_tokens = projection.context_used.get().filter(|&tokens| tokens > 0);
    turn.context_window = projection.context_window.get().filter(|&tokens| tokens > 0);
    transcript.complete();
}
