//! Devin: an ACP agent, or plain text if the extra arguments ask for its print mode.

use agentctl_journal::internal::{Access, Failure, Recipe};

use crate::acp;
use crate::adapter::{Harness, ResumePolicy, refuse};
use crate::args::{Args, CommandLine, Reserved};
use crate::plain_text::{self, Remarks};
use crate::protocol::{Caveat, PreparedTurn, Probe, TurnRequest, Unsupported};
use crate::transcript::Transcript;

const REMARKS: Remarks = Remarks { stderr_line, notice: |_, _| false, last_line: |_, _| {} };

pub const HARNESS: Harness = Harness {
    programs: &["devin"],
    reserved: Reserved {
        protocol: "--prompt-file",
        session: "-r --resume -c --continue",
        model: "--model",
        access: "--permission-mode",
    },
    vet,
    can_ask: true,
    resumes,
    recognises: |args| args.has(&["-p", "--print"]),
    driver: Some(|transcript| plain_text::driver(transcript, REMARKS)),
    grant: crate::grant::acp,
    ..Harness::new("devin", start)
};

fn vet(recipe: &Recipe) -> Result<Vec<Caveat>, Unsupported> {
    if is_print_mode(recipe) {
        let reason = "in print mode nobody can answer its requests for permission";
        return refuse(recipe, &[Access::ReadOnly, Access::Coding], reason);
    }
    (acp::HARNESS.vet)(recipe)
}

fn start(turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
    let command = CommandLine::new(turn);
    if !is_print_mode(turn.recipe) {
        let invocation = command.args(&["acp"]).model("--model").extras().without_prompt();
        return Ok(acp::launch(turn, invocation));
    }
    let command = command.model("--model").access(|_| &["--permission-mode", "bypass"]);
    let invocation = command.extras().prompt_as_operand()?;
    Ok(PreparedTurn { invocation, driver: plain_text::driver(Transcript::of(turn), REMARKS) })
}

fn resumes(recipe: &Recipe) -> Result<ResumePolicy, String> {
    if is_print_mode(recipe) {
        return Err("devin names no session in print mode".into());
    }
    (acp::HARNESS.resumes)(recipe)
}

fn is_print_mode(recipe: &Recipe) -> bool {
    (HARNESS.recognises)(Args(&recipe.args))
}

/// Print mode cannot ask a person, and says here what it does instead.
fn stderr_line(line: &str, transcript: &mut Transcript) {
    if line.contains("Refusing to run in an untrusted workspace") {
        transcript.untrusted_folder("--respect-workspace-trust false");
    } else if line.starts_with("warning: rejected a tool call") {
        transcript.refused(None);
    }
}
