//! `agentctl mcp`, driven over its stdio.

mod callers;
mod deciding;
mod delivery;
mod many;
mod options;
mod protocol;
#[cfg(target_os = "linux")]
mod receipts;
mod restarts;
pub mod sandbox;
mod setup;
mod shell;
mod steering;
mod verifying;

use serde_json::{Value, json};

use crate::support::Sandbox;

fn script(script: &str) -> Value {
    json!({"argv": ["sh", "-c", script]})
}

fn is_collected(sandbox: &Sandbox, id: &str) -> bool {
    sandbox.ok(["status", id])["acknowledged_at"].is_string()
}
