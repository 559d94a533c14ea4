//! Usage limits, the pauses that they cause, and "go now".

use agentctl_journal::internal::MAX_LIMIT_WAITS;

use super::*;

const DAY: Duration = Duration::from_hours(24);

/// A turn of Claude Code that has no check.
fn agent(schedule: Schedule) -> Execution {
    let mut work = with_check(0, command(schedule));
    work.recipe.as_mut().unwrap().check = None;
    work
}

fn paused(until: Timestamp) -> Event {
    Event::Slot(Slot::Paused { until, look_after: SECOND })
}

#[track_caller]
fn last_failure(mut effects: Vec<Effect>) -> Failure {
    effects.retain(|effect| !matches!(effect, Effect::BeginPause { .. }));
    committed(effects).ending.failure.unwrap()
}

impl Owner {
    /// The attempt meets a limit, and the owner gets as far as the gate. Returns the pause's end.
    #[track_caller]
    pub(super) fn meet_limit(&mut self, resets_at: Option<Timestamp>) -> Timestamp {
        let effects = self.exit("", usage_limit(resets_at));
        let [Effect::BeginPause { until }, Effect::BackOff(_), Effect::LeaveQueue] = effects[..]
        else {
            panic!("{effects:?}");
        };
        assert_eq!(self.on(Event::PauseStored), [Effect::SeekSlot]);
        assert_eq!(self.on(paused(until)), []);
        until
    }

    /// The machine sleeps until `at`, and then the gate lets the next attempt start.
    #[track_caller]
    pub(super) fn go_on_at(&mut self, at: Timestamp) {
        self.now.wall = at;
        assert_eq!(self.wait(SECOND), [Effect::SeekSlot]);
        assert_eq!(self.on(Event::Slot(Slot::Granted)), [GATE_CHECK]);
        assert_eq!(self.on(Event::Checked(Check::Done)), [SPAWN]);
        self.on(Event::Spawned(Role::Work));
    }

    /// An owner whose automatic turn, which is not held, has just come to the gate.
    fn continued(parent: Execution) -> Self {
        let mut owner = Self::running(parent.clone());
        committed(owner.exit("forgot", None));
        let successor = Some(Box::new(automatic_turn(&parent, false, noon())));
        let effects = owner.on(Event::Commit(Commit::Done { had_open_children: true, successor }));
        assert_eq!(effects.last(), Some(&Effect::SeekSlot));
        owner
    }
}

#[test]
fn the_pause_begins_before_the_slot_is_freed_with_or_without_retries() {
    let until = noon().after(5 * HOUR);
    let mut owner = Owner::running(agent(in_pool()));
    let effects = owner.exit("", usage_limit(Some(until)));
    assert_eq!(effects[0], Effect::BeginPause { until });
    assert_eq!(last_failure(effects), usage_limit(Some(until)).unwrap());

    let mut owner = Owner::running(agent(Schedule { retries: 1, ..in_pool() }));
    assert_eq!(owner.meet_limit(Some(until)), until);
    let reason = WaitingFor::UsageLimit;
    let waiting = StoredPhase::Waiting { reason, since: noon(), until: Some(until) };
    assert_eq!(owner.stored_phase(), waiting);
}

#[test]
fn a_wait_for_a_limit_uses_no_retry_and_does_not_lengthen_the_next_delay() {
    let mut owner = Owner::running(agent(with_retries(1, MINUTE)));
    for _ in 0..3 {
        let until = owner.meet_limit(Some(owner.now.wall.after(8 * DAY)));
        owner.go_on_at(until);
    }
    let overloaded = || nonzero_exit().map(|it| it.caused_by(FailureCause::Overloaded));
    owner.exit("", overloaded());
    assert_eq!(owner.wait(MINUTE - SECOND), []);
    owner.go_on_at(owner.now.wall);
    assert_eq!(committed(owner.exit("", overloaded())).attempts.len(), 5);
}

