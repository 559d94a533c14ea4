//! From the start of a process to its end, and from a failed attempt to the wait for the next.

use std::mem;
use std::time::{Duration, Instant};

use agentctl_guard::internal::mark_started;
use agentctl_journal::internal::{
    Ending, LogOffsets, StopReason, StoredPhase, Timestamp, WaitingFor,
};

use super::background::Background;
use super::limit::LimitVerdict;
use super::retry::{self, Failed, Retry};
use super::waiting::Waiting;
use super::{AttemptEnd, Effect, Now, Output, Phase, Role, State, Turn};

/// From the start of a stop to KILL.
pub(super) const KILL_GRACE: Duration = Duration::from_secs(5);
/// How long a process may stay after its driver has said that the turn is over, or after it has
/// been asked to end the turn.
pub(super) const EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long the descendants of a process that has exited may delay its outcome. Those that are
/// still there afterwards are its strays.
pub(super) const DRAIN_GRACE: Duration = Duration::from_secs(1);
/// A probe that takes this long is stuck.
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);
/// No signal reports the end of a process that is not our child, so a stop has to poll.
const STOP_POLL: Duration = Duration::from_millis(25);

#[derive(Debug, Clone, Copy)]
pub(super) struct Process {
    role: Role,
    /// When it is to be stopped whatever the deadline says, and why.
    stop_at: Option<(Instant, StopReason)>,
    /// Once it has exited, until when its pipes are still read.
    drain_until: Option<Instant>,
    /// Exit and end of output are separate events, and may come in either order.
    is_output_closed: bool,
    /// While it has strays, when to look whether they have gone.
    look_for_strays_at: Option<Instant>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Stop {
    reason: StopReason,
    /// `None` until it is known whether the process gets a grace, and again once TERM is sent.
    terminate_at: Option<Instant>,
    /// `None` once there is nothing left to kill.
    kill_at: Option<Instant>,
    /// When to look for survivors.
    look_at: Instant,
}

impl Process {
    pub(super) fn new(role: Role, stop_at: Option<(Instant, StopReason)>) -> Self {
        Self { role, stop_at, drain_until: None, is_output_closed: false, look_for_strays_at: None }
    }

    fn has_exited(&self) -> bool {
        self.drain_until.is_some()
    }

    fn is_over(&self, now: Instant) -> bool {
        let has_left_nothing = self.is_output_closed && self.look_for_strays_at.is_none();
        self.drain_until.is_some_and(|until| has_left_nothing || until <= now)
    }

    /// When to look again at a process that has exited.
    fn drain_timer(&self) -> Option<Instant> {
        let until = self.drain_until?;
        Some(self.look_for_strays_at.map_or(until, |at| at.min(until)))
    }

    fn look_for_strays_if_due(&mut self, now: Instant, effects: &mut Vec<Effect>) {
        if self.look_for_strays_at.is_some_and(|at| at <= now) {
            self.look_for_strays_at = Some(now + STOP_POLL);
            effects.push(Effect::LookForStrays);
        }
    }

    /// The next moment that matters on the steady clock, and the next on the wall clock.
    pub(super) fn timers(
        &self,
        deadline: Option<Timestamp>,
        background: &Background,
    ) -> (Option<Instant>, Option<Timestamp>) {
        if let Some(until) = self.drain_timer() {
            return (Some(until), None);
        }
        let (look_at, wait_until) = background.timers();
        let stop_at = self.stop_at.map(|(at, _)| at);
        (stop_at.into_iter().chain(look_at).min(), deadline.into_iter().chain(wait_until).min())
    }
}

impl Stop {
    pub(super) fn timer(&self, process: &Process) -> Option<Instant> {
        match self.kill_at {
            Some(_) => Some(self.look_at),
            None => process.drain_timer(),
        }
    }
}

impl State {
    fn process(&mut self) -> Option<&mut Process> {
        match &mut self.phase {
            Phase::Running(process) | Phase::Stopping(process, _) => Some(process),
            _ => None,
        }
    }

    pub(super) fn process_spawned(&mut self, role: Role, now: Now) {
        let mut stop_at = None;
        match role {
            Role::Probe => stop_at = Some((now.steady + PROBE_TIMEOUT, StopReason::Abort)),
            Role::Check => {}
            Role::Work => {
                self.turn.result.started_at.get_or_insert(now.wall);
                self.note_start(now.wall, now);
                let running = StoredPhase::Running { since: now.wall };
                self.recorder.update(now.steady, |progress| progress.phase = Some(running));
            }
        }
        self.phase = Phase::Running(Process::new(role, stop_at));
        self.background = Background::default();
    }

    /// The first start fixes the deadline of all attempts.
    pub(super) fn note_start(&mut self, at: Timestamp, now: Now) {
        if self.turn.work.started_at.is_none() {
            mark_started(&mut self.turn.work, at);
            self.turn.deadline = self.turn.work.deadline_at;
            self.recorder.update(now.steady, |progress| progress.started_at = Some(at));
        }
    }

