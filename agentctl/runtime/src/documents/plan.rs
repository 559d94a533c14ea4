use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Access, Label, Name, Remote, Schedule, SessionIdentity, Timestamp, Workspace,
};
use schemars::JsonSchema;
use serde::Serialize;

/// The result of a launch with `--plan`: what would be started.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Plan {
    /// The execution that the request key has already started, if any. Nothing would be.
    pub reuses: Option<ExecutionId>,
    pub name: String,
    pub labels: Vec<Label>,
    pub adapter: Name,
    pub executable: Option<String>,
    /// A command's arguments, or the extra ones of an agent.
    pub args: Vec<String>,
    pub model: Option<String>,
    pub access: Option<Access>,
    /// What `access` would refuse, and the agent's questions, would wait for an answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ask: bool,
    pub cwd: Option<String>,
    /// The command that would check the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repairs: Option<u32>,
    pub prompt_bytes: usize,
    pub supersedes: Vec<ExecutionId>,
    pub parent_execution_id: Option<ExecutionId>,
    pub caller_identity: Option<SessionIdentity>,
    pub deadline_at: Option<Timestamp>,
    /// It is not meant to end. While it runs it is not outstanding, and nothing waits for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub service: bool,
    #[serde(flatten)]
    pub schedule: Schedule,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Box<Workspace>>,
    pub remote: Option<Box<Remote>>,
}
