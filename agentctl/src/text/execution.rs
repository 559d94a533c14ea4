use agentctl_guard::internal::shell_line;
use agentctl_journal::internal::{Access, Availability, Liveness, Stream};
use agentctl_runtime::documents::{
    Action, Collected, ExecutionDocument, NextAction, OutcomeDocument, Plan,
};

use super::listings::{child_row, headline};
use super::words::{self, Mark, brief, condition, relative};
use super::{Page, Text, verification};

const NOTHING_WAITS: &str = "not meant to end, so nothing waits for it; `cancel` stops it";

impl Text for ExecutionDocument {
    fn text(&self, page: &mut Page) {
        for earlier in &self.followed {
            earlier.text(page);
            page.line("");
        }
        // Whoever collects a result has come for its answer.
        describe(self, page, None, self.outcome.is_none());
        evidence(self, page);
        if let Some(outcome) = &self.outcome {
            outcome.text(page);
        }
    }
}

/// The headline and the facts, led by `why` it is in the inbox if the caller knows.
pub fn summary(execution: &ExecutionDocument, page: &mut Page, why: Option<&str>) {
    describe(execution, page, why, true);
}

fn describe(
    execution: &ExecutionDocument,
    page: &mut Page,
    why: Option<&str>,
    with_directory: bool,
) {
    let (mark, state) = match execution.uncommitted {
        Some(_) => words::UNCOMMITTED,
        None if execution.resumed_by.is_some() => words::RESUMED,
        None if execution.recovered_by.is_some() => words::CONTINUED,
        None => condition(execution.state, execution.liveness),
    };
    let outcome = execution.outcome.as_ref();
    let failure = outcome.and_then(|outcome| outcome.failure.as_ref());
    let usage = outcome.and_then(|outcome| outcome.usage);
    let running = !execution.state.is_terminal();
    let labels: Vec<_> = execution.labels.iter().map(ToString::to_string).collect();
    let unproven = running && execution.liveness == Liveness::Unknown;
    let is_log = |next: &NextAction| {
        matches!(next.action, Action::Log { stream: Stream::Diff | Stream::Verify, .. })
    };
    let left_children = execution.child_exit_guard.as_ref().is_some_and(|guard| !guard.held)
        && !execution.advice.next_actions.iter().all(is_log);
    let fell_short = mark == Mark::Done && !execution.shortfalls.is_empty();
    let mark = if left_children || fell_short { Mark::NeedsYou } else { mark };
    let mut held = None;
    let mut waits = None;
    if mark == Mark::Running {
        held = words::hold(execution.waiting_for, execution.held_until);
        waits =
            words::wait_reason(execution.waiting_for, execution.queue.as_ref(), execution.retry_at);
    }
    page.headline(mark, format_args!("{state}: {}", execution.name));
    page.fields([
        ("id", Some(execution.id.to_string())),
        ("why", why.map(Into::into)),
        ("service", execution.service.then(|| service(execution).into())),
        ("adopted", execution.adopted.then(|| "its parent left it running".into())),
        ("left running", outcome.and_then(|outcome| words::servers(&outcome.left_running))),
        ("held", held),
        ("waits", waits),
        ("attempts", words::attempts(outcome.map_or(&execution.attempts, |it| &it.attempts))),
        ("messages", words::messages(&execution.messages)),
        ("activity", execution.last_activity.as_ref().map(words::doing)),
        ("matched", execution.matched_line.clone()),
        ("needs", execution.attention_message.clone()),
        ("failure", failure.map(|failure| format!("{} ({})", failure.message, failure.code))),
        ("interrupted", execution.interrupted.as_ref().map(words::interruption)),
        ("cause", execution.outage.and_then(words::outage)),
        ("check", verification::check(execution)),
        ("guard", execution.child_exit_guard.as_ref().map(words::verdict)),
        ("time", Some(times(execution))),
        ("runs", execution.remote.as_deref().map(words::whereabouts)),
        ("liveness", unproven.then(|| "unknown: nothing proves that it still runs".into())),
        ("deadline", if running { execution.deadline_at.map(relative) } else { None }),
        ("schedule", words::schedule(&execution.schedule)),
        ("usage", usage.and_then(|u| words::spent(u.input_tokens, u.output_tokens, u.cost_usd))),
        ("adapter", (!execution.is_command()).then(|| execution.adapter.to_string())),
        ("model", execution.settings.model.clone()),
        ("access", access(execution.settings.access, execution.settings.ask)),
        ("directory", if with_directory { execution.settings.cwd.clone() } else { None }),
        ("workspace", execution.workspace.as_deref().map(words::workspace)),
        ("labels", Some(labels.join(", ")).filter(|labels| !labels.is_empty())),
        ("parent", execution.parent_execution_id.map(|id| id.to_string())),
        ("continues", execution.supersedes.first().map(ToString::to_string)),
        ("next turn", execution.superseded_by.map(|id| id.to_string())),
        ("reused", (execution.reused == Some(true)).then(|| "nothing new was started".into())),
    ]);
}

