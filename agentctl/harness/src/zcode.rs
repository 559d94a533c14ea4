//! ZCode.

use agentctl_journal::internal::{Access, Failure, FailureCode, Recipe};

use crate::adapter::{Harness, ResumePolicy};
use crate::args::{Args, CommandLine, Reserved};
use crate::document::Documents;
use crate::json::{Any, ErrorObject, Text, shapes};
use crate::protocol::{PreparedTurn, Probe, TurnRequest};
use crate::stream;
use crate::transcript::Transcript;
use crate::version::{self, Version};

const MIN_RESUME_VERSION: Version = [0, 17, 0];
const TOO_OLD: &str = "zcode resumes a session only from version 0.17.0";

pub const HARNESS: Harness = Harness {
    programs: &["zcode"],
    reserved: Reserved {
        protocol: "--prompt -p --output-format",
        session: "--resume -c --continue --cwd",
        model: "--model",
        access: "--mode --permission-mode",
    },
    resumes,
    recognises: |args| args.has(&["--json"]),
    reader: |transcript| Some(stream::read(Documents::new(interpret), transcript)),
    ..Harness::new("zcode", start)
};

fn start(turn: &TurnRequest, probe: &mut Probe) -> Result<PreparedTurn, Failure> {
    let invocation = CommandLine::new(turn)
        .args(&["--json"])
        .env("ZCODE_MODEL", turn.recipe.model.as_deref())
        .access(|access| match access {
            Access::ReadOnly => &["--mode", "plan"],
            Access::Coding | Access::Full => &["--mode", "yolo"],
        })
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
    Ok(PreparedTurn { invocation, reader: stream::read(Documents::new(interpret), transcript) })
}

fn resumes(recipe: &Recipe) -> Result<ResumePolicy, String> {
    // ZCode defaults to `yolo`, so only an explicit `plan` mode makes a session read-only.
    if recipe.access == Some(Access::ReadOnly) || Args(&recipe.args).sets(&["--mode"], "plan") {
        return Err("zcode cannot resume a read-only session".into());
    }
    Ok(ResumePolicy::AfterReportedFailure)
}

shapes! {
    #[serde(rename_all = "camelCase")]
    struct Document<'a> {
        session_id: Text,
        turn_id: Any,
        response: Text,
        error: ErrorObject<'a>,
        timestamp: Any,
        event: Any,
        level: Any,
    }
}

fn interpret(text: &str, transcript: &mut Transcript) {
    let Some(document) = transcript.event::<Document>(text) else { return };
    // Skip log entries, which also have the members `sessionId` and `error`.
    if [document.timestamp, document.event, document.level].iter().any(|it| it.is_present()) {
        return;
    }
    transcript.session(document.session_id);
    if document.error.is_present() {
        transcript.set_message(document.response);
        transcript.fail(document.error.or_default().message.short(), None);
    } else if document.session_id.is_present() && document.turn_id.is_present() {
        transcript.set_message(document.response);
        transcript.complete();
    }
}
