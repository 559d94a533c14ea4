//! The provider's usage limit, and the file that stores its pause.

use super::*;

/// The limits that the present turn has met.
#[derive(Default)]
pub(super) struct Limits {
    pub met: u32,
    /// It has met a limit that is worth waiting for, and has not yet paused its account.
    pub owes_pause: bool,
    /// No attempt may start before this, unless somebody asks.
    reset: Option<Timestamp>,
}

impl World {
    /// Turns some of an agent's own failures into a usage limit.
    pub(super) fn perhaps_limited(
        &mut self,
        failure: Option<Failure>,
        work: &Execution,
    ) -> Option<Failure> {
        let is_own = failure.as_ref().is_some_and(|it| it.code == FailureCode::NonzeroExit);
        if !is_own || work.recipe.is_none() || self.dice.one_in(2) {
            return failure;
        }
        let now = self.now.wall;
        self.turn.limits.met += 1;
        self.turn.limits.owes_pause = self.dice.one_in(2);
        if self.turn.limits.owes_pause {
            return usage_limit(None);
        }
        let resets = [now.after(5 * SECOND), now.before(HOUR), now.after(9000 * HOUR)];
        usage_limit(Some(resets[self.dice.below(resets.len())]))
    }

    pub(super) fn begin_pause(&mut self, until: Timestamp) {
        self.turn.limits.owes_pause = false;
        self.turn.limits.reset = Some(until);
        if !self.mishap(4) {
            self.paused_until = Some(until);
            self.answer(Event::PauseStored);
        }
    }

    pub(super) fn end_pause(&mut self) {
        self.require(self.turn.has_succeeded, "a failure ends a pause");
        self.paused_until = None;
    }

    pub(super) fn is_paused(&mut self) -> bool {
        self.paused_until.take_if(|until| *until <= self.now.wall);
        self.paused_until.is_some()
    }

    pub(super) fn hold_back(&mut self) {
        self.require(!self.has_slot, "paused work has a slot");
        self.seen.insert("held_back".into());
        let until = self.paused_until.unwrap();
        self.answer(Event::Slot(Slot::Paused { until, look_after: SECOND }));
    }

    pub(super) fn ask_to_go_now(&mut self) -> Event {
        self.paused_until = None;
        self.turn.limits.reset = None;
        go_now(self.now.wall)
    }

    pub(super) fn check_limit_is_over(&mut self) {
        // The loop gives this answer at once, so it never outlasts its wait.
        self.answers.retain(|events| events[0] != Event::PauseStored);
        let Some(reset) = self.turn.limits.reset.take() else { return };
        self.require(reset <= self.latest_time, "an attempt starts before the reset");
        self.seen.insert("started_after_limit".into());
    }
}
