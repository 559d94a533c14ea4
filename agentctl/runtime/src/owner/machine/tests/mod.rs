//! The state machine with a fake clock, and no process or journal.

mod background;
mod requests;
mod rules;
mod simulation;

use std::time::{Duration, Instant};

use agentctl_guard::internal::{mark_held, successor};
use agentctl_harness::BackgroundCommand;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Answer, ContentSource, Control, ControlKind, Digest, Ending, Execution, Failure, FailureCause,
    FailureCode, Name, Schedule, Session, StopReason, StoredPhase, Timestamp,
};
use serde_json::json;

use super::{AttemptEnd, Event, Now, Sighting, failure_of};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

fn noon() -> Timestamp {
    "2026-01-31T12:00:00Z".parse().unwrap()
}

impl Now {
    fn at_noon() -> Self {
        Self { wall: noon(), steady: Instant::now() }
    }

    fn pass(&mut self, time: Duration) {
        self.wall = self.wall.after(time);
        self.steady += time;
    }
}

/// A command that was admitted at noon.
fn command(schedule: Schedule) -> Execution {
    let id = ExecutionId::generate().unwrap();
    let mut work =
        Execution::new(id, "work".into(), Name::builtin("process"), Digest::of(b""), noon());
    if schedule.needs_slot() {
        work.enter(StoredPhase::waiting_for_slot(noon()));
    }
    Execution { schedule: schedule.stored(), ..work }
}

/// Makes `work` a turn of Claude Code that has a check, and a session to resume.
fn with_check(repairs: u32, work: Execution) -> Execution {
    let check = json!({"command": "make test", "repairs": repairs});
    let recipe = json!({"harness": "claude", "executable": "/claude", "cwd": "/", "check": check});
    let adapter = Name::builtin("claude");
    let session = Some(Box::new(Session::new(adapter.clone(), "a-session".parse().unwrap())));
    Execution { adapter, recipe: serde_json::from_value(recipe).unwrap(), session, ..work }
}

fn check_ended(status: i32, stopped_for: Option<StopReason>) -> Event {
    let own_failure = if status == 0 { None } else { nonzero_exit() };
    let failure = stopped_for.and_then(failure_of).or(own_failure);
    let ending = Ending { failure, native_exit_code: Some(status), ..Ending::default() };
    Event::AttemptEnded(Box::new(AttemptEnd { ending, ..AttemptEnd::default() }))
}

fn in_pool() -> Schedule {
    Schedule { pool: Some(Name::builtin("pool")), ..Schedule::default() }
}

fn automatic_turn(parent: &Execution, is_held: bool, now: Timestamp) -> Execution {
    let mut turn = successor(parent, ExecutionId::generate().unwrap(), now);
    if is_held {
        mark_held(&mut turn, parent, now.after(HOUR));
    }
    turn
}

fn cancel() -> Event {
    Event::Control(Control::new(ControlKind::Cancel, noon()))
}

fn go_now(sent_at: Timestamp) -> Event {
    Event::Control(Control::new(ControlKind::GoNow, sent_at))
}

fn attempt_ended(answer: &str, failure: Option<Failure>) -> Event {
    let answer = Some(Answer::new(answer, ContentSource::Stdout));
    let ending = Ending { answer, failure, ..Ending::default() };
    Event::AttemptEnded(Box::new(AttemptEnd { ending, ..AttemptEnd::default() }))
}

fn usage_limit(resets_at: Option<Timestamp>) -> Option<Failure> {
    let failure = Failure::new(FailureCode::NonzeroExit, "You've hit your limit.");
    Some(Failure { resets_at, ..failure.caused_by(FailureCause::UsageLimit) })
}

fn nonzero_exit() -> Option<Failure> {
    Some(Failure::new(FailureCode::NonzeroExit, "it exited with 1"))
}

/// The model hears of the end of each but the one with the id `unheard`.
fn background_command(id: &str) -> BackgroundCommand {
    let wakes_model = id != "unheard";
    BackgroundCommand { id: id.into(), line: id.into(), is_process: true, wakes_model }
}

/// Only the command with the id `server` listens.
fn sighting(command: BackgroundCommand) -> Sighting {
    Sighting { listens: command.id == "server", pid: Some(7), command }
}
