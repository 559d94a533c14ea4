//! The reply of `await --children`: as many results as fit, and what is left.

use agentctl_guard::Child;
use agentctl_journal::State;
use agentctl_runtime::caller::Caller;
use agentctl_runtime::collect::{self, CollectedChildren};
use agentctl_runtime::documents::{
    Advice, ChildItem, Code, Collected, ExecutionDocument, NextAction, Problem,
};
use agentctl_runtime::{Call, Error, Result, query};

use crate::output::{Format, Reply};
use crate::waiting;

/// Less than the shell tools of Claude Code and Codex pass on uncut.
pub const DEFAULT_MAX_BYTES: usize = 24 << 10;
/// Covers the envelope, an error's message, and the pending child that did not fit.
const ENVELOPE_BYTES: usize = 1 << 10;

#[derive(Debug)]
pub struct AwaitChildren {
    pub parent: Caller,
    pub max_bytes: usize,
    pub ignore_attention: bool,
    /// The command that repeats this wait.
    pub again: NextAction,
    pub format: Format,
}

impl AwaitChildren {
    pub fn wait(&self, call: &Call) -> Result<Reply> {
        let (mut bytes, mut is_first) = (json_bytes(&self.again) + ENVELOPE_BYTES, true);
        let fits = |result: &ExecutionDocument, left: &[Child]| {
            bytes += json_bytes(&(result, &result.advice.warnings, &result.advice.next_actions));
            std::mem::take(&mut is_first)
                || bytes + json_bytes(&self.list(call, left)) <= self.max_bytes
        };
        let CollectedChildren { executions, pending, cut_short, delivery } =
            collect::children(call, &self.parent, self.ignore_attention, fits)
                .map_err(|error| self.explain(call, &error).incomplete())?;
        let (count, pending_count) = (executions.len(), pending.len());
        let unfinished = executions.iter().filter(|done| done.state != State::Completed).count();
        let failure = match (cut_short, pending_count, unfinished) {
            (Some(error), ..) => Some(self.explain(call, &error)),
            (None, 0, 0) => None,
            (None, 0, _) => {
                let message = format!("{unfinished} of {count} children did not complete");
                Some(Problem::new(Code::ExecutionFailed, "children_failed", message))
            }
            (None, left, _) => {
                let message =
                    format!("{left} more results did not fit: repeat the command for them");
                Some(
                    Problem::new(Code::Timeout, "more_results", message)
                        .retryable()
                        .action(self.again.clone()),
                )
            }
        };
        let (advice, pending) = (Advice::gather(&executions), self.list(call, &pending));
        let mut reply =
            Reply::new(Collected { count, executions, pending, pending_count }).advise(advice);
        (reply.failure, reply.delivery) = (failure, Some(delivery));
        Ok(reply)
    }

    /// The list of pending children is cut, so that it leaves most of the room to the results.
    fn list(&self, call: &Call, pending: &[Child]) -> Vec<ChildItem> {
        let (room, mut bytes) = (self.max_bytes.max(DEFAULT_MAX_BYTES) / 3, 0);
        let items = pending.iter().map(|child| query::child_item(call, child.summary()));
        let fits = |item: &ChildItem| {
            bytes += json_bytes(item);
            bytes <= room
        };
        items.take_while(fits).collect()
    }

    fn explain(&self, call: &Call, error: &Error) -> Problem {
        let again = self.again.clone();
        match error {
            Error::Stopped(stopped) => {
                waiting::explain(*stopped, "the children", again, self.format)
            }
            Error::NeedsAttention { .. } => call.explain(error).action(again),
            _ => call.explain(error),
        }
    }
}

fn json_bytes(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}
