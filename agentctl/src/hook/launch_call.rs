//! Tells the MCP server in which directory, and with which variables, a launch is to start.

use agentctl_harness::{DIRECTORY_ARGUMENT, VARIABLES_ARGUMENT};
use agentctl_journal::internal::Name;
use agentctl_runtime::Call;
use agentctl_runtime::sessions::caller_shell::holder;
use serde_json::{Map, Value};

use super::protocol::Payload;

/// Each tool that launches work requires one of these arguments, and no other tool takes them.
const SIGNS_OF_LAUNCH: [&str; 2] = ["argv", "prompt"];

/// Adds both arguments to a launch, in place of any that the model gave. A CLI gives its hooks the
/// variables that it gives its shell, so this process passes on its own.
pub(super) fn describe_shell(
    call: &Call,
    provider: &Name,
    payload: &Payload,
    input: &mut Map<String, Value>,
) {
    // The tool `apply` launches nothing, but may run a check.
    let is_apply = payload.tool_name.as_deref().is_some_and(|tool| tool.ends_with("_apply"));
    if !is_apply && !SIGNS_OF_LAUNCH.iter().any(|&name| input.contains_key(name)) {
        return;
    }
    let directory = payload.cwd.as_deref().and_then(|it| it.to_str()).unwrap_or_default();
    let ticket = holder::start(call, provider.as_str());
    input.insert(DIRECTORY_ARGUMENT.into(), directory.into());
    input.insert(VARIABLES_ARGUMENT.into(), ticket.as_deref().unwrap_or(holder::NO_TICKET).into());
}
