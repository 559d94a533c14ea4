//! The reply of `await --children`, and of any other wait for several executions:
//! as many results as fit, and what is left.

use agentctl_guard::{Child, Delivery, Finished};
use agentctl_journal::State;
use agentctl_runtime::call::caller::{Caller, naming_flags};
use agentctl_runtime::collect::{CollectedChildren, Patience, Selection};
use agentctl_runtime::documents::{
    Action, Advice, Awaited, ChildItem, Code, Collected, ExecutionDocument, NextAction, Problem,
    ResumeOffer, WaitFlags, Warning,
};
use agentctl_runtime::{Call, Error, Result, ToolLimits, collect, query};

use super::Checks;
use crate::brief::{Brief, Rest};
use crate::output::{self, Format, Reply};
use crate::text::words;
use crate::waiting;

/// The size of a reply to a caller that is no known agent CLI.
const DEFAULT_MAX_BYTES: usize = 24 << 10;
/// A reply names this many of the executions whose results it does not hold.
const MAX_NAMED: usize = 3;
/// Covers the envelope, an error's message, and the pending child that did not fit.
const ENVELOPE_BYTES: usize = 1 << 10;
const THE_REST: &str = "Collect the rest";

#[derive(Debug)]
pub struct AwaitChildren {
    pub selection: Selection,
    pub checks: Checks,
    pub max_bytes: Option<usize>,
    pub ignore_attention: bool,
    pub patience: Patience,
    pub format: Format,
}

/// `await --children` for `parent`, with the flags that name it from anywhere.
pub fn command(call: &Call, parent: &Caller, label: &str, checks: Checks) -> NextAction {
    let children = Awaited::Children { caller: parent.flags() };
    call.suggest().offer(label, Action::Await(children, checks.wait_flags()))
}

/// A brief reply to a session's own shell has no flags that name the session. That leaves the very
/// command that a wake offers, which `setup` has allowed to run unasked.
pub fn children_of(call: &Call, parent: &Caller, format: Format) -> Awaited {
    let is_own_shell = parent.session().is_some()
        && parent.subagent().is_none()
        && call.named.provider.is_none()
        && call.client.is_none();
    match format {
        Format::Brief if is_own_shell => Awaited::OwnChildren,
        _ => Awaited::Children { caller: parent.flags() },
    }
}

impl AwaitChildren {
    pub fn wait(&self, call: &Call) -> Result<Reply> {
        let mut reply =
            if self.format == Format::Brief { self.in_brief(call) } else { self.in_full(call) }?;
        // A limit that was too high is the likely reason why a reply has to be repeated.
        let flags = WaitFlags { max_bytes: None, ..self.flags() };
        reply.again = Some(Action::Await(self.awaited(call), flags));
        Ok(reply)
    }

    fn in_full(&self, call: &Call) -> Result<Reply> {
        let usual = default_max_bytes(call);
        let max_bytes = self.max_bytes.unwrap_or(usual);
        // The list of pending children is cut, so that it leaves most of the room to the results.
        let list_room = max_bytes.max(usual) / 3;
        let mut uncut_list = None;
        let listed = |child: &Child| item_bytes(&query::child_item(call, child.summary()));
        let passed_over = self.failures_passed_over(call)?;
        let mut bytes = json_bytes(&self.again(call)) + ENVELOPE_BYTES;
        bytes += passed_over.as_ref().map_or(0, json_bytes);
        let mut is_first = true;
        let CollectedChildren { executions, pending, cut_short, delivery } =
            self.collect(call, |result, children, at| {
                let left =
                    uncut_list.get_or_insert_with(|| children.iter().map(listed).sum::<usize>());
                *left -= listed(&children[at]);
                bytes +=
                    json_bytes(&(result, &result.advice.warnings, &result.advice.next_actions));
                std::mem::take(&mut is_first) || bytes + list_room.min(*left) <= max_bytes
            })?;
        let failure = self.failure(call, cut_short, &executions, pending.len());
        let shortfall = self.shortfall(call, &delivery, &pending)?;
        let count = executions.len();
        let pending_count = pending.len();
        let mut advice = match count + pending_count {
            0 => self.advice_on_nothing(call)?,
            _ => Advice::gather(&executions),
        };
        ResumeOffer::merge(&mut advice.next_actions, call.suggest());
        let are_children = matches!(self.selection, Selection::Children(_));
        let stuck = query::uncommitted_warnings(call, pending.iter().map(|child| &child.execution));
        let pending = list(call, &pending, list_room);
        let mut reply =
            Reply::new(Collected { count, executions, pending, pending_count, are_children })
                .advise(advice)
                .warn(passed_over)
                .warn(stuck);
        reply.failure = failure;
        reply.delivery = Some(delivery);
        shortfall.into_iter().for_each(|problem| reply.fail(problem));
        Ok(reply)
    }

