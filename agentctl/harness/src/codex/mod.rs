//! Codex. A turn runs in an app server of its own where it can, and otherwise in `codex exec`.

mod client;
mod errors;
mod exec;
mod item;
mod messages;
mod options;
mod payload;
mod requests;
mod running;
mod shell_jobs;
mod wording;

use agentctl_journal::internal::{Access, Failure};

use self::options::Options;
use crate::adapter::{Harness, ResumePolicy};
use crate::args::Reserved;
use crate::literal::Attaches;
use crate::protocol::{PreparedTurn, Probe, TurnRequest};
use crate::version::{self, Version};

const SCHEMA_FLAG: &str = "--output-schema";
/// How a warning names a subagent. Its prompt is never stored, and it has no other name.
const SUBAGENT: &str = "a subagent";
/// The server's protocol changes often, and this is the oldest version of it that was tried.
const MIN_SERVER_VERSION: Version = [0, 177, 0];
/// Only `codex exec` signs in with this. The server would use another account, or none.
const API_KEY_VARIABLE: &str = "CODEX_API_KEY";

pub const HARNESS: Harness = Harness {
    programs: &["codex"],
    reserved: Reserved {
        protocol: "--json --cloud --remote",
        session: "resume fork review --last --ephemeral -C --cd --worktree",
        model: "-m --model",
        access: "-s --sandbox --full-auto --approve-for-me --yolo \
                     --dangerously-bypass-approvals-and-sandbox",
    },
    can_ask: true,
    resumes: |_| Ok(ResumePolicy::AfterReportedFailure),
    attaches: Attaches::Nowhere,
    opens: Some(|line| line.session("resume").model("-m")),
    recognises: |args| args.has(&["exec", "e"]) && args.has(&["--json"]),
    driver: Some(exec::driver),
    schema_flag: SCHEMA_FLAG,
    reports_tool_calls: true,
    ..Harness::new("codex", start)
};

fn start(turn: &TurnRequest, probe: &mut Probe) -> Result<PreparedTurn, Failure> {
    let has_api_key = (turn.variables)(API_KEY_VARIABLE).is_some_and(|key| !key.is_empty());
    // The version comes last, because asking for it may take a probe.
    if !has_api_key
        && let Some(options) = Options::of(turn.recipe)
        && version::can_converse(turn, probe, MIN_SERVER_VERSION)?
    {
        return Ok(client::prepare(turn, options));
    }
    Ok(exec::prepare(turn))
}

fn sandbox_mode(access: Access) -> &'static str {
    match access {
        Access::ReadOnly => "read-only",
        Access::Coding => "workspace-write",
        Access::Full => "danger-full-access",
    }
}
