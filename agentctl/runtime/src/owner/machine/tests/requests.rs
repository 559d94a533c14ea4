//! Which answer reaches the driver, and what is recorded of each.

use agentctl_journal::internal::ControlState::{Applied, Overtaken};
use agentctl_journal::internal::{ControlId, ControlState};

use super::*;
use crate::owner::machine::{Effect, Output, RequestNews, Role, State, step};

struct Owner(State);

impl Owner {
    fn new() -> Self {
        Self(State::adopted(command(Schedule::default()), Now::at_noon()))
    }

    /// Returns how many answers are passed to the driver.
    fn take(&mut self, event: Event) -> usize {
        let effects = step(&mut self.0, event, Now::at_noon());
        effects.iter().filter(|effect| matches!(effect, Effect::PassAnswer(..))).count()
    }

    fn hear(&mut self, news: RequestNews) {
        self.take(Event::Output(Output::Request(news)));
    }

    fn hear_request(&mut self, key: u32) {
        let request = json!({"id": "", "kind": "permission", "summary": "ls", "options": [], "access": "full"});
        self.hear(RequestNews::Asked(key, serde_json::from_value(request).unwrap()));
    }

    fn fates(&self) -> Vec<ControlState> {
        self.0.recorder.progress().closed_controls.iter().map(|it| it.state).collect()
    }
}

fn allowance(request: u32) -> Event {
    let id = ControlId::generate().ok();
    let control =
        Control { id, request: Some(request), ..Control::new(ControlKind::Answer, noon()) };
    Event::ControlWithText(control, r#""allow""#.into())
}

#[test]
fn an_answer_is_passed_on_once_however_often_it_or_a_rival_is_read() {
    let mut owner = Owner::new();
    owner.hear_request(7);
    let answer = allowance(1);

    assert_eq!(owner.take(answer.clone()), 1);
    assert_eq!(owner.take(answer.clone()) + owner.take(allowance(1)), 0);
    owner.hear(RequestNews::Answered(7));

    assert_eq!(owner.take(answer), 0);
    assert_eq!(owner.fates(), [Overtaken, Applied]);
    assert!(owner.0.recorder.progress().requests.is_empty());
}

#[test]
fn an_answer_to_a_withdrawn_request_reaches_no_later_one() {
    let mut owner = Owner::new();
    owner.hear_request(1);
    owner.hear(RequestNews::Withdrawn(1));
    owner.hear_request(2);
    assert_eq!(owner.take(allowance(1)), 0);

    // The driver of the next attempt uses the same keys again.
    owner.take(attempt_ended("", nonzero_exit()));
    assert!(owner.0.recorder.progress().requests.is_empty());
    owner.take(Event::Spawned(Role::Work));
    owner.hear_request(2);
    assert_eq!(owner.take(allowance(2)), 0);

    assert_eq!(owner.take(allowance(3)), 1);
    owner.hear(RequestNews::Withdrawn(2));
    assert_eq!(owner.fates(), [Overtaken; 3]);
}

#[test]
fn nothing_is_allowed_once_the_work_is_cancelled() {
    let mut owner = Owner::new();
    owner.hear_request(1);
    owner.take(cancel());
    assert_eq!(owner.take(allowance(1)), 0);
}
