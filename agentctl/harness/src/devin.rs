//! Devin: an ACP agent, or plain text if the extra arguments ask for its print mode.

use agentctl_journal::internal::{Access, Failure, Recipe};

use crate::acp::{self, Acp};
use crate::adapter::{Harness, ResumePolicy, refuse};
use crate::args::{Args, CommandLine, Reserved};
use crate::plain_text;
use crate::protocol::{Caveat, PreparedTurn, Probe, Reader, TurnRequest, Unsupported};
use crate::transcript::Transcript;

pub struct Devin;

impl Harness for Devin {
    fn name(&self) -> &'static str {
        "devin"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["devin"]
    }

    fn reserved(&self) -> Reserved {
        Reserved {
            protocol: "--prompt-file",
            session: "-r --resume -c --continue",
            model: "--model",
            access: "--permission-mode",
        }
    }

    fn vet(&self, recipe: &Recipe) -> Result<Vec<Caveat>, Unsupported> {
        if self.is_print_mode(recipe) {
            let reason = "in print mode nobody can answer its requests for permission";
            return refuse(recipe, &[Access::ReadOnly, Access::Coding], reason);
        }
        Acp.vet(recipe)
    }

    fn start(&self, turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
        let command = CommandLine::new(turn);
        if !self.is_print_mode(turn.recipe) {
            let invocation = command.args(&["acp"]).model("--model").extras().without_prompt();
            return Ok(acp::launch(turn, invocation));
        }
        let command = command.model("--model").access(|_| &["--permission-mode", "bypass"]);
        let invocation = command.extras().prompt_as_operand()?;
        Ok(PreparedTurn { invocation, reader: plain_text::read(Transcript::of(turn), None) })
    }

    fn resumes(&self, recipe: &Recipe) -> Result<ResumePolicy, String> {
        if self.is_print_mode(recipe) {
            return Err("devin names no session in print mode".into());
        }
        Acp.resumes(recipe)
    }

    fn recognises(&self, args: Args) -> bool {
        args.has(&["-p", "--print"])
    }

    fn reader(&self, transcript: Transcript) -> Option<Box<dyn Reader>> {
        Some(plain_text::read(transcript, None))
    }
}

impl Devin {
    fn is_print_mode(&self, recipe: &Recipe) -> bool {
        self.recognises(Args(&recipe.args))
    }
}
