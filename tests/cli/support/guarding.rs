//! What tests ask about a session that a person started.

use serde_json::json;

use super::{Call, Sandbox, column};

impl Sandbox {
    pub fn stop_hook(&self, provider: &str, session: &str) -> Call {
        let hook = self.agentctl(["hook", "stop", "--provider", provider]);
        hook.stdin(json!({"session_id": session}).to_string())
    }

    /// The IDs of its outstanding children, oldest first.
    #[track_caller]
    pub fn children_of_session(&self, provider: &str, session: &str) -> Vec<String> {
        let children =
            self.ok(["children", "--provider", provider, "--native-session-id", session]);
        column(&children["executions"], "id")
    }
}
