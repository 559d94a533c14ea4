use agentctl_runtime::documents::Problem;
use agentctl_runtime::{Call, Result};
use clap::Subcommand;

use crate::hook::{self, HookSession, Payload};
use crate::output::Reply;

#[derive(Debug, Subcommand)]
pub enum Args {
    /// Hold a session back, once, for children that it has not collected
    Stop,
    /// Tell a session about its open children, and how to name itself
    SessionStart,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let provider = call.named.provider.clone().ok_or_else(|| {
        Problem::usage("provider_missing", "the hook needs --provider: run `agentctl setup` again")
    })?;
    let payload = Payload::read()?;
    let answer = HookSession::find(call, provider, &payload).and_then(|session| match session {
        None => Ok(None),
        Some(session) => match args {
            Args::Stop => hook::stop(call, &session, &payload),
            Args::SessionStart => Ok(hook::start(call, &session, &payload)),
        },
    });
    Ok(answer?.map(|answer| Reply::raw(answer.line())).unwrap_or_default())
}
