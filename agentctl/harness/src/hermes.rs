//! Hermes.

use agentctl_journal::internal::{Access, Failure, Recipe};

use crate::adapter::{Harness, ResumePolicy, refuse};
use crate::args::{Args, CommandLine, Reserved};
use crate::plain_text;
use crate::protocol::{Caveat, PreparedTurn, Probe, Reader, TurnRequest, Unsupported};
use crate::transcript::Transcript;

const SESSION_LABEL: Option<&str> = Some("session_id:");

pub struct Hermes;

impl Harness for Hermes {
    fn name(&self) -> &'static str {
        "hermes"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["hermes"]
    }

    fn reserved(&self) -> Reserved {
        Reserved {
            protocol: "-q --query -z --oneshot --tui",
            session: "-r --resume -c --continue -w --worktree",
            model: "-m --model",
            access: "--yolo",
        }
    }

    fn vet(&self, recipe: &Recipe) -> Result<Vec<Caveat>, Unsupported> {
        refuse(recipe, &[Access::ReadOnly], "it has no mode in which it can read but not write")
    }

    fn start(&self, turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
        let invocation = CommandLine::new(turn)
            // `-z` is avoided, because after a failure it exits 0 and prints the error as the
            // answer.
            .args(&["chat", "-Q"])
            .model("--model")
            .access(|access| if access == Access::Full { &["--yolo"] } else { &[] })
            .extras()
            .prompt_as_value("-q")?;
        Ok(PreparedTurn {
            invocation,
            reader: plain_text::read(Transcript::of(turn), SESSION_LABEL),
        })
    }

    fn resumes(&self, _: &Recipe) -> Result<ResumePolicy, String> {
        Err("agentctl does not resume hermes, which names its session only after the turn".into())
    }

    fn recognises(&self, args: Args) -> bool {
        args.has(&["chat"]) && args.has(&["-Q", "--quiet"])
    }

    fn reader(&self, transcript: Transcript) -> Option<Box<dyn Reader>> {
        Some(plain_text::read(transcript, SESSION_LABEL))
    }
}