#[test]
fn a_limit_that_never_ends_is_given_up_within_the_room_that_the_record_has() {
    let work = agent(with_retries(1, MINUTE));
    let mut owner = Owner::running(work.clone());
    for _ in 0..MAX_LIMIT_WAITS {
        let until = owner.meet_limit(None);
        assert_eq!(until.since(owner.now.wall), HOUR);
        owner.go_on_at(until);
    }
    assert!(owner.now.wall.since(noon()) > DAY, "it must outlast a daily quota");
    assert!(owner.state.turn.result.attempts.len() <= work.further_attempts());
    let failure = last_failure(owner.exit("", usage_limit(None)));
    assert!(failure.message.ends_with("30 times, which is the most"), "{failure:?}");
}

#[test]
fn a_reset_that_is_absurd_or_long_past_pauses_nothing_and_is_named() {
    let retried = || Owner::running(agent(with_retries(1, MINUTE)));
    let effects = retried().exit("", usage_limit(Some(noon().after(8 * DAY + SECOND))));
    assert_eq!(
        committed(effects).ending.failure.unwrap().message,
        "You've hit your limit. The limit is said to reset at 2026-02-08T12:00:01Z, which is more \
         than eight days away, so nothing waits for it"
    );

    let mut owner = retried();
    let past = || usage_limit(Some(noon().before(HOUR)));
    assert!(matches!(owner.exit("", past())[..], [Effect::BackOff(_), Effect::LeaveQueue]));
    owner.go_on_at(noon().after(MINUTE));
    let failure = committed(owner.exit("", past())).ending.failure.unwrap();
    assert!(failure.message.contains("11:00:00Z, which has already passed"), "{failure:?}");
}

#[test]
fn a_limit_whose_reset_cannot_be_read_says_how_long_it_pauses() {
    let effects = Owner::running(agent(in_pool())).exit("", usage_limit(None));
    assert_eq!(effects[0], Effect::BeginPause { until: noon().after(HOUR) });
    assert_eq!(
        last_failure(effects).message,
        "You've hit your limit. No time for the reset could be read, so the pause lasts an hour"
    );
}

#[test]
fn a_reset_that_has_only_just_passed_is_put_down_to_the_clocks() {
    let mut owner = Owner::running(agent(with_retries(1, SECOND)));
    assert_eq!(owner.meet_limit(Some(noon().before(20 * SECOND))), noon().after(40 * SECOND));
}

#[test]
fn the_deadline_binds_and_names_the_limit() {
    let work = with_deadline(2 * HOUR, agent(with_retries(1, MINUTE)));
    let effects = Owner::running(work.clone()).exit("", usage_limit(Some(noon().after(5 * HOUR))));
    assert!(matches!(effects[0], Effect::BeginPause { .. }));
    let failure = last_failure(effects);
    assert_eq!(failure.cause, Some(FailureCause::UsageLimit));
    assert!(failure.message.ends_with("its --timeout ends at 2026-01-31T14:00:00Z"), "{failure:?}");

    // Other work has made the pause longer.
    let mut owner = Owner::running(work);
    owner.meet_limit(Some(noon().after(HOUR)));
    assert_eq!(owner.wait(SECOND), [Effect::SeekSlot]);
    owner.on(paused(noon().after(5 * HOUR)));
    owner.now.wall = noon().after(2 * HOUR);
    let failure = last_failure(owner.on(Event::Timer));
    assert_eq!(failure.code, FailureCode::DeadlineExceeded);
    assert!(failure.message.ends_with("paused it until 2026-01-31T17:00:00Z"), "{failure:?}");
}

#[test]
fn a_pause_that_could_not_be_stored_is_still_waited_for_and_ends_during_a_sleep() {
    let mut owner = Owner::running(agent(with_retries(1, SECOND)));
    owner.exit("", usage_limit(Some(noon().after(5 * HOUR))));
    assert_eq!(owner.wait(MINUTE), []);
    // Only the time of day goes on while a laptop sleeps.
    owner.go_on_at(noon().after(6 * HOUR));
}

