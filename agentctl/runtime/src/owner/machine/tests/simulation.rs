//! Runs the state machine against a model of its surroundings, which answers each effect late, in
//! any order and often with a failure. Cancels, signals and jumps of the clock come at any moment.

mod limits;
mod messages;
mod verifying;

use std::collections::{BTreeSet, VecDeque};

use agentctl_guard::internal::Release;
use agentctl_journal::internal::TurnResult;

use super::*;
use crate::owner::machine::{
    Check, Commit, Effect, Output, Role, Signal, Slot, State, WriteFailure, step,
};

const SEEDS: u64 = 2000;
/// After this many steps a cancel is recorded, without a signal, and nothing fails any more.
const STEPS_OF_CHAOS: usize = 400;
/// From then on, a run that takes this many is going round in circles.
const STEPS_TO_END: usize = 2000;

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed ^ (mixed >> 31)) % limit as u64) as usize
    }

    fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }
}

struct Process {
    role: Role,
    has_exited: bool,
    /// Only KILL ends it.
    is_hung: bool,
    /// The background commands that the machine has last been told of.
    background: Vec<BackgroundCommand>,
}

/// What has happened to the present turn.
#[derive(Default)]
struct Turn {
    attempts: u32,
    has_succeeded: bool,
    last_answer: Option<String>,
    result: Option<TurnResult>,
    checks: verifying::Checks,
    limits: limits::Limits,
    messages: messages::Messages,
    is_kept: bool,
    is_committed: bool,
}

struct World {
    seed: u64,
    dice: Dice,
    now: Now,
    /// The latest time of day so far, since the clock may be set back.
    latest_time: Timestamp,
    is_calm: bool,
    is_steered: bool,
    /// Each entry is events that come together and in order. Entries overtake each other.
    answers: Vec<Vec<Event>>,
    turn: Turn,
    process: Option<Process>,
    has_slot: bool,
    /// The end of the stored pause that holds this work back.
    paused_until: Option<Timestamp>,
    /// In all turns together.
    repairs: u32,
    is_cancel_recorded: bool,
    /// The cancel was recorded while the work waited, or the owner has been told of one.
    must_not_spawn: bool,
    is_terminated: bool,
    /// The kinds of effect, and the other notable things, that have come up.
    seen: BTreeSet<String>,
}

impl World {
    #[track_caller]
    fn require(&self, holds: bool, otherwise: &str) {
        assert!(holds, "seed {}: {otherwise}", self.seed);
    }

    fn mishap(&mut self, chances: usize) -> bool {
        !self.is_calm && self.dice.one_in(chances)
    }

    fn answer(&mut self, event: Event) {
        self.answers.push(vec![event]);
    }

