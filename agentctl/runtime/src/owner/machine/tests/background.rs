//! The wait for a CLI's background commands.

use agentctl_journal::internal::StopReason;

use super::rules::Owner;
use super::*;
use crate::owner::machine::background::BEFORE_LOOK;
use crate::owner::machine::running::EXIT_GRACE;
use crate::owner::machine::{Effect, Output};

const LIMIT: Duration = Duration::from_mins(10);
const BEGIN_STOP: Effect = Effect::BeginStop { asks_first: true, reaches_strays: true };
const DISMISS: Effect = Effect::BeginStop { asks_first: true, reaches_strays: false };

fn commands(ids: &[&str]) -> Vec<BackgroundCommand> {
    ids.iter().map(|id| background_command(id)).collect()
}

fn listed(ids: &[&str]) -> Event {
    Event::Output(Output::Background(commands(ids)))
}

fn seen(ids: &[&str]) -> Event {
    let sightings = commands(ids).into_iter().map(sighting).collect();
    Event::BackgroundSeen { sightings, limit: LIMIT }
}

fn stop_waiting(servers: &[&str]) -> Effect {
    Effect::StopWaiting { servers: commands(servers).into_iter().map(sighting).collect() }
}

fn announce(ids: &[&str]) -> Effect {
    Effect::AnnounceWait(commands(ids))
}

fn running() -> Owner {
    Owner::running(command(Schedule::default()))
}

impl Owner {
    /// The model ends a round with these commands running. Returns what follows the look at them.
    #[track_caller]
    fn leave(&mut self, ids: &[&str]) -> Vec<Effect> {
        assert_eq!(self.on(listed(ids)), []);
        assert_eq!(self.wait(BEFORE_LOOK - Duration::from_millis(1)), []);
        assert_eq!(self.wait(Duration::from_millis(1)), [Effect::LookAtBackground(commands(ids))]);
        assert_eq!(self.on(seen(ids)), []);
        self.on(Event::Timer)
    }
}

#[test]
fn nothing_waits_for_a_server() {
    for (was_asked, grace) in [(true, EXIT_GRACE), (false, Duration::ZERO)] {
        let mut owner = running();
        assert_eq!(owner.leave(&["server"]), [stop_waiting(&["server"])]);
        assert_eq!(owner.on(Event::WaitStopped { was_asked }), []);
        if was_asked {
            assert_eq!(owner.wait(grace / 2), []);
        }
        assert_eq!(owner.wait(grace / 2), [DISMISS]);
    }
}

#[test]
fn any_other_command_is_waited_for_until_the_limit() {
    let mut owner = running();
    assert_eq!(owner.leave(&["server", "tests"]), [announce(&["tests"])]);
    assert_eq!(owner.wait(LIMIT - SECOND), []);
    assert_eq!(owner.wait(SECOND), [stop_waiting(&["server"])]);
}

#[test]
fn the_wait_ends_with_the_last_command_that_is_no_server() {
    let mut owner = running();
    owner.leave(&["server", "build", "tests"]);
    owner.on(listed(&["server", "tests"]));
    assert_eq!(owner.on(Event::Timer), [announce(&["tests"])]);
    owner.on(listed(&["server"]));
    assert_eq!(owner.on(Event::Timer), [stop_waiting(&["server"])]);
}

#[test]
fn a_round_is_never_cut_short_by_the_limit_or_by_a_look_that_comes_late() {
    let mut owner = running();
    owner.leave(&["tests"]);
    owner.on(listed(&[]));
    assert_eq!(owner.wait(HOUR), []);

    owner.on(listed(&["server"]));
    assert_eq!(owner.wait(BEFORE_LOOK).len(), 1);
    assert_eq!(owner.on(seen(&["server"])), []);
    owner.on(listed(&[]));
    assert_eq!(owner.wait(HOUR), []);
}

#[test]
fn a_later_round_gives_time_only_to_its_new_commands() {
    let mut owner = running();
    owner.leave(&["watcher"]);
    owner.on(listed(&[]));
    owner.wait(LIMIT);
    assert_eq!(owner.leave(&["watcher", "tests"]), [announce(&["watcher", "tests"])]);
    assert_eq!(owner.wait(LIMIT / 2), []);
    owner.on(listed(&[]));
    assert_eq!(owner.leave(&["watcher"]), [stop_waiting(&[])]);
}

#[test]
fn a_cancel_and_the_deadline_end_the_wait() {
    let mut owner = running();
    owner.leave(&["tests"]);
    assert_eq!(owner.on(cancel()), [BEGIN_STOP]);

    let deadline_at = Some(noon().after(MINUTE));
    let mut owner = Owner::running(Execution { deadline_at, ..command(Schedule::default()) });
    owner.leave(&["tests"]);
    assert_eq!(owner.wait(MINUTE - BEFORE_LOOK), [BEGIN_STOP]);
    owner.on(Event::NoSurvivors);
    owner.on(Event::OutputClosed);
    assert_eq!(owner.on(Event::Exited), [Effect::Collect(Some(StopReason::Deadline))]);
}

#[test]
fn a_command_whose_end_the_model_would_not_hear_of_is_adopted_once() {
    let mut owner = running();
    let adopt = Effect::AdoptCommands(vec![sighting(background_command("unheard"))]);
    for (ids, effects) in
        [(&["unheard", "build"][..], vec![adopt]), (&["unheard", "server"], vec![])]
    {
        owner.on(listed(ids));
        owner.wait(BEFORE_LOOK);
        assert_eq!(owner.on(seen(ids)), effects);
    }
}

#[test]
fn such_a_command_is_adopted_if_it_fails_before_the_look() {
    for (exit_code, adoptions) in [(Some(0), 0), (Some(3), 1), (None, 1)] {
        let mut owner = running();
        owner.on(listed(&["unheard"]));
        let end = agentctl_harness::BackgroundEnd { id: "unheard".into(), exit_code, output: None };
        assert_eq!(owner.on(Event::Output(Output::BackgroundEnded(end))).len(), adoptions);
    }
}