#[test]
fn go_now_ends_the_present_wait_and_no_later_one() {
    let mut owner = Owner::backing_off(command(with_retries(2, HOUR)));
    assert_eq!(owner.on(go_now(noon())), [GATE_CHECK]);
    assert_eq!(owner.on(Event::Checked(Check::Done)), [SPAWN]);
    owner.on(Event::Spawned(Role::Work));
    assert_eq!(owner.on(go_now(noon().after(SECOND))), []);
    owner.exit("second", nonzero_exit());
    assert_eq!(owner.on(go_now(noon())), []);
    assert_eq!(owner.wait(MINUTE), []);
}

#[test]
fn queued_work_stores_a_pause_once_and_then_waits_for_its_slot_again() {
    let mut owner = Owner::new(agent(in_pool()));
    assert_eq!(owner.on(Event::Timer), [Effect::SeekSlot]);
    for _ in 0..5 {
        owner.on(paused(noon().after(HOUR)));
        assert_eq!(owner.wait(SECOND), [Effect::SeekSlot]);
    }
    assert_eq!(owner.written.len(), 1);
    owner.on(Event::Slot(Slot::NotYet(SECOND)));
    owner.wait(SECOND);
    assert!(matches!(owner.stored_phase(), StoredPhase::Waiting { reason: WaitingFor::Slot, .. }));
}

#[test]
fn only_an_agents_success_ends_a_pause() {
    let cases =
        [(agent(in_pool()), None, 1), (agent(in_pool()), nonzero_exit(), 0), (plain(), None, 0)];
    for (work, failure, expected) in cases {
        let mut owner = Owner::running(work);
        owner.exit("", failure);
        assert_eq!(owner.successes, expected);
    }
}

#[test]
fn an_automatic_turn_waits_out_a_pause_and_its_own_time_limit_does_not_run_meanwhile() {
    let mut owner = Owner::continued(with_deadline(DAY, agent(with_retries(1, SECOND))));
    owner.on(paused(noon().after(5 * HOUR)));
    owner.now.wall = noon().after(5 * HOUR);
    assert_eq!(owner.wait(SECOND), [Effect::SeekSlot]);
    let stored_deadline = |owner: &Owner| owner.written.last().unwrap().moved_deadline.unwrap().0;
    assert_eq!(stored_deadline(&owner), Some(noon().after(DAY)));
    owner.on(Event::Slot(Slot::Granted));
    owner.start();

    let until = owner.meet_limit(Some(noon().after(10 * HOUR)));
    owner.go_on_at(until);
    let expected = owner.now.wall.after(30 * MINUTE);
    assert_eq!(owner.wait(29 * MINUTE), []);
    assert_eq!(stored_deadline(&owner), Some(expected));
    assert_eq!(owner.wait(MINUTE), [BEGIN_STOP]);
}

#[test]
fn an_automatic_turn_is_retried_for_nothing_but_a_limit() {
    let mut owner = Owner::continued(agent(with_retries(3, SECOND)));
    owner.on(Event::Slot(Slot::Granted));
    owner.start();
    committed(owner.exit("", nonzero_exit().map(|it| it.caused_by(FailureCause::Network))));
}

#[test]
fn a_held_turn_that_only_runs_its_check_needs_no_model_and_passes_a_pause() {
    for (schedule, expected) in [
        (in_pool(), vec![Effect::PassPause, Effect::SeekSlot]),
        (Schedule::default(), vec![GATE_CHECK]),
    ] {
        let mut owner = Owner::new(automatic_turn(&with_check(0, command(schedule)), true, noon()));
        assert_eq!(owner.on(Event::Timer), [Effect::Hold]);
        assert_eq!(owner.on(Event::HoldEnded(Release::Skip)), expected);
    }
}
