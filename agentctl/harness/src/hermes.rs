//! Hermes.

use agentctl_journal::internal::{Access, Failure};

use crate::adapter::{Harness, refuse};
use crate::args::{CommandLine, Reserved};
use crate::outage::{ModelError, leading_status};
use crate::plain_text::{self, Remarks};
use crate::protocol::{PreparedTurn, Probe, TurnRequest};
use crate::transcript::Transcript;

const REMARKS: Remarks = Remarks { stderr_line, notice, last_line };

pub const HARNESS: Harness = Harness {
    programs: &["hermes"],
    reserved: Reserved {
        protocol: "-q --query -z --oneshot --tui",
        session: "-r --resume -c --continue -w --worktree",
        model: "-m --model",
        access: "--yolo",
    },
    vet: |recipe| {
        refuse(recipe, &[Access::ReadOnly], "it has no mode in which it can read but not write")
    },
    resumes: |_| {
        Err("agentctl does not resume hermes, which names its session only after the turn".into())
    },
    recognises: |args| args.has(&["chat"]) && args.has(&["-Q", "--quiet"]),
    driver: Some(|transcript| plain_text::driver(transcript, REMARKS)),
    ..Harness::new("hermes", start)
};

fn start(turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
    let invocation = CommandLine::new(turn)
        // `-z` is avoided, because after a failure it exits 0 and prints the error as the
        // answer.
        .args(&["chat", "-Q"])
        .model("--model")
        .access(|access| if access == Access::Full { &["--yolo"] } else { &[] })
        .extras()
        .prompt_as_value("-q")?;
    Ok(PreparedTurn { invocation, driver: plain_text::driver(Transcript::of(turn), REMARKS) })
}

fn stderr_line(line: &str, transcript: &mut Transcript) {
    if let Some(id) = line.strip_prefix("session_id:") {
        transcript.set_session(id.trim());
    }
}

/// Even when told to be quiet, Hermes prints these on stdout ahead of its answer.
fn notice(line: &str, transcript: &mut Transcript) -> bool {
    if line == "⏱ Timeout — denying command" {
        transcript.refused(Some("terminal".into()));
    } else if line.starts_with("⚠️  Reached maximum iterations (") {
        let cause: &str =
            "hermes reached its limit of tool calls. Raise it with `-- --max-turns N`";
        transcript.fail(Some(cause.into()));
    } else {
        return line == "⏱ Timeout — continuing without sudo"
            || line.starts_with("(clarify timed out after ");
    }
    true
}

/// When a turn ends without a whole reply, Hermes exits 0, and prints why after whatever it has.
fn last_line(line: &str, transcript: &mut Transcript) {
    if let Some(cause) = line.strip_prefix("⚠️ No reply: ") {
        transcript.fail(Some(format!("hermes has no reply: {cause}")));
    }
    // After a failed request it prints the error in place of an answer, and exits with a failure.
    let retried = line.strip_prefix("API call failed after ").and_then(|it| it.split_once(": "));
    let error = retried.map_or(line, |(_, error)| error);
    let status = error.strip_prefix("HTTP ").and_then(leading_status);
    if retried.is_some() || status.is_some() {
        transcript.blame_exit_on(ModelError { status, ..ModelError::worded(Some(error.into())) });
    }
}
