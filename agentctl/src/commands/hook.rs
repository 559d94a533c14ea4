use agentctl_runtime::documents::Problem;
use agentctl_runtime::{Call, Result};
use clap::Subcommand;

use crate::hook::{self, Answer, HookSession, Payload};
use crate::output::Reply;

#[derive(Debug, Subcommand)]
pub enum Args {
    /// Hold a session back, once, for children that it has not collected
    Stop,
    /// Tell a session about its open children, and how to name itself
    SessionStart,
    /// Mark a subagent's command, so that it collects only the subagent's own children
    PreToolUse,
    /// Name the session in a call of agentctl's MCP tools
    McpCall,
    /// Wait until an idle session has something to collect, and wake it
    Wake,
    /// Add to a prompt what a lost wake would have said
    Prompt,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let provider = call.named.provider.clone().ok_or_else(|| {
        Problem::usage("provider_missing", "the hook needs --provider: run `agentctl setup` again")
    })?;
    let Some(payload) = Payload::read(call, &provider)? else { return Ok(Reply::default()) };
    let session = || HookSession::find(call, provider.clone(), payload.session_id.as_str());
    let answer = match args {
        Args::Stop => session()?.map_or(Ok(None), |it| hook::stop(call, &it, &payload))?,
        Args::SessionStart => {
            // A delegated agent needs this too, although its owner is its guard.
            let warning = hook::subagent::prepare_shell(call, &provider).err();
            let answer = session()?.and_then(|it| hook::start(call, &it, &payload));
            Answer::with_warning(answer, warning)
        }
        Args::PreToolUse => hook::subagent::mark_command(&provider, &payload),
        Args::McpCall => hook::tool_call::name_session(call, &provider, &payload),
        Args::Prompt => {
            session()?.map_or(Ok(None), |it| hook::wake::prompt(call, &it, &payload))?
        }
        Args::Wake => match session()? {
            Some(session) => return hook::wake::wait(call, &session, &payload),
            None => None,
        },
    };
    Ok(answer.map(|answer| Reply::raw(answer.line())).unwrap_or_default())
}
