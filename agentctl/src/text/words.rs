//! Human-readable wording for states, times and amounts.

use std::time::Duration;

use agentctl_guard::internal::inert_name;
use agentctl_journal::internal::{
    Attempt, AutoContinue, Execution, FailureCause, InterruptedBy, LastActivity, LeftRunning,
    Liveness, QueuePlace, Remote, Schedule, State, Timestamp, WaitingFor, Workspace, now,
};
use agentctl_runtime::documents::{
    GuardDocument, InterruptedRow, InterruptionDocument, MessageDocument, MessageState, Outage,
};

use super::line::{Line, Tone};

/// The status symbol before a line. Each has its own shape, so that none depends on colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    NeedsYou,
    Failed,
    Running,
    Done,
    /// Cancelled, or only planned.
    Idle,
}

impl Mark {
    /// The mark for a command that changes something: `Idle` under `--plan`, otherwise `Done`.
    pub fn of_change(planned: bool) -> Self {
        if planned { Self::Idle } else { Self::Done }
    }

    pub fn tone(self) -> Tone {
        match self {
            Self::NeedsYou => Tone::Warning,
            Self::Failed => Tone::Bad,
            Self::Running => Tone::Busy,
            Self::Done => Tone::Good,
            Self::Idle => Tone::Faint,
        }
    }

    pub fn sign(self) -> Line {
        let sign = match self {
            Self::NeedsYou => "!",
            Self::Failed => "✗",
            Self::Running => "●",
            Self::Done => "✓",
            Self::Idle => "-",
        };
        Line::new(self.tone(), sign)
    }
}

/// In place of the state of work that has ended, while the journal has not taken its outcome.
pub const UNCOMMITTED: (Mark, &str) = (Mark::NeedsYou, "uncommitted");

/// In place of the state of a turn that did not complete, once a later turn of its session has.
pub const CONTINUED: (Mark, &str) = (Mark::Idle, "continued");

/// Said of work that has not ended, and that nothing is sure to collect.
pub const NOBODY_WAITS: &str = "nobody is waiting for it";

/// In place of the state of interrupted work, once `resume` has started another turn in its place.
pub const RESUMED: (Mark, &str) = (Mark::Idle, "resumed");

/// Why work has stopped short, and what it was if it never began.
pub fn interruption(InterruptionDocument { by, task, .. }: &InterruptionDocument) -> String {
    let cause = match by {
        InterruptedBy::OwnerLost => "by the loss of its owner, as in a reboot",
        InterruptedBy::Signal => "by a signal, as at a shutdown",
        InterruptedBy::PassingCause => "by a failure that passes",
        InterruptedBy::Parent => "with its parent",
    };
    match task {
        Some(task) => {
            format!("before it began: {}", Vec::from_iter(task.split_whitespace()).join(" "))
        }
        None => cause.into(),
    }
}

/// How much work was interrupted, and the first few names, which are safe in a prompt.
pub fn interrupted_work(work: &[InterruptedRow]) -> String {
    const MAX_NAMED: usize = 3;
    let mut names: Vec<_> = work.iter().take(MAX_NAMED).map(|it| inert_name(&it.name)).collect();
    if work.len() > MAX_NAMED {
        names.push(format!("and {} more", work.len() - MAX_NAMED));
    }
    let subject = count(work.len(), "execution was", "executions were");
    format!("{subject} interrupted, and nothing restarts by itself: {}", names.join(", "))
}

/// The mark and the word for a state. Work whose owner is lost is never called running.
pub fn condition(state: State, liveness: Liveness) -> (Mark, &'static str) {
    match (state, liveness) {
        (State::Completed, _) => (Mark::Done, state.as_str()),
        (State::Cancelled, _) => (Mark::Idle, state.as_str()),
        (State::Failed | State::Orphaned, _) => (Mark::Failed, state.as_str()),
        (_, Liveness::Exited) => (Mark::Failed, "owner lost"),
        (State::Attention, _) => (Mark::NeedsYou, state.as_str()),
        (_, Liveness::Unreachable) => (Mark::Running, "unreachable"),
        _ => (Mark::Running, state.as_str()),
    }
}

/// Rounded to about two digits, such as `40s`, `25m`, `3h59m` or `17h`.
pub fn brief(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let rounded = |unit: u64| seconds.saturating_add(unit / 2) / unit;
    match rounded(60) {
        _ if seconds < 100 => format!("{seconds}s"),
        minutes @ ..60 => format!("{minutes}m"),
        minutes @ ..600 if minutes % 60 != 0 => format!("{}h{}m", minutes / 60, minutes % 60),
        _ if rounded(3_600) < 72 => format!("{}h", rounded(3_600)),
        _ => format!("{}d", rounded(86_400)),
    }
}

/// `3m ago`, or `in 3m`.
pub fn relative(time: Timestamp) -> String {
    match now() {
        now if time > now => format!("in {}", brief(time.since(now))),
        now => format!("{} ago", brief(now.since(time))),
    }
}