    pub(super) fn take_output(&mut self, output: Output, now: Now) {
        match output {
            Output::Session(session) => self.recorder.update(now.steady, |progress| {
                progress.session.get_or_insert(session);
            }),
            Output::Attention(request) => {
                self.recorder.update(now.steady, |progress| progress.attention = request);
            }
            Output::Request(news) => self.take_request_news(news, now),
            Output::CalledTool => self.turn.has_worked = true,
            Output::Background(commands) => self.background_listed(commands, now),
            Output::BackgroundEnded(end) => self.background_ended(&end),
            Output::TurnOver => self.expect_exit(true, now),
            Output::Abort => self.stop(StopReason::Abort, false, now),
        }
    }

    /// The turn is over. A process that may yet exit by itself is given time for that.
    pub(super) fn expect_exit(&mut self, may_exit_by_itself: bool, now: Now) {
        let grace = if may_exit_by_itself { EXIT_GRACE } else { Duration::ZERO };
        if let Some(process) = self.process() {
            process.stop_at.get_or_insert((now.steady + grace, StopReason::Lingered));
        }
    }

    pub(super) fn output_closed(&mut self, now: Now) {
        if let Some(process) = self.process() {
            process.is_output_closed = true;
        }
        self.look_for_survivors_now(now);
    }

    pub(super) fn strays_found(&mut self, now: Now) {
        if let Some(process) = self.process() {
            process.look_for_strays_at = Some(now.steady + STOP_POLL);
        }
    }

    pub(super) fn no_strays(&mut self) {
        if let Some(process) = self.process() {
            process.look_for_strays_at = None;
        }
    }

    pub(super) fn process_exited(&mut self, now: Now) {
        if let Some(process) = self.process() {
            process.drain_until.get_or_insert(now.steady + DRAIN_GRACE);
        }
        self.look_for_survivors_now(now);
    }

    /// Usually none are left once the process or its pipes have ended, so the stop need not wait.
    fn look_for_survivors_now(&mut self, now: Now) {
        if let Phase::Stopping(_, stop) = &mut self.phase {
            stop.look_at = now.steady;
        }
    }

    pub(super) fn advance_running(&mut self, is_caught_up: bool, now: Now) {
        let Phase::Running(process) = self.phase else { return };
        let reason = match (self.reason_to_end(now), process.stop_at) {
            // A cancel also stops the descendants of a process that has exited.
            (Some(StopReason::Cancel), _) => Some(StopReason::Cancel),
            _ if process.has_exited() => None,
            // If the owner has stalled, the next event may say that the work ended in time.
            _ if !is_caught_up => None,
            // A deadline cuts the grace of a finished turn short, but does not fail that turn.
            (Some(_), Some((_, StopReason::Lingered))) => Some(StopReason::Lingered),
            (Some(reason), _) => Some(reason),
            (None, Some((at, reason))) if at <= now.steady => Some(reason),
            (None, _) => None,
        };
        if let Some(reason) = reason {
            // An agent that is asked first can end its tools and save its session.
            self.stop(reason, true, now);
        } else if process.is_over(now.steady) && process.role == Role::Check {
            // Nobody would collect what a check has left running, such as a test's helper.
            self.stop(StopReason::Abort, false, now);
        } else if process.is_over(now.steady) {
            self.collect(None);
        } else if is_caught_up && !process.has_exited() {
            // A message may end the wait for background commands, so it comes first.
            if process.stop_at.is_none() && self.advance_messages(process.role, now) {
                return;
            }
            self.advance_background(now);
        } else if let Phase::Running(process) = &mut self.phase {
            process.look_for_strays_if_due(now.steady, &mut self.effects);
        }
    }

    pub(super) fn stop(&mut self, reason: StopReason, asks_first: bool, now: Now) {
        let Phase::Running(process) = self.phase else { return };
        let stop = Stop {
            reason,
            terminate_at: None,
            kill_at: Some(now.steady + KILL_GRACE),
            look_at: now.steady + STOP_POLL,
        };
        self.phase = Phase::Stopping(process, stop);
        // A CLI that is only slow to exit has ended its turn, and what that turn left is adopted.
        let reaches_strays = matches!(reason, StopReason::Cancel | StopReason::Deadline);
        self.effects.push(Effect::BeginStop { asks_first, reaches_strays });
        if process.role == Role::Work {
            let stopping = StoredPhase::Stopping { reason, since: now.wall };
            self.recorder.update(now.steady, |progress| progress.phase = Some(stopping));
        }
    }

    pub(super) fn stop_begun(&mut self, was_asked: bool, now: Now) {
        if let Phase::Stopping(_, stop) = &mut self.phase {
            let grace = if was_asked { EXIT_GRACE } else { Duration::ZERO };
            stop.terminate_at = Some(now.steady + grace);
        }
    }

    pub(super) fn no_survivors(&mut self) {
        if let Phase::Stopping(_, stop) = &mut self.phase {
            stop.terminate_at = None;
            stop.kill_at = None;
        }
    }

