//! The two shapes of the one JSON document that a command prints.

use agentctl_runtime::documents::{NextAction, Problem, Warning};
use schemars::JsonSchema;
use serde::Serialize;

/// What a command prints when it succeeds.
#[derive(Debug, Serialize, JsonSchema)]
pub struct SuccessEnvelope<T> {
    #[schemars(extend("const" = true))]
    pub ok: bool,
    pub schema_version: u32,
    pub result: T,
    pub warnings: Vec<Warning>,
    pub next_actions: Vec<NextAction>,
}

/// What a command prints when it fails.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ErrorEnvelope {
    #[schemars(extend("const" = false))]
    pub ok: bool,
    pub schema_version: u32,
    pub error: Problem,
    pub warnings: Vec<Warning>,
}