    fn carry_out(&mut self, effect: Effect, work: &Execution) {
        let name = format!("{effect:?}");
        self.seen.insert(name.split(|c: char| !c.is_alphabetic()).next().unwrap().into());
        match effect {
            Effect::CheckRecord { .. } if self.mishap(5) => {
                self.answer(Event::Checked(Check::Busy))
            }
            Effect::CheckRecord { .. } => {
                let controls =
                    self.turn.messages.events().chain(self.is_cancel_recorded.then(cancel));
                self.answers.push(controls.chain([Event::Checked(Check::Done)]).collect());
            }
            Effect::Record(_) => {
                let failure = [WriteFailure::Temporary, WriteFailure::Other][self.dice.below(2)];
                let result = if self.mishap(3) { Err(failure) } else { Ok(()) };
                self.answer(Event::Recorded(result));
            }
            Effect::PassAnswer(..) => self.require(false, "nobody has answered"),
            Effect::Hold => {
                self.require(!self.has_slot, "a held turn has a slot");
                let release = if self.dice.one_in(3) { Release::Skip } else { Release::Start };
                self.answer(Event::HoldEnded(release));
            }
            Effect::BeginPause { until } => self.begin_pause(until),
            Effect::EndPause { .. } => self.end_pause(),
            Effect::PassPause => self.paused_until = None,
            Effect::SeekSlot if self.is_paused() => self.hold_back(),
            Effect::SeekSlot if self.mishap(30) => {
                self.answer(Event::Slot(Slot::Refused(Failure::new(FailureCode::SpawnFailed, ""))));
            }
            Effect::SeekSlot if self.dice.one_in(2) => {
                self.answer(Event::Slot(Slot::NotYet(10 * SECOND)));
            }
            Effect::SeekSlot => {
                self.has_slot = true;
                self.answer(Event::Slot(Slot::Granted));
            }
            Effect::LeaveQueue => {
                self.require(self.process.is_none(), "a slot is freed while its process runs");
                self.require(!self.turn.limits.owes_pause, "a slot is freed before the pause");
                self.has_slot = false;
            }
            Effect::PrepareWorkspace => {
                let failure = Failure::new(FailureCode::SpawnFailed, "no worktree");
                let result = if self.mishap(20) { Err(failure) } else { Ok(()) };
                self.answer(Event::Prepared(result));
            }
            Effect::Spawn { .. } => self.spawn(work),
            Effect::LookAtBackground(commands) => {
                self.require(self.process.is_some(), "a process that is over is looked at");
                let sightings = commands.into_iter().map(sighting).collect();
                self.answer(Event::BackgroundSeen { sightings, limit: 2 * SECOND });
            }
            Effect::StopWaiting { servers } => self.stop_waiting(&servers),
            Effect::BeginStop { asks_first, .. } => {
                let was_asked = asks_first && self.dice.one_in(2);
                self.answer(Event::StopBegun { was_asked });
            }
            Effect::Terminate if self.process.as_ref().unwrap().is_hung => {}
            Effect::Terminate | Effect::Kill => self.end_process(),
            Effect::LookForSurvivors => {
                if self.process.as_ref().unwrap().has_exited {
                    self.answer(Event::NoSurvivors);
                }
            }
            Effect::LookForStrays => {
                if self.dice.one_in(20) {
                    self.answer(Event::NoStrays);
                }
            }
            Effect::Collect(stop) => self.collect(stop, work),
            Effect::Message(effect) => self.carry_out_message(effect),
            Effect::Verify(effect) => self.verify(effect, work),
            Effect::Conclude(result) => self.answer(Event::Concluded(result)),
            Effect::Commit(result) => {
                self.require(self.process.is_none(), "a turn is committed while it runs");
                self.require(self.turn.result.is_none(), "a turn has two results");
                self.check_result(&result, work);
                self.turn.result = Some(*result);
                self.commit(work);
            }
            Effect::CommitAgain => self.commit(work),
            Effect::WakeHold
            | Effect::AdoptCommands(_)
            | Effect::InterruptJob
            | Effect::BackOff(_)
            | Effect::AnnounceWait(_)
            | Effect::ForgetText(_)
            | Effect::TidyUp { .. } => {}
        }
    }

    fn spawn(&mut self, work: &Execution) {
        let schedule = work.schedule();
        let is_over = self.turn.has_succeeded || self.turn.result.is_some();
        self.require(self.process.is_none() && !is_over, "a turn runs twice");
        self.require(
            self.turn.attempts
                <= schedule.retries + self.turn.checks.repairs + self.turn.limits.met
                || self.turn.messages.continues_attempt,
            "a turn runs too often",
        );
        self.require(self.has_slot || !schedule.needs_slot(), "it runs without a slot");
        self.check_limit_is_over();
        self.require(!self.must_not_spawn, "cancelled work is spawned");
        let is_late = work.deadline_at.is_some_and(|at| at <= self.now.wall);
        self.require(!is_late, "work is spawned after its deadline");

        let role = if self.dice.one_in(4) { Role::Probe } else { Role::Work };
        let is_hung = self.dice.one_in(8);
        self.process = Some(Process { role, has_exited: false, is_hung, background: Vec::new() });
        let in_prompt = self.turn.messages.process_started(role);
        self.answers.push(in_prompt.into_iter().chain([Event::Spawned(role)]).collect());
    }

    fn stop_waiting(&mut self, servers: &[Sighting]) {
        let listed = std::mem::take(&mut self.process.as_mut().unwrap().background);
        self.require(!listed.is_empty(), "a CLI is told to exit while its model works");
        let is_running_server = |it: &Sighting| it.listens && listed.contains(&it.command);
        self.require(servers.iter().all(is_running_server), "a command passes for a server");
        let was_asked = self.dice.one_in(2);
        self.answer(Event::WaitStopped { was_asked });
    }

    fn end_process(&mut self) {
        let Some(process) = self.process.as_mut().filter(|it| !it.has_exited) else { return };
        process.has_exited = true;
        let strays = self.dice.one_in(4).then_some(Event::StraysFound);
        self.answers.push(strays.into_iter().chain([Event::Exited]).collect());
        // Otherwise a descendant holds its pipes.
        if !self.dice.one_in(4) {
            self.answer(Event::OutputClosed);
        }
    }

