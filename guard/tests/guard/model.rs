//! What the guard should say, worked out the slow and obvious way: no index, lock or storage.

use std::collections::{BTreeMap, BTreeSet};

use agentctl_guard::internal::Reason;
use agentctl_journal::internal::{AutoContinue, ExecutionId, Scope, State, Timestamp, Watch};

#[derive(Debug, Clone)]
pub struct Work {
    pub id: ExecutionId,
    pub scope: Scope,
    pub parent: Option<ExecutionId>,
    pub first_turn: ExecutionId,
    /// The turn that the guard continued with this one.
    pub reminded: Option<ExecutionId>,
    pub state: State,
    /// It was held at the gate, and may still be.
    pub held: bool,
    pub owned: bool,
    /// It has completed, and its commit failed.
    pub kept: bool,
    pub cancelled: bool,
    pub acknowledged: bool,
    pub subscribed_until: Option<Timestamp>,
}

impl Work {
    pub fn new(id: ExecutionId, scope: Scope, parent: Option<ExecutionId>) -> Self {
        Self {
            id,
            scope,
            parent,
            first_turn: id,
            reminded: None,
            state: State::Running,
            held: false,
            owned: true,
            kept: false,
            cancelled: false,
            acknowledged: false,
            subscribed_until: None,
        }
    }

    pub fn ended(&self) -> bool {
        self.state.is_terminal()
    }

    pub fn own_scope(&self) -> Scope {
        Scope::Execution(self.first_turn)
    }

    fn is_working(&self) -> bool {
        matches!(self.state, State::Running | State::Waiting) && self.owned
    }

    /// Whether the children of its session, and the turn before it, are left to it.
    fn minds_children(&self) -> bool {
        self.held && !self.ended() && self.owned
    }
}

#[derive(Debug, Default)]
pub struct Model {
    /// Oldest first.
    pub work: Vec<Work>,
    pub watches: Vec<Watch>,
}

impl Model {
    pub fn get(&mut self, id: ExecutionId) -> &mut Work {
        self.work.iter_mut().find(|work| work.id == id).unwrap()
    }

    fn successor(&self, of: &Work) -> Option<&Work> {
        self.work.iter().find(|turn| turn.reminded == Some(of.id))
    }

    fn is_covered(&self, work: &Work, is_followed: bool, now: Timestamp) -> bool {
        let watched = |watch| self.watches.contains(&watch);
        let followed =
            |id| is_followed || watched(Watch::Follow(id)) || watched(Watch::Children(work.scope));
        if work.ended() {
            return followed(work.id) && self.successor(work).is_some_and(Work::is_working);
        }
        // A subscription goes on to the automatic turn.
        let is_subscribed = |turn: &Work| {
            (turn.id == work.id || work.reminded == Some(turn.id))
                && turn.subscribed_until.is_some_and(|end| now < end)
        };
        work.is_working()
            && (watched(Watch::Exact(work.id))
                || followed(work.id)
                || work.reminded.is_some_and(followed)
                || self.work.iter().any(is_subscribed))
    }

    /// Whether `work` is in `scope`, or was left by a session whose last turn `scope` has collected.
    fn answers_for(&self, scope: Scope, work: &Work) -> bool {
        let last_turn = self.work.iter().rfind(|turn| turn.own_scope() == work.scope);
        work.scope == scope
            || last_turn.is_some_and(|turn| turn.acknowledged && self.answers_for(scope, turn))
    }

    /// The open work that a scope answers for, oldest first, and whether each is outstanding.
    pub fn children(&self, scope: Scope, now: Timestamp) -> Vec<(ExecutionId, bool)> {
        let open =
            self.work.iter().filter(|work| !work.acknowledged && self.answers_for(scope, work));
        let awaits_all = self.watches.contains(&Watch::Children(scope));
        open.map(|work| (work.id, !self.is_covered(work, awaits_all, now))).collect()
    }

    pub fn outstanding(&self, scope: Scope, now: Timestamp) -> Vec<ExecutionId> {
        let children = self.children(scope, now).into_iter();
        children.filter_map(|(id, is_outstanding)| is_outstanding.then_some(id)).collect()
    }

    /// Whether a turn that is held for the `outstanding` children has anything to wait for.
    pub fn is_worth_a_hold(&self, outstanding: &[ExecutionId]) -> bool {
        let is_owed =
            |work: &Work| outstanding.iter().any(|&id| work.id == id || work.reminded == Some(id));
        self.work.iter().any(|work| !work.ended() && is_owed(work))
    }

    pub fn inbox(&self, now: Timestamp) -> BTreeMap<ExecutionId, Vec<Reason>> {
        let reasons = |work: &Work| {
            let owes = |child: &Work| {
                child.parent == Some(work.id)
                    && !child.acknowledged
                    && !self.is_covered(child, false, now)
            };
            let is_minded = (self.work.iter())
                .any(|turn| turn.first_turn == work.first_turn && turn.minds_children());
            let is_deferred = self.successor(work).is_some_and(Work::minds_children);
            let uncollected = work.ended() && !work.acknowledged && !is_deferred;
            [
                (
                    Reason::UncollectedChildren,
                    work.ended() && !is_minded && self.work.iter().any(owes),
                ),
                (Reason::OutcomeUncommitted, work.kept),
                (Reason::AttentionRequired, work.state == State::Attention && !work.kept),
                (Reason::OwnerLost, !work.ended() && !work.owned && !work.kept),
                (Reason::ExecutionFailed, uncollected && work.state == State::Failed),
                (Reason::ExecutionOrphaned, uncollected && work.state == State::Orphaned),
                (Reason::ResultUnreconciled, uncollected),
            ]
            .into_iter()
            .filter_map(|(reason, holds)| holds.then_some(reason))
            .collect::<Vec<_>>()
        };
        let all = self.work.iter().map(|work| (work.id, reasons(work)));
        all.filter(|(_, reasons)| !reasons.is_empty()).collect()
    }

    /// What the guard decides for a turn that has just ended with a child outstanding.
    pub fn decision(turn: &Work) -> AutoContinue {
        match turn.state {
            _ if turn.reminded.is_some() => AutoContinue::SuppressedRecursive,
            State::Cancelled | State::Orphaned => AutoContinue::ParentNotCompleted,
            _ if turn.kept => AutoContinue::Unavailable,
            _ => AutoContinue::Attempted,
        }
    }

    /// Whether `continue` accepts this turn from a caller that is no execution.
    pub fn is_continuable(&self, turn: &Work) -> bool {
        let latest = self.work.iter().rfind(|other| other.first_turn == turn.first_turn);
        turn.ended() && latest.is_some_and(|latest| latest.id == turn.id)
    }

    /// A cancel reaches the automatic turn, and nothing that has ended.
    pub fn cancel(&mut self, id: ExecutionId) {
        for work in self.work.iter_mut().filter(|work| !work.ended()) {
            work.cancelled |= work.id == id || work.reminded == Some(id);
        }
    }

    /// The executions of every family in which all are `removable`.
    pub fn whole_families(&self, removable: impl Fn(&Work) -> bool) -> BTreeSet<ExecutionId> {
        let related = |a: &Work, b: &Work| {
            a.first_turn == b.first_turn || a.scope == b.own_scope() || b.scope == a.own_scope()
        };
        let (mut closed, mut kept): (Vec<_>, Vec<_>) =
            self.work.iter().partition(|work| removable(work));
        while let Some(at) = closed.iter().position(|a| kept.iter().any(|b| related(a, b))) {
            kept.push(closed.remove(at));
        }
        closed.iter().map(|work| work.id).collect()
    }
}
