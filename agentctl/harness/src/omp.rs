//! Oh My Pi.

use agentctl_journal::internal::{Access, Failure, Recipe};

use crate::adapter::{Harness, ResumePolicy};
use crate::args::{Args, CommandLine, Reserved};
use crate::json::{self, Block, List, Text, shapes};
use crate::protocol::{PreparedTurn, Probe, Reader, TurnRequest};
use crate::stream::{self, LineParser};
use crate::transcript::Transcript;
use crate::usage::CallUsage;

pub struct Omp;

impl Harness for Omp {
    fn name(&self) -> &'static str {
        "omp"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["omp"]
    }

    fn reserved(&self) -> Reserved {
        Reserved {
            protocol: "--mode --export --alias",
            session: "-r --resume -c --continue --session --fork --no-session --from-claude \
                      --from-codex --cwd",
            model: "--model",
            access: "--tools --approval-mode --auto-approve --yolo --plan-yolo",
        }
    }

    fn start(&self, turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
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
        Ok(PreparedTurn { invocation, reader: stream::read(Events, Transcript::of(turn)) })
    }

    fn resumes(&self, _: &Recipe) -> Result<ResumePolicy, String> {
        Ok(ResumePolicy::AfterCompleted)
    }

    fn recognises(&self, args: Args) -> bool {
        args.sets(&["--mode"], "json")
    }

    fn reader(&self, transcript: Transcript) -> Option<Box<dyn Reader>> {
        Some(stream::read(Events, transcript))
    }
}

shapes! {
    struct Event<'a> {
        r#type: &'a str,
        id: Text,
        message: Message<'a>,
    }

    #[serde(rename_all = "camelCase")]
    struct Message<'a> {
        role: &'a str,
        content: List<Block<'a>>,
        usage: CallUsage<'a>,
        stop_reason: &'a str,
        error_message: Text,
        error_status: u16,
    }
}

#[derive(Debug)]
struct Events;

impl LineParser for Events {
    fn line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(event) = json::object::<Event>(line) else { return };
        match event.r#type.or_default() {
            "session" => transcript.session(event.id),
            "message_end" => end_message(&event.message.or_default(), transcript),
            _ => {}
        }
    }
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
        "error" => transcript.fail(message.error_message.short(), message.error_status.get()),
        reason @ ("length" | "aborted") => transcript.stopped_early(reason),
        _ => transcript.reopen(),
    }
}