    fn collect(&mut self, stop: Option<StopReason>, work: &Execution) {
        let forced = stop.and_then(failure_of);
        let process = self.process.take().unwrap();
        self.require(process.has_exited, "a process is left running");
        // The loop has delivered all that concerns a process before it starts the next.
        self.answers.retain(|events| {
            use Event::{NoStrays, NoSurvivors, OutputClosed, StopBegun, WaitStopped};
            !matches!(
                events[0],
                NoStrays
                    | NoSurvivors
                    | OutputClosed
                    | StopBegun { .. }
                    | WaitStopped { .. }
                    | Event::Output(_)
            )
        });
        if process.role == Role::Check {
            return self.end_check(stop);
        }
        if process.role == Role::Probe && forced.is_none() {
            return self.answer(Event::ProbeAnswered);
        }
        if !std::mem::take(&mut self.turn.messages.continues_attempt) {
            self.turn.attempts += 1;
        }
        let own_failure = nonzero_exit().map(|it| it.retryable(work.recipe.is_some()));
        let failure = if self.dice.one_in(2) { forced } else { forced.or(own_failure) };
        // An interrupt is expected to fail its round, so that failure is not looked at.
        let is_interrupted = stop == Some(StopReason::Interrupt);
        let failure = if is_interrupted { failure } else { self.perhaps_limited(failure, work) };
        let answer = format!("answer {}", self.turn.attempts);
        self.turn.has_succeeded = failure.is_none();
        self.turn.messages.process_ended(failure.is_none());
        self.answer(attempt_ended(&answer, failure));
        self.turn.last_answer = Some(answer);
    }

    fn check_result(&mut self, result: &TurnResult, work: &Execution) {
        let Ending { answer, failure, .. } = &result.ending;
        if let Some(last) = &self.turn.last_answer {
            let has_answer = answer.as_ref().is_some_and(|it| it.bytes.ends_with(last.as_bytes()));
            self.require(has_answer, "an answer is lost");
            let is_overruled = failure.is_some() && work.check().is_some();
            let is_kept = failure.is_none() == self.turn.has_succeeded;
            self.require(is_kept || is_overruled, "the verdict is changed");
        } else {
            self.require(failure.is_some() || work.held_until.is_some(), "a success never ran");
        }
        self.check_evidence(result, work);
        self.check_messages(result);
        let listed = if work.further_attempts() > 0 { self.turn.attempts } else { 0 };
        self.require(result.attempts.len() == listed as usize, "an attempt is lost");
        self.seen.extend(failure.iter().map(|failure| failure.code.to_string()));
    }

    fn commit(&mut self, work: &Execution) {
        self.require(!self.turn.is_committed, "a turn is committed twice");
        if self.mishap(3) {
            return self.answer(Event::Commit(Commit::Failed));
        }
        self.turn.is_committed = true;
        let is_continued = work.continues.is_none()
            && !self.is_cancel_recorded
            && (self.turn.checks.is_deferred || self.dice.one_in(2));
        let turn = automatic_turn(work, !self.dice.one_in(3), self.now.wall);
        let successor = is_continued.then(|| Box::new(turn));
        self.answer(Event::Commit(Commit::Done { had_open_children: is_continued, successor }));
    }

    /// The process that the machine has been told of, while it runs.
    fn is_process_live(&self) -> bool {
        let is_announced = !self.answers.iter().any(|it| matches!(it[..], [.., Event::Spawned(_)]));
        is_announced && self.process.as_ref().is_some_and(|process| !process.has_exited)
    }

    /// Something that nobody has asked for, now and then.
    fn disturb(&mut self) -> Option<Event> {
        match self.dice.below(250) {
            0 => self.record_cancel(),
            1 => return Some(Event::Signal(Signal::Terminate)),
            2 => self.now.wall = self.now.wall.after(HOUR),
            3 => self.now.wall = self.now.wall.before(MINUTE),
            4..14 => return Some(Event::Signal(Signal::Look)),
            14..30 if self.is_process_live() => {
                let asks = Output::Attention(Some("May I?".into()));
                let outputs = [asks, Output::Attention(None), Output::TurnOver, Output::Abort];
                return Some(Event::Output(outputs[self.dice.below(outputs.len())].clone()));
            }
            30..70 if self.is_process_live() && !self.process.as_ref()?.is_hung => {
                self.end_process()
            }
            70..100 if self.is_process_live() => {
                let ids = ["server", "build", "tests"].into_iter().filter(|_| self.dice.one_in(2));
                let commands: Vec<_> = ids.map(background_command).collect();
                self.process.as_mut()?.background = commands.clone();
                return Some(Event::Output(Output::Background(commands)));
            }
            100..115 if self.is_steered => self.send_message(),
            115..175
                if self.is_steered
                    && self.is_process_live()
                    && self.process.as_ref()?.role == Role::Work =>
            {
                return Some(self.receipt());
            }
            175..178 => return Some(self.ask_to_go_now()),
            _ => {}
        }
        None
    }