    fn in_brief(&self, call: &Call) -> Result<Reply> {
        let brief = output::brief(call);
        let brief = self.max_bytes.map_or(brief, |bytes| brief.with_max_bytes(bytes));
        // The command for the rest repeats every ID or label, and may come beside that for a page.
        let is_chosen = !matches!(self.selection, Selection::Children(_));
        let again = self.for_the_rest(call);
        let brief = brief.leaving(if is_chosen { brief.action(&again).len() } else { 0 });
        let earlier = match &self.selection {
            Selection::Children(parent) => query::left_by_ended_servers(call, parent)?,
            _ => Advice {
                warnings: Vec::from_iter(self.failures_passed_over(call)?),
                next_actions: Vec::new(),
            },
        };
        let offers: usize = earlier.next_actions.iter().map(|it| brief.action(it).len()).sum();
        let brief = brief.leaving(brief.warnings(&earlier.warnings).len() + offers);
        let mut cost = 0;
        let CollectedChildren { executions, pending, cut_short, delivery } =
            self.collect(call, |result, _, _| {
                let had_room = cost <= brief.room(true);
                cost += brief.least_cost(result);
                had_room
            })?;
        let failure = self.failure(call, cut_short, &executions, pending.len());
        let running = not_ended(&brief, &pending);
        // Names, and a request for attention, can be longer than the usual last lines.
        let shortfall = self.shortfall(call, &delivery, &pending)?;
        let error = shortfall.as_ref().or(failure.as_ref()).map_or(0, |it| brief.problem(it).len());
        let succeeds = failure.is_none() && shortfall.is_none();
        let mut layout =
            brief.leaving(running.len() + error).results(call, &executions, succeeds)?;
        let mut advice = Advice::default();
        let has_failed_fast = self.patience == Patience::UntilOneFails && shortfall.is_some();
        if (layout.rest.is_none() || has_failed_fast) && !running.is_empty() {
            layout.text += &running;
        } else if executions.is_empty() && !is_chosen && !earlier.warnings.is_empty() {
            layout.text =
                brief.line("nothing that was launched since this server started is ready");
        } else if executions.is_empty() && self.patience == Patience::OnlyReady {
            layout.text = brief.line("no child is ready to collect");
        } else if executions.is_empty() {
            layout.text = brief.line(&format!("no {} are left to collect", self.noun()));
            advice = self.advice_on_nothing(call)?;
        }
        // The last page leads back to a caller's children, but it cannot know what else was chosen.
        let hides_others = is_chosen
            && matches!(layout.rest, Some(Rest::Page { .. }))
            && executions.len() + pending.len() > layout.shown.len() + 1;
        let mut reply =
            super::brief::reply(call, layout, delivery, self.checks, Some(again.clone()));
        if hides_others {
            reply.failure = reply.failure.map(|page| page.action(again));
        }
        reply.failure = reply.failure.or(failure);
        shortfall.into_iter().for_each(|problem| reply.fail(problem));
        let stuck = query::uncommitted_warnings(call, pending.iter().map(|child| &child.execution));
        Ok(reply.advise(advice).advise(earlier).warn(stuck))
    }

    fn collect(
        &self,
        call: &Call,
        fits: impl FnMut(&ExecutionDocument, &[Child], usize) -> bool,
    ) -> Result<CollectedChildren> {
        collect::children(call, &self.selection, self.ignore_attention, self.patience, fits)
            .map_err(|error| self.explain(call, &error).incomplete().into())
    }

    fn failure(
        &self,
        call: &Call,
        cut_short: Option<Error>,
        results: &[ExecutionDocument],
        pending: usize,
    ) -> Option<Problem> {
        match (cut_short, pending) {
            (Some(error), _) => Some(self.explain(call, &error)),
            // To `result`, work that failed is a result like any other.
            (None, 0) if matches!(self.selection, Selection::Ended(_)) => None,
            (None, 0) => self.not_completed(results.iter().map(|done| done.state)),
            (None, left) => {
                let message =
                    format!("more results ({left}) did not fit: repeat the command for them");
                Some(
                    Problem::new(Code::Timeout, "more_results", message)
                        .retryable()
                        .action(self.for_the_rest(call)),
                )
            }
        }
    }

    fn not_completed(&self, states: impl ExactSizeIterator<Item = State>) -> Option<Problem> {
        let all = states.len();
        let failed = states.filter(|&it| it != State::Completed).count();
        let message = format!("{failed} of {all} {} did not complete", self.noun());
        (failed > 0).then(|| Problem::new(Code::ExecutionFailed, "children_failed", message))
    }

    /// Why these results fail the checks. It outranks "more to come", because the reply that
    /// brings the rest will know nothing of them, unless they were named. Named work is judged
    /// each time, so that repeating a check that failed does not make it pass.
    fn shortfall(
        &self,
        call: &Call,
        delivery: &Delivery,
        pending: &[Child],
    ) -> Result<Option<Problem>> {
        let states = delivery.results().iter().map(Finished::state);
        if self.patience == Patience::UntilOneFails
            && !pending.is_empty()
            && let Some(mut failure) = self.not_completed(states)
        {
            let others = words::count(pending.len(), "other is", "others are");
            failure.message =
                format!("the wait has ended at a failure, and {others} still to collect");
            return Ok(Some(failure));
        }
        if self.checks == Checks::default() {
            return Ok(None);
        }
        let mut results = self.selection.collected_before(call)?;
        results.extend_from_slice(delivery.results());
        match self.not_completed(results.iter().map(Finished::state)) {
            Some(failure) => Ok(Some(failure)),
            None => self.checks.problem(call, &results),
        }
    }

