//! Oh My Pi.

use agentctl_journal::internal::{Access, Failure};

use crate::adapter::{Harness, ResumePolicy};
use crate::args::{CommandLine, Reserved};
use crate::json::{self, Block, List, Text, shapes};
use crate::protocol::{PreparedTurn, Probe, TurnRequest};
use crate::stream::{self, LineParser};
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
    recognises: |args| args.sets(&["--mode"], "json"),
    reader: |transcript| Some(stream::read(Events, transcript)),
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
    Ok(PreparedTurn { invocation, reader: stream::read(Events, Transcript::of(turn)) })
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