    pub(super) fn advance_stopping(&mut self, now: Now) {
        let Phase::Stopping(process, stop) = &mut self.phase else { return };
        if stop.terminate_at.take_if(|at| process.has_exited() || *at <= now.steady).is_some() {
            self.effects.push(Effect::Terminate);
        }
        if stop.kill_at.is_some() && stop.look_at <= now.steady {
            stop.look_at = now.steady + STOP_POLL;
            // The look also finds the groups that were made meanwhile, so it comes before KILL.
            self.effects.push(Effect::LookForSurvivors);
            if stop.kill_at.take_if(|at| *at <= now.steady).is_some() {
                self.effects.push(Effect::Kill);
            }
        }
        if stop.kill_at.is_none() && process.is_over(now.steady) {
            let reason = stop.reason;
            self.collect(Some(reason));
        } else {
            process.look_for_strays_if_due(now.steady, &mut self.effects);
        }
    }

    fn collect(&mut self, stopped_for: Option<StopReason>) {
        self.phase = Phase::Collecting(stopped_for);
        self.effects.push(Effect::Collect(stopped_for));
    }

    pub(super) fn attempt_ended(&mut self, mut end: AttemptEnd, now: Now) {
        if !self.turn.is_checking {
            self.round_ended(&mut end, now);
        }
        let AttemptEnd { mut ending, session, stdout_offset, log_ends } = end;
        self.forget_requests(now);
        if mem::take(&mut self.turn.is_checking) {
            return self.check_ended(ending, now);
        }
        self.keep_answer_before_repair(&mut ending);
        let result = &mut self.turn.result;
        keep_warnings(mem::take(&mut result.ending), &mut ending);
        result.ending = ending;
        result.session = session.or(result.session.take());
        if self.turn.work.further_attempts() > 0 {
            let began = self.turn.attempt_began;
            result.attempts.push(result.ending.attempt(began, now.wall, stdout_offset));
            // An attempt that could not even be spawned uses up time too.
            if result.ending.failure.is_some() {
                self.note_start(began, now);
            }
        }
        let limit = self.weigh_usage_limit(now);
        let Turn { work, result, has_worked, limit_waits, .. } = &self.turn;
        let Some(failure) = result.ending.failure.as_ref() else { return self.turn_completed(now) };
        let attempts =
            result.attempts.iter().filter(|it| !it.has_failed_its_check()).count().max(1);
        let session = result.session.as_ref().or(work.session.as_deref());
        let failed = Failed {
            failure,
            attempts,
            limit,
            free_attempts: limit_waits + u32::from(self.turn.has_lost_empty_session),
            session,
            has_worked: *has_worked,
        };
        let retry = match retry::decide(work, &failed, now.wall) {
            Some(retry) if retry.session.is_some() || !self.needs_its_session() => retry,
            _ => {
                self.prompt_unconfirmed(false, now);
                return self.conclude();
            }
        };
        let is_session_dropped = retry.session.is_none();
        let next = match limit {
            LimitVerdict::WaitUntil(at) => format!("waits for a usage limit until {at:.0}"),
            _ => format!("is in {:.1} s", retry.delay.as_secs_f64()),
        };
        let note = format!("attempt {attempts} failed, and the next {next}: {}", failure.message);
        self.effects.push(Effect::BackOff(note));
        self.prompt_unconfirmed(is_session_dropped, now);
        self.wait_for_retry(retry, log_ends, now);
    }

    /// A new session could make nothing of the prompt of a repair, and would lack the messages that
    /// this one has had.
    fn needs_its_session(&self) -> bool {
        self.is_repairing() || self.turn.messages.is_any_delivered
    }

    fn wait_for_retry(&mut self, retry: Retry, log_ends: LogOffsets, now: Now) {
        let Retry { reason, delay, session, has_lost_empty_session } = retry;
        self.turn.has_lost_empty_session |= has_lost_empty_session;
        if reason == WaitingFor::UsageLimit {
            self.turn.limit_waits += 1;
            self.stop_clock_of_automatic_turn(now);
        }
        let until = now.wall.after(delay);
        self.turn.work.session = session.clone().map(Box::new);
        self.turn.result.session = session.clone();
        self.recorder.update(now.steady, |progress| {
            progress.phase =
                Some(StoredPhase::Waiting { reason, since: now.wall, until: Some(until) });
            progress.attempts = self.turn.result.attempts.clone();
            progress.retry_offsets = Some(log_ends);
            progress.session = session;
            progress.attention = None;
        });
        self.recorder.schedule_write(now.steady);
        self.phase = Phase::Waiting(Waiting::Retry { until, is_recorded: false });
    }
}

/// What an attempt was refused or left undone still counts when a later one completes.
pub(super) fn keep_warnings(earlier: Ending, later: &mut Ending) {
    later.shortfalls = earlier.shortfalls.followed_by(mem::take(&mut later.shortfalls));
    later.left_running.splice(..0, earlier.left_running);
    for notice in earlier.notices {
        if !later.notices.contains(&notice) {
            later.notices.push(notice);
        }
    }
}
