//! A stand-in for Claude Code in a terminal: a process, and the variables that name it.

use serde_json::{Value, json};

use super::{Call, Running, Sandbox};

/// Dropping it closes the terminal.
pub struct FakeClaude<'a> {
    sandbox: &'a Sandbox,
    process: Running,
}

impl<'a> FakeClaude<'a> {
    pub fn open(sandbox: &'a Sandbox, arguments: &[&str]) -> Self {
        let process = sandbox.program("gate", ["never"].iter().chain(arguments)).spawn();
        Self { sandbox, process }
    }

    pub fn agentctl(&self, session: &str, args: &[&str]) -> Call {
        (self.sandbox.agentctl(args))
            .env("CLAUDE_CODE_SESSION_ID", session)
            .env("CLAUDE_CODE_SESSION_ATTENDED", "1")
            .env("CLAUDE_PID", self.process.pid().to_string())
    }

    pub fn launch(&self, session: &str, script: &str) -> String {
        self.agentctl(session, &["run", "--detach", "--", "sh", "-c", script]).run().id()
    }

    /// `payload` needs no `session_id`.
    pub fn hook(&self, session: &str, hook: &str, mut payload: Value) -> Call {
        payload["session_id"] = json!(session);
        self.agentctl(session, &["hook", hook, "--provider", "claude"]).stdin(payload.to_string())
    }
}
