//! Codex.

use agentctl_journal::internal::{Access, Failure, Recipe, Usage};

use crate::adapter::{Harness, ResumePolicy};
use crate::args::{CommandLine, Reserved};
use crate::json::{self, ErrorObject, Text, shapes};
use crate::protocol::{Caveat, PreparedTurn, Probe, TurnRequest, Unsupported};
use crate::stream::{self, LineParser};
use crate::transcript::Transcript;

pub const HARNESS: Harness = Harness {
    programs: &["codex"],
    reserved: Reserved {
        protocol: "--json --cloud --remote",
        session: "resume fork review --last --ephemeral -C --cd --worktree",
        model: "-m --model",
        access: "-s --sandbox --full-auto --approve-for-me --yolo \
                     --dangerously-bypass-approvals-and-sandbox",
    },
    vet,
    resumes: |_| Ok(ResumePolicy::AfterReportedFailure),
    recognises: |args| args.has(&["exec", "e"]) && args.has(&["--json"]),
    reader: |transcript| Some(stream::read(Events, transcript)),
    ..Harness::new("codex", start)
};

fn vet(recipe: &Recipe) -> Result<Vec<Caveat>, Unsupported> {
    let sandboxed = (recipe.access == Some(Access::Coding)).then(|| Caveat {
        code: "codex_sandbox_kills_children",
        message: "Codex's sandbox kills any work that this agent launches with agentctl, \
                  unless you have run `agentctl setup codex --allow-unsandboxed`"
            .into(),
    });
    Ok(Vec::from_iter(sandboxed))
}

fn start(turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
    let invocation = CommandLine::new(turn)
        .args(&["exec"])
        // These go before our flags, so that a flag that takes a list cannot consume `resume`.
        .extras()
        .args(&["--json", "--skip-git-repo-check"])
        .model("-m")
        .access(|access| match access {
            Access::ReadOnly => &["-s", "read-only"],
            Access::Coding => &["-s", "workspace-write"],
            Access::Full => &["-s", "danger-full-access"],
        })
        .session("resume")
        .args(&["-"])
        .prompt_on_stdin();
    Ok(PreparedTurn { invocation, reader: stream::read(Events, Transcript::of(turn)) })
}

shapes! {
    struct Event<'a> {
        r#type: &'a str,
        thread_id: Text,
        item: json::Block<'a>,
        usage: Totals<'a>,
        error: ErrorObject<'a>,
    }

    struct Totals<'a> {
        input_tokens: u64,
        cached_input_tokens: u64,
        output_tokens: u64,
    }
}

#[derive(Debug)]
struct Events;

impl LineParser for Events {
    fn line(&mut self, line: &str, transcript: &mut Transcript) {
        let Some(event) = json::object::<Event>(line) else { return };
        // Events of type `error` are ignored, because Codex also uses them for warnings and
        // retries.
        match event.r#type.or_default() {
            "thread.started" => transcript.session(event.thread_id),
            "turn.started" => transcript.reopen(),
            "item.started" if event.item.or_default().r#type.is("command_execution") => {
                transcript.end_message();
            }
            "item.completed" => {
                if let Some(item) = event.item.get().filter(|item| item.r#type.is("agent_message"))
                {
                    transcript.set_message(item.text);
                }
            }
            "turn.completed" => {
                let totals = event.usage.or_default();
                transcript.meter.totals = Usage {
                    input_tokens: totals.input_tokens.get(),
                    cached_input_tokens: totals.cached_input_tokens.get(),
                    output_tokens: totals.output_tokens.get(),
                    ..Usage::default()
                };
                transcript.complete();
            }
            // Codex has no member for the HTTP status, so the failure is never marked retryable.
            "turn.failed" => transcript.fail(event.error.or_default().message.short(), None),
            _ => {}
        }
    }
}
