//! The keys that answer a request, while it is in the pager.

use agentctl_journal::internal::{AgentRequest, RequestKind};

use super::action::{Action, Target, Verb};
use super::draft::Draft;
use super::pager::{Content, Pager};
use super::view::{Intent, View};
use crate::text::{Line, Tone};

pub(super) fn hints(request: &AgentRequest) -> &'static [(&'static str, &'static str)] {
    match request.kind {
        RequestKind::Question => {
            &[("1-9", "choose"), ("w", "write an answer"), ("n", "decline"), ("q", "back")]
        }
        RequestKind::Permission if request.can_be_allowed() => &[
            ("y", "allow once"),
            ("n", "deny"),
            ("w", "deny, and write why"),
            ("space", "next page"),
            ("q", "back"),
        ],
        RequestKind::Permission => &[("n", "deny"), ("w", "deny, and write why"), ("q", "back")],
    }
}

impl View {
    /// The first request that the detail of the selected execution shows.
    pub(super) fn selected_request(&self) -> Option<&AgentRequest> {
        let (id, detail) = self.detail.as_ref()?;
        if Some(*id) != self.selected() {
            return None;
        }
        detail.as_ref().ok()?.execution.requests.first()
    }

    pub(super) fn show_request(&mut self) -> Option<Intent> {
        let request = self.selected_request()?.clone();
        let target = Target { request: Some(request.id.clone()), ..self.target()? };
        self.show(Pager::new(target, Content::Request(request)));
        None
    }

    pub(super) fn answer(&mut self, key: char) -> Option<Intent> {
        let pager = self.pager.as_ref()?;
        let request = pager.request()?;
        let is_question = request.kind == RequestKind::Question;
        let action = |verb| Action { verb, target: pager.target.clone() };
        let intent = match key {
            'y' if !request.can_be_allowed() => return None,
            'y' if !pager.was_all_shown() => {
                self.report = Some(Line::new(Tone::Warning, "Scroll through all of it first"));
                return None;
            }
            'y' => Intent::Act(action(Verb::Allow)),
            'n' => Intent::Act(action(Verb::Deny)),
            'w' => {
                let verb = if is_question { Verb::Answer } else { Verb::Deny };
                self.draft = Some(Draft::new(action(verb)));
                return None;
            }
            _ if !is_question => return None,
            digit => {
                let place = digit.to_digit(10)?.checked_sub(1)?;
                Intent::Tell(action(Verb::Answer), request.options.get(place as usize)?.clone())
            }
        };
        self.pager = None;
        Some(intent)
    }
}
