//! The tools of agentctl's MCP server, which each CLI names in its own way.

use serde_json::{Value, json};

use super::ToolCall;
use crate::Tool;

/// A call of the tool `name`. The CLI is recognised by its shell tool, because some do not list a
/// server's tools among their own.
pub(crate) fn call(tools: &[Tool], name: &str, arguments: Value) -> Option<ToolCall> {
    let offers = |wanted: &str| tools.iter().any(|tool| tool.name == wanted);
    let named = |name| Some(ToolCall { name, namespace: None, arguments: arguments.clone() });
    match () {
        () if offers(&format!("agentctl_{name}")) => named(format!("agentctl_{name}")),
        () if offers("Bash") || offers("Read") => named(format!("mcp__agentctl__{name}")),
        () if offers("run_shell_command") => named(format!("mcp_agentctl_{name}")),
        () if offers("exec_command") => {
            Some(ToolCall { namespace: Some("mcp__agentctl".into()), ..named(name.into())? })
        }
        // OpenCode 2 calls it from a script.
        () if offers("execute") => {
            let code = format!("return await tools.agentctl[{}]({arguments})", json!(name));
            Some(ToolCall { arguments: json!({"code": code}), ..named("execute".into())? })
        }
        // OMP.
        () if offers("bash") => named(format!("mcp__agentctl_{name}")),
        () => None,
    }
}
