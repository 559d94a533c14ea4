//! May this parent continue? A pure function of facts that were read elsewhere.

use std::time::Duration;

use agentctl_journal::Journal;
use agentctl_journal::internal::{
    AutoContinue, Continuation, Ending, Execution, ExecutionId, FailureCode, Liveness, OwnerLock,
    Schedule, State, StoredPhase, Timestamp, WaitingFor, milliseconds,
};

/// The automatic turn only collects and reports, so it need not run for long.
pub const MAX_AUTOMATIC_TURN: Duration = Duration::from_secs(30 * 60);
/// A hold leaves a quarter of the time to the parent's deadline for the turn, and at most this.
const MAX_TIME_RESERVED: Duration = Duration::from_secs(5 * 60);

/// What an owner can do if its execution leaves a child outstanding.
#[derive(Debug)]
pub enum Offer {
    /// The user turned automatic continuation off.
    Disabled,
    /// It cannot resume the session, for this reason.
    Unavailable(String),
    /// It can resume the session. It already holds the new turn's lock, so that turn has an owner
    /// from the moment it is recorded.
    Successor(OwnerLock),
}

impl Offer {
    /// Picks an ID for the successor, and becomes its owner.
    pub fn lock(journal: &Journal) -> Self {
        match ExecutionId::generate().and_then(|id| journal.side_files().lock_owner(id)) {
            Ok(Some(lock)) => Self::Successor(lock),
            Ok(None) => Self::Unavailable("the successor's ID was taken".into()),
            Err(error) => Self::Unavailable(format!("cannot lock the successor: {error}")),
        }
    }
}

/// Decides for a parent whose check finished and found a child outstanding. The first match wins.
pub fn decide(parent: &Execution, ending: &Ending, offer: &Offer, now: Timestamp) -> AutoContinue {
    use FailureCode::{Cancelled, DeadlineExceeded, OwnerLost};
    let failure = ending.failure.as_ref().map(|failure| failure.code);
    let cut_off = matches!(failure, Some(Cancelled | OwnerLost | DeadlineExceeded))
        || parent.deadline_at.is_some_and(|deadline| deadline <= now);
    match offer {
        _ if parent.automatic_predecessor().is_some() => AutoContinue::SuppressedRecursive,
        _ if cut_off => AutoContinue::ParentNotCompleted,
        Offer::Disabled => AutoContinue::Disabled,
        Offer::Unavailable(_) => AutoContinue::Unavailable,
        Offer::Successor(_) => AutoContinue::Attempted,
    }
}

/// Builds the automatic turn's record. It joins `parent`'s own scope, so whoever launched `parent`
/// must also collect this turn, which has the final answer.
pub fn successor(parent: &Execution, id: ExecutionId, now: Timestamp) -> Execution {
    let longest = longest_automatic_turn(parent);
    // Its 30 minutes count from when it gets its slot.
    let is_queued = parent.schedule().needs_slot() && parent.remote.is_none();
    let timeout_ms = if is_queued { longest.map(milliseconds) } else { None };
    let latest = if is_queued { None } else { longest.map(|longest| now.after(longest)) };
    // It is never retried. It keeps `retries` because they also make it wait for a usage limit.
    let schedule = Schedule { timeout_ms, retry_delay_ms: None, ..parent.schedule().clone() };
    Execution {
        state: if is_queued { State::Waiting } else { State::Starting },
        phase: is_queued.then_some(StoredPhase::waiting_for_slot(now)),
        schedule: schedule.stored(),
        labels: parent.labels.clone(),
        cwd: parent.directory().map(Into::into),
        repository: parent.repository.clone(),
        workspace: parent.workspace.as_ref().and_then(|it| it.for_next_turn(parent.directory())),
        scope: parent.scope,
        parent: parent.parent,
        parent_created_at: parent.parent_created_at,
        caller: parent.caller.clone(),
        subagent: parent.subagent,
        depth: parent.depth,
        continues: Some(Continuation {
            first_turn: parent.first_turn(),
            previous_turn: parent.id,
            automatic: true,
        }),
        deadline_at: parent.deadline_at.into_iter().chain(latest).min(),
        omit_result: parent.omit_result,
        embedded: parent.embedded,
        sandbox: parent.sandbox.clone(),
        recipe: parent.recipe.clone(),
        session: parent.session.clone(),
        ..Execution::new(id, parent.name.clone(), parent.adapter.clone(), parent.input_digest, now)
    }
}

/// The limit on the automatic turn of this turn's launch. One that ends with a check and its repairs
/// does more than report, so it has only the launch's own deadline.
fn longest_automatic_turn(turn: &Execution) -> Option<Duration> {
    turn.settings().verify.is_none().then_some(MAX_AUTOMATIC_TURN)
}

/// When the automatic turn of `parent` has to start, if it is held from `now` for `longest`.
pub fn end_of_hold(parent: &Execution, longest: Duration, now: Timestamp) -> Timestamp {
    let leaving_time =
        |deadline: Timestamp| deadline.before((deadline.since(now) / 4).min(MAX_TIME_RESERVED));
    parent.deadline_at.map(leaving_time).into_iter().fold(now.after(longest), Timestamp::min)
}

/// Makes the automatic turn of `parent` a held one. Its 30 minutes do not run until it starts.
pub fn mark_held(turn: &mut Execution, parent: &Execution, until: Timestamp) {
    let since = turn.created_at;
    turn.enter(StoredPhase::Waiting { reason: WaitingFor::Children, since, until: Some(until) });
    turn.held_until = Some(until);
    turn.deadline_at = parent.deadline_at;
}

/// Notes that the work started `at` this time, from which the time of held or queued work counts.
pub fn mark_started(execution: &mut Execution, at: Timestamp) {
    execution.attention = None;
    execution.enter(StoredPhase::Running { since: at });
    execution.started_at = Some(at);
    execution.deadline_at = deadline_from(execution, at);
}

/// The deadline of work that starts at `start`.
pub fn deadline_from(execution: &Execution, start: Timestamp) -> Option<Timestamp> {
    let automatic =
        execution.automatic_predecessor().and_then(|_| longest_automatic_turn(execution));
    let own = automatic.or(execution.schedule().timeout_ms.map(Duration::from_millis));
    execution.deadline_at.into_iter().chain(own.map(|time| start.after(time))).min()
}

/// Whether this is a held turn that is still waiting or running. Until it ends or loses its owner,
/// the children of its session and the turn before it need nobody else.
pub fn is_live_held_turn(turn: &Execution, liveness: Liveness) -> bool {
    turn.held_until.is_some() && !turn.state.is_terminal() && liveness == Liveness::Alive
}