    /// Named work that was collected before is left out of the reply. If some of it had failed, the
    /// rest must not read as a success of the whole. Under a check, it fails the wait instead.
    fn failures_passed_over(&self, call: &Call) -> Result<Option<Warning>> {
        if self.checks != Checks::default() {
            return Ok(None);
        }
        let mut failed = self.selection.collected_before(call)?;
        failed.retain(|result| result.state() != State::Completed);
        if failed.is_empty() {
            return Ok(None);
        }
        let names = first_names(&Vec::from_iter(failed.iter().map(Finished::name)));
        let message = format!("{} collected before did not complete: {names}", failed.len());
        Ok(Some(Warning::new("failure_collected_before", message)))
    }

    fn advice_on_nothing(&self, call: &Call) -> Result<Advice> {
        let Selection::Children(parent) = &self.selection else {
            let message = "all of it has been collected, or runs as a service. `result ID` reads a result again";
            let would_wait = self.patience != Patience::OnlyReady
                && !matches!(self.selection, Selection::Ended(_));
            let warnings = would_wait.then(|| Warning::new("nothing_to_await", message));
            return Ok(Advice {
                warnings: warnings.into_iter().collect(),
                next_actions: Vec::new(),
            });
        };
        query::advice_on_no_children(call, parent)
    }

    fn noun(&self) -> &'static str {
        if matches!(self.selection, Selection::Children(_)) { "children" } else { "executions" }
    }

    fn awaited(&self, call: &Call) -> Awaited {
        match self.selection.clone() {
            Selection::Children(parent) => Awaited::Children { caller: parent.flags() },
            Selection::Named(ids) => Awaited::Named(ids),
            Selection::Labelled(labels) => Awaited::Labelled { labels, caller: naming_flags(call) },
            Selection::Ended(labels) => Awaited::Ended { labels, caller: naming_flags(call) },
        }
    }

    fn flags(&self) -> WaitFlags {
        WaitFlags {
            max_bytes: self.max_bytes,
            ignore_attention: self.ignore_attention,
            only_ready: self.patience == Patience::OnlyReady,
            fail_fast: self.patience == Patience::UntilOneFails,
            ..self.checks.wait_flags()
        }
    }

    fn again(&self, call: &Call) -> NextAction {
        call.suggest().offer(THE_REST, Action::Await(self.awaited(call), self.flags()))
    }

    /// As [`Self::again`], in the shortest words that reach the same work.
    fn for_the_rest(&self, call: &Call) -> NextAction {
        let Selection::Children(parent) = &self.selection else { return self.again(call) };
        let children = children_of(call, parent, self.format);
        call.suggest().offer(THE_REST, Action::Await(children, self.flags()))
    }

    fn explain(&self, call: &Call, error: &Error) -> Problem {
        let again = self.again(call);
        match error {
            Error::Stopped(stopped) => {
                waiting::explain(*stopped, &format!("the {}", self.noun()), again, self.format)
            }
            Error::NeedsAttention { .. } => call.explain(error).action(again),
            _ => call.explain(error),
        }
    }
}

/// The line that names the children that are still running. Empty if there are none.
fn not_ended(brief: &Brief<'_>, pending: &[Child]) -> String {
    let running = pending.iter().filter(|child| !child.state().is_terminal());
    let names = Vec::from_iter(running.map(Child::name));
    if names.is_empty() {
        return String::new();
    }
    brief.line(&format!("{} not ended: {}", names.len(), first_names(&names)))
}

fn first_names(names: &[&str]) -> String {
    let first = Vec::from_iter(names.iter().take(MAX_NAMED).map(|name| format!("\"{name:.40}\"")));
    let more = if names.len() > MAX_NAMED { ", …" } else { "" };
    first.join(", ") + more
}

/// The reply may fail, so a tool's lower limit applies. Indenting makes JSON about half as long again.
fn default_max_bytes(call: &Call) -> usize {
    match call.tool_limits() {
        Some(ToolLimits { bytes_on_failure, line_bytes: Some(_), .. }) => bytes_on_failure / 2,
        Some(ToolLimits { bytes_on_failure, .. }) => bytes_on_failure,
        None => DEFAULT_MAX_BYTES,
    }
}

fn list(call: &Call, pending: &[Child], room: usize) -> Vec<ChildItem> {
    let mut bytes = 0;
    let fits = |item: &ChildItem| {
        bytes += item_bytes(item);
        bytes <= room
    };
    pending.iter().map(|child| query::child_item(call, child.summary())).take_while(fits).collect()
}

/// With the comma that follows it.
fn item_bytes(item: &ChildItem) -> usize {
    json_bytes(item) + 1
}

fn json_bytes(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}