/// `until 2027-01-08T04:54:04Z (in 7d)`.
pub fn until(time: Timestamp) -> String {
    format!("until {time:.0} ({})", relative(time))
}

pub fn age(since: Timestamp) -> Line {
    Line::new(Tone::Faint, format_args!("{:>3}", brief(now().since(since))))
}

/// `1 child`, `2 children`.
pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// The counts that are not zero, such as `2 failed, 1 running`.
pub fn tally<'a>(counts: impl IntoIterator<Item = (usize, &'a str)>) -> String {
    let counts = counts.into_iter().filter(|(number, _)| *number > 0);
    counts.map(|(number, what)| format!("{number} {what}")).collect::<Vec<_>>().join(", ")
}

pub fn tokens(number: u64) -> String {
    match number {
        ..1_000 => number.to_string(),
        1_000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

pub fn dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 0.005 { "<$0.01".into() } else { format!("${cost:.2}") }
}

/// Token counts and cost, or `None` if none of them was reported.
pub fn spent(input: Option<u64>, output: Option<u64>, cost: Option<f64>) -> Option<String> {
    let parts = [
        input.map(|input| format!("{} tokens in", tokens(input))),
        output.map(|output| format!("{} out", tokens(output))),
        cost.map(dollars),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// Where remote work runs, and how old its cached state is.
pub fn whereabouts(remote: &Remote) -> String {
    let issue = remote.issue.iter().map(|issue| format!(" (issue {issue})")).collect::<String>();
    let age = remote.observed_at.map(|time| format!("as of {}", relative(time)));
    let age = age.unwrap_or_else(|| "not heard from yet".into());
    let problem = remote.problem.iter().map(|problem| format!(": {problem}")).collect::<String>();
    format!("on {}{issue}, {age}{problem}", remote.place)
}

/// What running work last did, with the age first so that a narrow terminal keeps it.
pub fn doing(LastActivity { progress_at, activity, retrying }: &LastActivity) -> String {
    match activity {
        _ if *retrying => {
            let stalled = brief(now().since(*progress_at));
            format!("no progress for {stalled}: {}", activity.as_deref().unwrap_or("retry"))
        }
        Some(line) => format!("{}: {line}", relative(*progress_at)),
        None => format!("silent for {}", brief(now().since(*progress_at))),
    }
}

/// How long a held turn waits, if it still does.
pub fn hold(waiting_for: Option<WaitingFor>, until: Option<Timestamp>) -> Option<String> {
    if waiting_for != Some(WaitingFor::Children) {
        return None;
    }
    let until = until?;
    Some(format!("until the children end, for {} at most", brief(until.since(now()))))
}

/// What waiting work is waiting for. [`hold`] describes a held turn instead.
pub fn wait_reason(
    waiting_for: Option<WaitingFor>,
    queue: Option<&QueuePlace>,
    retry_at: Option<Timestamp>,
) -> Option<String> {
    Some(match (waiting_for?, queue) {
        (WaitingFor::Slot, Some(QueuePlace { ahead, running, .. })) => {
            format!("for a slot, behind {running} running and {ahead} waiting")
        }
        (WaitingFor::Slot, None) => "for a slot".into(),
        (WaitingFor::Retry, _) => format!("for its next attempt, due {}", relative(retry_at?)),
        (WaitingFor::UsageLimit, _) => format!("for a usage limit {}", until(retry_at?)),
        _ => return None,
    })
}

/// How long `work` waits for a usage limit, if it does.
pub fn pause(work: &Execution) -> Option<String> {
    let waiting_for = work.waiting_for().filter(|&reason| reason == WaitingFor::UsageLimit);
    wait_reason(waiting_for, None, work.retry_at)
}

/// The pool and the other limits under which work runs, and what ends with it.
pub fn schedule(schedule: &Schedule) -> Option<String> {
    let slots =
        schedule.max_parallel.map(|slots| format!(" ({slots} at once)")).unwrap_or_default();
    let parts = [
        schedule.pool.as_ref().map(|pool| format!("pool {pool}{slots}")),
        schedule
            .max_running_agents
            .map(|most| format!("{} at once", count(most.get() as usize, "agent", "agents"))),
        (schedule.retries > 0)
            .then(|| format!("up to {}", count(schedule.retries as usize, "retry", "retries"))),
        schedule.ends_with_parent().then(|| "ends with its parent".into()),
        schedule.cancel_children.then(|| "its descendants end with it".into()),
    ];
    Some(Vec::from_iter(parts.into_iter().flatten()).join(", ")).filter(|text| !text.is_empty())
}

/// What has changed, and where.
pub fn workspace(workspace: &Workspace) -> String {
    const MAX_NAMED: usize = 5;
    let Workspace { path, branch, changed_files, .. } = workspace;
    let branch = branch.iter().map(|branch| format!(" on the branch {branch}")).collect::<String>();
    let place =
        format!("{}{path}{branch}", if workspace.is_worktree() { "the worktree " } else { "" });
    let left_out = &workspace.not_in_diff[..workspace.not_in_diff.len().min(MAX_NAMED)];
    let changes = match workspace.changed_count {
        None => place,
        Some(0) if !left_out.is_empty() => place,
        Some(0) if workspace.set_aside => {
            "only ignored files are new, so its worktree was set aside".into()
        }
        Some(0) if workspace.removed => {
            "nothing changed, so its worktree and branch were removed".into()
        }
        Some(0) => format!("nothing changed in {place}"),
        Some(changed) => {
            let more = if changed > MAX_NAMED { ", …" } else { "" };
            let names = changed_files[..changed_files.len().min(MAX_NAMED)].join(", ");
            let state = if workspace.dirty == Some(true) {
                "with uncommitted changes"
            } else {
                "all committed"
            };
            format!(
                "{} changed in {place} ({state}): {names}{more}",
                count(changed, "file", "files")
            )
        }
    };
    let changes = match workspace.disposition {
        Some(disposition) => format!("{disposition}: {changes}"),
        None => changes,
    };
    match left_out {
        [] => changes,
        paths => {
            let more = if workspace.left_out_count() > paths.len() { ", …" } else { "" };
            format!("{changes}. The diff lacks the changes in {}{more}", paths.join(", "))
        }
    }
}

/// What has become of the messages of `steer`, if there are any.
pub fn messages(messages: &[MessageDocument]) -> Option<String> {
    let number = |state| messages.iter().filter(|message| message.state == state).count();
    (!messages.is_empty()).then(|| {
        tally([
            (number(MessageState::Queued), "queued"),
            (number(MessageState::Delivered), "delivered"),
            (number(MessageState::Undelivered), "undelivered"),
        ])
    })
}

/// The note for a row. An undelivered message has a warning instead.
pub fn queued_messages(messages: &[MessageDocument]) -> Option<String> {
    let queued = messages.iter().filter(|message| message.state == MessageState::Queued).count();
    (queued > 0).then(|| format!("{} queued", count(queued, "message", "messages")))
}

/// How many attempts have failed, and why the last did.
pub fn attempts(attempts: &[Attempt]) -> Option<String> {
    let failures: Vec<_> = attempts.iter().filter_map(|attempt| attempt.failure.as_ref()).collect();
    let last = failures.last()?;
    let cause = cause(last.cause, last.resets_at).map(|cause| format!(" ({cause})"));
    Some(format!(
        "{} failed, most recently{}: {}",
        failures.len(),
        cause.unwrap_or_default(),
        last.message
    ))
}

pub fn outage(outage: Outage) -> Option<String> {
    cause(Some(outage.cause), outage.resets_at)
}

/// Why an agent could not use its model, and when that passes.
pub fn cause(cause: Option<FailureCause>, resets_at: Option<Timestamp>) -> Option<String> {
    let cause = cause?;
    Some(match resets_at {
        Some(time) if time > now() => format!("{cause}, resets {}", relative(time)),
        Some(time) => format!("{cause}, reset {}", relative(time)),
        None => cause.to_string(),
    })
}

/// Why the guard did or did not give a parent another turn.
pub fn verdict(guard: &GuardDocument) -> String {
    let why_not = match guard.auto_continue {
        AutoContinue::Attempted if guard.held => {
            return "a follow-up turn waits for its children, and then collects them".into();
        }
        AutoContinue::Attempted => return "a follow-up turn is starting".into(),
        AutoContinue::Launched => return "continued once, to collect its children".into(),
        AutoContinue::Failed => "its follow-up turn was stopped or could not start",
        AutoContinue::SuppressedRecursive => "this was already its one follow-up turn",
        AutoContinue::ParentNotCompleted => "it was cancelled, orphaned or past its deadline",
        AutoContinue::Disabled => "child_exit_auto_continue is false in the config",
        AutoContinue::Unavailable if guard.check_error.is_some() => {
            "the check of its children did not finish"
        }
        AutoContinue::Unavailable => guard.diagnostic.as_deref().unwrap_or("it cannot be resumed"),
    };
    format!("not continued: {why_not}")
}

/// The servers and daemons that work has left, if any.
pub fn servers(left_running: &[LeftRunning]) -> Option<String> {
    let describe = |LeftRunning { command, pid, ended_with_cli }: &LeftRunning| match ended_with_cli
    {
        true => format!("{command} (until its CLI exited)"),
        false => format!("{command} (pid {pid})"),
    };
    let servers: Vec<_> = left_running.iter().map(describe).collect();
    (!servers.is_empty()).then(|| servers.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_rounded_and_never_cut_down() {
        for (seconds, expected) in [
            (0, "0s"),
            (99, "99s"),
            (119, "2m"),
            (3_599, "1h"),
            (14_340, "3h59m"),
            (14_399, "4h"),
            (64_000, "18h"),
            (255_000, "71h"),
            (345_000, "4d"),
        ] {
            assert_eq!(brief(Duration::from_secs(seconds)), expected);
        }
    }
}
