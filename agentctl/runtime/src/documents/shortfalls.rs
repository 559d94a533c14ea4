//! Puts into words the signs that a run did less than its state suggests.

use agentctl_journal::internal::{Execution, Shortfalls};

use super::message::undelivered_warning;
use super::{Warning, is_command_adapter};

/// Warns if an agent CLI ended while commands or subagents of its own were still at work.
pub(crate) fn abandoned_work_warning(execution: &Execution) -> Option<Warning> {
    let work = &execution.shortfalls.as_deref()?.abandoned_work;
    if work.is_empty() {
        return None;
    }
    let adapter = &execution.adapter;
    let cli = if is_command_adapter(adapter) { "the command" } else { adapter.as_str() };
    let message = format!("{cli} ended before its own work was seen to end: {}", work.join("; "));
    Some(Warning::new("native_work_abandoned", message).detail("work", work))
}

pub fn shortfall_warnings(execution: &Execution) -> Vec<Warning> {
    let none = Shortfalls::default();
    let shortfalls = execution.shortfalls.as_deref().unwrap_or(&none);
    let Shortfalls {
        denied_tools,
        abandoned_work: _,
        unanswered,
        output_abandoned,
        reply_filtered,
        structured_output_missing,
    } = shortfalls;
    let cli = &execution.adapter;
    let denied = (!denied_tools.is_empty()).then(|| {
        let message = format!("{cli} was refused the use of {}", denied_tools.join(", "));
        Warning::new("permissions_denied", message).detail("tools", denied_tools)
    });
    let abandoned = abandoned_work_warning(execution);
    let asked = (!unanswered.is_empty()).then(|| {
        let message = format!("{cli} got no answer to: {}", unanswered.join("; "));
        Warning::new("request_unanswered", message).detail("requests", unanswered)
    });
    let output = output_abandoned.then(|| {
        let message = "a process that it left behind still held its output, and whatever that \
                       printed later is lost. Have the command wait for what it starts";
        Warning::new("output_abandoned", message)
    });
    let filtered = reply_filtered.then(|| {
        Warning::new("reply_filtered", "a safety filter withheld part of what the model said")
    });
    let unstructured = structured_output_missing.then(|| {
        let message =
            format!("{cli} was given a schema for its answer, and answered in plain text");
        Warning::new("structured_output_missing", message)
    });
    let undelivered = undelivered_warning(execution);
    let warnings = [undelivered, denied, asked, abandoned, output, filtered, unstructured]
        .into_iter()
        .flatten();
    warnings.map(|warning| warning.detail("execution_id", execution.id)).collect()
}
