//! What the agent asks, from its driver to the record, and each answer on the way back.
//!
//! The owner alone decides which answer counts: the first that finds its request still waiting.

use agentctl_harness::Response;
use agentctl_journal::internal::{AgentRequest, Control, ControlState};

use super::{Effect, Now, Phase, State};
use crate::control::answer::request_id;

/// What a driver says of a request, which it names by a key of its own.
#[derive(Debug, Clone, PartialEq)]
pub enum RequestNews {
    Asked(u32, AgentRequest),
    Answered(u32),
    Withdrawn(u32),
}

#[derive(Debug, Clone, Default)]
pub(super) struct Requests {
    /// It counts through all attempts, so that a late answer never finds a later request.
    last_number: u32,
    open: Vec<Open>,
}

#[derive(Debug, Clone)]
struct Open {
    key: u32,
    number: u32,
    request: AgentRequest,
    /// The answer that the driver has been given, and has yet to confirm.
    answer: Option<Control>,
}

impl State {
    pub(super) fn take_request_news(&mut self, news: RequestNews, now: Now) {
        match news {
            RequestNews::Asked(key, request) => {
                let requests = &mut self.turn.requests;
                requests.last_number += 1;
                let number = requests.last_number;
                let request = AgentRequest { id: request_id(number), ..request };
                requests.open.push(Open { key, number, request, answer: None });
                self.record_requests(now);
            }
            RequestNews::Answered(key) => {
                self.close_requests(|open| open.key == key, ControlState::Applied, now);
            }
            RequestNews::Withdrawn(key) => {
                self.close_requests(|open| open.key == key, ControlState::Overtaken, now);
            }
        }
    }

    /// No request outlives the process that made it.
    pub(super) fn forget_requests(&mut self, now: Now) {
        self.close_requests(|_| true, ControlState::Overtaken, now);
    }

    pub(super) fn take_answer(&mut self, control: Control, text: &str, now: Now) {
        let is_listening =
            matches!(self.phase, Phase::Running(_)) && self.reason_to_end(now).is_none();
        let open = self.turn.requests.open.iter_mut().find(|it| Some(it.number) == control.request);
        match (open, serde_json::from_str::<Response>(text)) {
            (Some(Open { answer: Some(given), .. }), _) if given.is_same(&control) => {}
            (Some(open @ Open { answer: None, .. }), Ok(response))
                if is_listening && response.suits(&open.request) =>
            {
                open.answer = Some(control);
                self.effects.push(Effect::PassAnswer(open.key, response));
            }
            _ => self.close_control(control, ControlState::Overtaken, now),
        }
    }

    fn close_requests(&mut self, is_meant: impl Fn(&Open) -> bool, fate: ControlState, now: Now) {
        let closed: Vec<_> = self.turn.requests.open.extract_if(.., |it| is_meant(it)).collect();
        for answer in closed.into_iter().filter_map(|open| open.answer) {
            self.close_control(answer, fate, now);
        }
        self.record_requests(now);
    }

    fn record_requests(&mut self, now: Now) {
        let requests = self.turn.requests.open.iter().map(|open| open.request.clone()).collect();
        self.recorder.update(now.steady, |progress| progress.requests = requests);
    }
}
