//! Names the session in a call of agentctl's MCP tools, for a CLI that tells only its hooks.

use agentctl_harness::{AgentCli, CallSession};
use agentctl_journal::internal::Name;
use agentctl_runtime::Call;

use super::protocol::{Answer, Payload};
use super::subagent;

/// Adds the arguments `session` and `subagent`, in place of any that the model gave. It reads no journal.
pub fn name_session(call: &Call, provider: &Name, payload: &Payload) -> Option<Answer> {
    let prefix = AgentCli::named(provider.as_str())?.mcp_tool_prefix()?;
    if payload.is_for_another_tool(|tool| tool.starts_with(prefix)) {
        return None;
    }
    let client = AgentCli::named(provider.as_str())?.mcp.as_ref()?;
    let CallSession::Hook { event, reply_key, .. } = client.session else { return None };
    let mut input = payload.tool_input.clone().unwrap_or_default();
    input.insert("session".into(), payload.session_id.as_str().into());
    let subagent = payload.agent_id.as_deref().filter(|id| !id.is_empty());
    input.insert("subagent".into(), subagent.map(subagent::tag).unwrap_or_default().into());
    super::launch_call::describe_shell(call, provider, payload, &mut input);
    Some(Answer::rewrite(event, reply_key, input))
}