    fn record_cancel(&mut self) {
        self.is_cancel_recorded = true;
        let is_waiting = |it: &Vec<Event>| {
            matches!(it[0], Event::Slot(_) | Event::HoldEnded(_) | Event::AttemptEnded(_))
        };
        self.must_not_spawn |= self.answers.iter().any(is_waiting);
    }

    fn next_events(&mut self, state: &State) -> Vec<Event> {
        if !self.is_calm
            && let Some(event) = self.disturb()
        {
            return vec![event];
        }
        let timer = state.next_timer(self.now);
        if !self.answers.is_empty() && (timer.is_none() || !self.mishap(4)) {
            let chosen = self.dice.below(self.answers.len());
            return self.answers.swap_remove(chosen);
        }
        self.require(timer.is_some(), &format!("there is no way out of {:?}", state.phase));
        self.now.pass(timer.unwrap());
        vec![Event::Timer]
    }

    /// Notes what the machine is about to learn.
    fn deliver(&mut self, event: &Event) {
        self.latest_time = self.latest_time.max(self.now.wall);
        match event {
            Event::Control(control) => self.must_not_spawn |= control.kind == ControlKind::Cancel,
            Event::Signal(Signal::Terminate) => {
                self.must_not_spawn = true;
                self.is_terminated = true;
            }
            Event::Commit(Commit::Failed) => self.turn.is_kept = true,
            Event::Commit(Commit::Done { successor: Some(_), .. }) => {
                self.turn = Turn::default();
                // The executor drops what a look has found for the turn before.
                for events in &mut self.answers {
                    events.retain(|event| !matches!(event, Event::ControlWithText(..)));
                }
            }
            _ => {}
        }
    }
}

fn random_work(dice: &mut Dice) -> Execution {
    let schedule = if dice.one_in(2) { in_pool() } else { Schedule::default() };
    let retries = [0, 1, 3][dice.below(3)];
    let work = command(Schedule { retries, retry_delay_ms: Some(1500), ..schedule });
    let work = if dice.one_in(2) { with_check([0, 2][dice.below(2)], work) } else { work };
    Execution { deadline_at: dice.one_in(3).then(|| noon().after(20 * SECOND)), ..work }
}

/// Returns what has come up.
fn simulate(seed: u64) -> BTreeSet<String> {
    let mut dice = Dice(seed);
    let mut state = State::new(random_work(&mut dice));
    let mut world = World {
        seed,
        dice,
        now: Now::at_noon(),
        latest_time: noon(),
        is_calm: false,
        is_steered: state.work().recipe.is_some() && seed.is_multiple_of(2),
        answers: Vec::new(),
        turn: Turn::default(),
        process: None,
        has_slot: false,
        paused_until: None,
        repairs: 0,
        is_cancel_recorded: false,
        must_not_spawn: false,
        is_terminated: false,
        seen: BTreeSet::new(),
    };
    let mut events = VecDeque::new();
    let mut steps = 0;
    while !state.is_done() {
        steps += 1;
        if steps == STEPS_OF_CHAOS {
            world.is_calm = true;
            world.record_cancel();
        }
        world.require(steps < STEPS_OF_CHAOS + STEPS_TO_END, "a cancel does not end it");
        if events.is_empty() {
            events.extend(world.next_events(&state));
        }
        let event = events.pop_front().unwrap();
        world.deliver(&event);
        for effect in step(&mut state, event, world.now) {
            world.carry_out(effect, state.work());
        }
    }
    let is_safe = world.turn.is_committed || (world.turn.is_kept && world.is_terminated);
    world.require(is_safe, "an outcome is lost");
    world.seen
}

#[test]
fn in_any_order_of_events_no_turn_runs_twice_no_outcome_is_lost_and_every_state_has_a_way_out() {
    let seen: BTreeSet<_> = (0..SEEDS).flat_map(simulate).collect();
    let expected = "AnnounceWait StopWaiting BackOff CommitAgain Hold InterruptJob Kill SeekSlot \
                    WakeHold cancelled deadline_exceeded nonzero_exit spawn_failed \
                    verification_failed verified repaired deferred checked_without_agent \
                    interrupted received_within_turn round_after_passed_check message_applied \
                    message_overtaken BeginPause EndPause PassPause held_back started_after_limit";
    for name in expected.split_whitespace() {
        assert!(seen.contains(name), "no run reached {name}");
    }
}
