//! OpenClaw.

use agentctl_journal::internal::{Failure, Recipe};

use crate::adapter::{EVERY_LEVEL, Harness, ResumePolicy, refuse};
use crate::args::{Args, CommandLine, Reserved};
use crate::document::Documents;
use crate::json::{self, Block, ErrorObject, List, Text, shapes};
use crate::protocol::{Caveat, PreparedTurn, Probe, Reader, TurnRequest, Unsupported};
use crate::stream;
use crate::transcript::Transcript;
use crate::usage::CallUsage;

pub struct OpenClaw;

impl Harness for OpenClaw {
    fn name(&self) -> &'static str {
        "openclaw"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["openclaw"]
    }

    fn reserved(&self) -> Reserved {
        Reserved {
            protocol: "-m --message --message-file",
            session: "--session-id --cwd",
            model: "--model",
            access: "",
        }
    }

    fn vet(&self, recipe: &Recipe) -> Result<Vec<Caveat>, Unsupported> {
        refuse(recipe, EVERY_LEVEL, "only its own config sets what its tools may do")
    }

    fn start(&self, turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
        let invocation = CommandLine::new(turn)
            .args(&["agent", "exec", "--json"])
            .model("--model")
            .args(&["--message-file", "-"])
            .extras()
            .prompt_on_stdin();
        let reader = stream::read(Documents::new(interpret), Transcript::of(turn));
        Ok(PreparedTurn { invocation, reader })
    }

    fn resumes(&self, _: &Recipe) -> Result<ResumePolicy, String> {
        Err("`openclaw agent exec` cannot resume a session".into())
    }

    fn recognises(&self, args: Args) -> bool {
        args.has(&["agent"]) && args.has(&["exec", "--local"]) && args.has(&["--json"])
    }

    fn reader(&self, transcript: Transcript) -> Option<Box<dyn Reader>> {
        Some(stream::read(Documents::new(interpret), transcript))
    }
}

shapes! {
    #[serde(rename_all = "camelCase")]
    struct Document<'a> {
        ok: bool,
        session_id: Text,
        r#final: Text,
        error: ErrorObject<'a>,
        usage: CallUsage<'a>,
        payloads: List<Block<'a>>,
        meta: Meta<'a>,
    }

    #[serde(rename_all = "camelCase")]
    struct Meta<'a> {
        agent_meta: AgentMeta<'a>,
        aborted: bool,
        error: ErrorObject<'a>,
    }

    #[serde(rename_all = "camelCase")]
    struct AgentMeta<'a> {
        session_id: Text,
        usage: CallUsage<'a>,
        last_call_usage: CallUsage<'a>,
    }
}

fn interpret(text: &str, transcript: &mut Transcript) {
    let Some(document) = json::object::<Document>(text) else { return };
    let Some(ok) = document.ok.get() else { return interpret_local(&document, transcript) };
    let usage = document.usage.or_default();
    transcript.meter.add(usage.tokens(), usage.cost_usd());
    transcript.session(document.session_id);
    transcript.set_message(document.r#final);
    if ok {
        transcript.complete();
    } else {
        transcript.fail(document.error.or_default().message.short(), None);
    }
}

/// Reads the different output of `agent --local`, which is only ever started through `run`.
fn interpret_local(document: &Document, transcript: &mut Transcript) {
    let meta = document.meta.or_default();
    let Some(agent) = meta.agent_meta.get() else { return };
    let usage = agent.usage.or_default();
    transcript.meter.add(usage.tokens(), usage.cost_usd());
    transcript.meter.turn.context_tokens = agent.last_call_usage.or_default().tokens().total();
    transcript.session(agent.session_id);
    transcript.end_message();
    document.payloads.for_each(|payload| transcript.append_paragraph(payload.text));
    if meta.aborted.is_set() || meta.error.is_present() {
        transcript.fail(meta.error.or_default().message.short(), None);
    } else {
        transcript.complete();
    }
}