fn access(level: Option<Access>, asks: bool) -> Option<String> {
    if !asks {
        return level.map(|level| level.to_string());
    }
    Some(format!("{}, and it asks for more", level.map_or("its own settings", Access::as_str)))
}

fn service(execution: &ExecutionDocument) -> &'static str {
    if execution.is_running_service() { NOTHING_WAITS } else { "it was not meant to end" }
}

/// The children as the guard saw them. It is history, whatever became of them.
pub fn evidence(execution: &ExecutionDocument, page: &mut Page) {
    let children = execution.uncollected_children.iter().flatten().map(child_row);
    page.sections(&[("Outstanding when it ended", children.collect())]);
}

fn times(execution: &ExecutionDocument) -> String {
    let Some(end) = execution.terminal_at else {
        let verb = if execution.waiting_for.is_some() { "waiting since" } else { "started" };
        return format!("{verb} {}", relative(execution.created_at));
    };
    let start = if execution.schedule.needs_slot() { execution.started_at } else { None };
    let ended = format!(
        "ended {}, took {}",
        relative(end),
        brief(end.since(start.unwrap_or(execution.created_at)))
    );
    match execution.acknowledged_at {
        Some(time) => format!("{ended}, collected {}", relative(time)),
        None => ended,
    }
}

/// It is acknowledged once it has been printed, so none of it is left out.
impl Text for OutcomeDocument {
    fn text(&self, page: &mut Page) {
        let answer = match self.availability {
            Availability::OmittedByPolicy => Some("(not kept: it ran with --no-store-result)"),
            _ => self.content.as_ref().map(|answer| answer.text.as_str()),
        };
        let stderr = self.failure.as_ref().and_then(|failure| failure.stderr_tail.as_deref());
        let tail_title =
            if self.has_ended_in_check() { "End of the check's output" } else { "Stderr" };
        for (title, text) in [("Answer", answer), (tail_title, stderr)] {
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                page.heading(title);
                page.quote(text);
            }
        }
    }
}

impl Text for Collected {
    fn text(&self, page: &mut Page) {
        let marks = self.executions.iter().map(|done| condition(done.state, done.liveness).0);
        let marks = marks.chain(self.pending.first().map(|_| Mark::Running));
        let counts = [(self.count, "collected"), (self.pending_count, "pending")];
        let if_empty = if self.are_children { "No open children" } else { "Nothing to collect" };
        headline(page, marks, &words::tally(counts), if_empty);
        for execution in &self.executions {
            page.line("");
            execution.text(page);
        }
        page.sections(&[("Pending", self.pending.iter().map(child_row).collect())]);
    }
}

impl Text for Plan {
    fn text(&self, page: &mut Page) {
        match self.reuses {
            Some(id) => {
                page.headline(Mark::Idle, format_args!("Would reuse {id}, and start nothing"))
            }
            None => page.headline(Mark::Idle, format_args!("Would start {}", self.name)),
        }
        let args = shell_line(self.args.iter().map(String::as_str));
        page.fields([
            ("adapter", Some(self.adapter.to_string())),
            ("runs on", self.remote.as_ref().map(|remote| remote.place.to_string())),
            ("service", self.service.then(|| NOTHING_WAITS.into())),
            ("schedule", words::schedule(&self.schedule)),
            ("program", self.executable.clone()),
            ("arguments", Some(args).filter(|args| !args.is_empty())),
            ("model", self.model.clone()),
            ("access", access(self.access, self.ask)),
            ("check", verification::planned_check(self.verify.as_deref(), self.repairs)),
            ("directory", self.cwd.clone()),
            ("workspace", self.workspace.as_deref().map(words::workspace)),
            ("parent", self.parent_execution_id.map(|id| id.to_string())),
        ]);
    }
}
