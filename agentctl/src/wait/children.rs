//! Waits for every open child of a scope, and delivers as many outcomes as fit.

use std::time::{Duration, Instant};

use agentctl_guard::internal::{Bound, Child, ChildQuery, QueryError, liveness};
use agentctl_journal::internal::{
    AcknowledgementSource, Execution, Liveness, Scope, Snapshot, State, Watch,
};

use super::collect::{attention_error, needs_attention};
use super::{Stopped, Waiting};
use crate::context::Context;
use crate::documents::{Advice, ChildItem, Collected, ExecutionDocument};
use crate::error::{Code, Error, Result};
use crate::output::{NextAction, Reply};
use crate::surroundings::now;

/// Less than the shell tools of Claude Code and Codex pass on uncut.
pub const DEFAULT_MAX_BYTES: usize = 24 << 10;
/// Covers the envelope, an error's message, and the pending child that did not fit.
const ENVELOPE_BYTES: usize = 1 << 10;

#[derive(Debug)]
pub struct CollectChildren {
    pub scope: Scope,
    pub max_bytes: usize,
    pub ignore_attention: bool,
    /// This very command.
    pub again: NextAction,
}

impl CollectChildren {
    pub fn wait(&self, waiting: &mut Waiting<'_>) -> Result<Reply> {
        let context = waiting.context;
        waiting.cover(Watch::Children(self.scope));
        let patience = context.journal.busy_deadline();
        loop {
            let children = match ChildQuery::new(self.scope, now()).read(&context.journal) {
                Err(QueryError::Incomplete(Bound::Lock)) if Instant::now() < patience => {
                    let paused = waiting.sleep(Duration::ZERO);
                    paused.map_err(|stopped| self.explain(context, stopped).incomplete())?;
                    continue;
                }
                children => children?,
            };
            let running: Vec<_> =
                children.iter().filter(|c| !c.execution.state.is_terminal()).collect();
            let owners_are_as_seen = || {
                let files = context.journal.side_files();
                running.iter().all(|child| liveness(files, &child.execution) == child.liveness)
            };
            let cut_short = match running.iter().find(|child| self.needs_attention(context, child))
            {
                _ if running.is_empty() => None,
                Some(child) => Some(attention_error(&child.execution).action(self.again.clone())),
                None => match waiting.until_news(worth_watching(&running), owners_are_as_seen) {
                    Ok(Ok(())) => continue,
                    Ok(Err(Stopped::Timeout)) => Some(self.explain(context, Stopped::Timeout)),
                    // Whoever sent it is no longer listening.
                    Ok(Err(signal)) => return Err(self.explain(context, signal)),
                    // One host's refusal must not hold back the results that are here.
                    Err(error) => Some(error),
                },
            };
            return context.read(|snapshot| self.deliver(context, snapshot, children, cut_short));
        }
    }

    fn needs_attention(&self, context: &Context, child: &Child) -> bool {
        !self.ignore_attention && needs_attention(context, &child.execution, child.liveness)
    }

    fn explain(&self, context: &Context, stopped: Stopped) -> Error {
        stopped.explain(context, "the children", self.again.clone())
    }

    fn deliver(
        &self,
        context: &Context,
        snapshot: &Snapshot<'_>,
        children: Vec<Child>,
        cut_short: Option<Error>,
    ) -> Result<Reply> {
        // The list of pending children must not push the outcomes past what the caller will read.
        let pending_item = |child: &Child| ChildItem::new(context, child.summary());
        let pending_room = self.max_bytes.max(DEFAULT_MAX_BYTES) / 3;
        let listed = |children: &[&Child]| -> Vec<ChildItem> {
            let mut bytes = 0;
            let items = children.iter().map(|child| pending_item(child));
            items
                .take_while(|item| {
                    bytes += json_bytes(item);
                    bytes <= pending_room
                })
                .collect()
        };
        let (mut executions, mut left) = (Vec::new(), Vec::from_iter(&children));
        let mut bytes = json_bytes(&self.again) + ENVELOPE_BYTES;
        while let Some(next) = left.iter().position(|child| child.execution.state.is_terminal()) {
            let child = left.remove(next);
            let document = ExecutionDocument::collect(context, snapshot, child.execution.clone())?;
            bytes +=
                json_bytes(&(&document, &document.advice.warnings, &document.advice.next_actions));
            if !executions.is_empty() && bytes + json_bytes(&listed(&left)) > self.max_bytes {
                left.insert(next, child);
                break;
            }
            executions.push(document);
        }
        let (pending, pending_count) = (listed(&left), left.len());
        let unfinished = executions.iter().filter(|done| done.state != State::Completed).count();
        let failure = cut_short.or_else(|| match (pending_count, unfinished) {
            (0, 0) => None,
            (0, _) => {
                let message =
                    format!("{unfinished} of {} children did not complete", executions.len());
                Some(Error::new(Code::ExecutionFailed, "children_failed", message))
            }
            (left, _) => {
                let message =
                    format!("{left} more results did not fit: repeat the command for them");
                Some(
                    Error::new(Code::Timeout, "more_results", message)
                        .retryable()
                        .action(self.again.clone()),
                )
            }
        });
        let delivered = executions.iter().map(|execution| execution.id).collect();
        let advice = Advice::gather(&executions);
        let mut reply = advice.add_to(Reply::new(Collected {
            count: executions.len(),
            executions,
            pending,
            pending_count,
        }));
        (reply.failure, reply.delivered) =
            (failure, Some((AcknowledgementSource::Await, delivered)));
        Ok(reply)
    }
}

fn json_bytes(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// All must end, so one live owner is enough to wait on. The others need a hand: their owner may
/// be lost, or is on another host.
fn worth_watching<'a>(running: &[&'a Child]) -> impl Iterator<Item = &'a Execution> {
    let (owned, others): (Vec<&Child>, Vec<&Child>) = (running.iter())
        .partition(|child| child.execution.remote.is_none() && child.liveness == Liveness::Alive);
    owned.into_iter().take(1).chain(others).map(|child| &child.execution)
}
