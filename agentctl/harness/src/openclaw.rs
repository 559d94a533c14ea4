//! OpenClaw.

use agentctl_journal::internal::Failure;

use crate::adapter::{EVERY_LEVEL, Harness, refuse};
use crate::args::{CommandLine, Reserved};
use crate::document::Documents;
use crate::driver::Driver;
use crate::json::{Block, ErrorObject, List, Text, shapes};
use crate::line_driver::LineDriver;
use crate::outage::ModelError;
use crate::protocol::{PreparedTurn, Probe, TurnRequest};
use crate::transcript::Transcript;
use crate::usage::CallUsage;

pub const HARNESS: Harness = Harness {
    programs: &["openclaw"],
    reserved: Reserved {
        protocol: "-m --message --message-file",
        session: "--session-id --cwd",
        model: "--model",
        access: "",
    },
    vet: |recipe| refuse(recipe, EVERY_LEVEL, "only its own config sets what its tools may do"),
    resumes: |_| Err("`openclaw agent exec` cannot resume a session".into()),
    recognises: |args| {
        args.has(&["agent"]) && args.has(&["exec", "--local"]) && args.has(&["--json"])
    },
    driver: Some(driver),
    ..Harness::new("openclaw", start)
};

fn start(turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
    let invocation = CommandLine::new(turn)
        // OpenClaw would stop the turn after ten minutes. A `--timeout` among the user's extra
        // arguments comes later, and so replaces this one.
        .args(&["agent", "exec", "--json", "--timeout", "0"])
        .model("--model")
        .args(&["--message-file", "-"])
        .extras()
        .prompt_on_stdin();
    Ok(PreparedTurn { invocation, driver: driver(Transcript::of(turn)) })
}

fn driver(transcript: Transcript) -> Box<dyn Driver> {
    LineDriver::new(Documents::new(interpret), Documents::on, transcript)
}

shapes! {
    #[serde(rename_all = "camelCase")]
    struct Document<'a> {
        ok: bool,
        status: &'a str,
        session_id: Text,
        r#final: Text,
        error: ErrorObject<'a>,
        usage: CallUsage<'a>,
        cost_usd: f64,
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
        cost_usd: f64,
        last_call_usage: CallUsage<'a>,
    }
}

fn interpret(text: &str, transcript: &mut Transcript) {
    let Some(document) = transcript.event::<Document>(text) else { return };
    let Some(ok) = document.ok.get() else { return interpret_local(&document, transcript) };
    let usage = document.usage.or_default();
    transcript.meter.add(usage.tokens(), document.cost_usd.get().or(usage.cost_usd()));
    transcript.session(document.session_id);
    transcript.set_message(document.r#final);
    if ok && document.status.get().is_none_or(|status| status == "ok") {
        transcript.complete();
    } else {
        transcript.fail_request(ModelError::worded(document.error.or_default().message.short()));
    }
}

/// Reads the different output of `agent --local`, which is only ever started through `run`.
fn interpret_local(document: &Document, transcript: &mut Transcript) {
    let meta = document.meta.or_default();
    let Some(agent) = meta.agent_meta.get() else { return };
    let usage = agent.usage.or_default();
    transcript.meter.add(usage.tokens(), agent.cost_usd.get().or(usage.cost_usd()));
    transcript.meter.turn.context_tokens = agent.last_call_usage.or_default().tokens().total();
    transcript.session(agent.session_id);
    transcript.end_message();
    document.payloads.for_each(|payload| transcript.append_paragraph(payload.text));
    if meta.aborted.is_set() || meta.error.is_present() {
        transcript.fail_request(ModelError::worded(meta.error.or_default().message.short()));
    } else {
        transcript.complete();
    }
}
