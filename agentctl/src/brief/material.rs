//! What a brief result shows beyond its outcome. It is read once, however often it is laid out.

use agentctl_journal::internal::{MAX_DETAIL_BYTES, Notice, State, Stream};
use agentctl_runtime::documents::ExecutionDocument;
use agentctl_runtime::workspace::{ChangedFiles, Freshness};
use agentctl_runtime::{Call, query};

use super::{Style, View};

#[derive(Debug)]
pub(super) struct Material<'a> {
    pub result: &'a ExecutionDocument,
    /// As much of the answer as the journal holds.
    pub answer: View,
    pub stderr: Option<Stderr>,
    pub changed: Option<ChangedFiles>,
}

#[derive(Debug)]
pub(super) struct Stderr {
    pub view: View,
    /// Whether it is all of the log, so that its offsets are the log's.
    pub is_whole: bool,
}

impl<'a> Material<'a> {
    /// Only what the journal holds, which takes no further reading.
    pub fn stored(result: &'a ExecutionDocument) -> Self {
        let outcome = result.outcome.as_ref();
        let answer = outcome.map_or(&[][..], |outcome| &outcome.answer);
        let tail = outcome.and_then(|outcome| outcome.failure.as_ref()?.stderr_tail.as_ref());
        let stderr = tail.map(|tail| Stderr {
            view: View::new(tail.as_bytes(), 0, Style::Digest),
            // A tail that was cut has also lost any part of a character at its start.
            is_whole: !was_retried(result) && tail.len() + char::MAX.len_utf8() <= MAX_DETAIL_BYTES,
        });
        Self { result, answer: View::new(answer, 0, style_of(result)), stderr, changed: None }
    }

    /// With the stderr and the changed files of each command among `results`.
    pub fn gather(call: &Call, results: &'a [ExecutionDocument]) -> Vec<Self> {
        let mut all = Vec::from_iter(results.iter().map(Self::stored));
        let mut freshness = Freshness::new(call, results);
        // Work that was cancelled has given no verdict that could be stale.
        let has_verdict = |it: &ExecutionDocument| it.is_command() && it.state != State::Cancelled;
        for material in all.iter_mut().filter(|material| has_verdict(material.result)) {
            material.changed = freshness.changed_since_start(material.result);
        }
        let mut may_ask_hosts = true;
        for material in all.iter_mut().filter(|material| material.needs_stderr_log()) {
            let is_remote = material.result.remote.is_some();
            if is_remote && !may_ask_hosts {
                continue;
            }
            match query::read_log(call, material.result.id, Stream::Stderr, 0, u64::MAX) {
                Ok((log, _)) if log.is_empty() => {}
                Ok((log, _)) => {
                    let view = View::new(&log, 0, Style::Digest);
                    material.stderr = Some(Stderr { view, is_whole: true });
                }
                // The result stands without it. A host that is down must not delay each result.
                Err(_) => may_ask_hosts &= !is_remote,
            }
        }
        all
    }

    fn needs_stderr_log(&self) -> bool {
        let Some(outcome) = &self.result.outcome else { return false };
        // A failure keeps the end of its last attempt's stderr, which the log does not set apart.
        let is_worse_than_stored = self.stderr.as_ref().is_some_and(|stored| {
            stored.is_whole
                || was_retried(self.result)
                || outcome.notices.contains(&Notice::StderrLogUnwritten)
        });
        // Collecting contacts the host anyway. Reading a result again works without it.
        let is_out_of_reach = self.result.remote.is_some() && self.result.acknowledged_at.is_some();
        self.result.is_command() && !is_worse_than_stored && !is_out_of_reach
    }
}

/// Every word of an agent's answer may matter, while a command's log is mostly noise.
pub(super) fn style_of(result: &ExecutionDocument) -> Style {
    if result.is_command() { Style::Digest } else { Style::Verbatim }
}

pub(super) fn was_retried(result: &ExecutionDocument) -> bool {
    result.outcome.as_ref().is_some_and(|outcome| outcome.attempts.len() > 1)
}
