//! What is said of work that `resume` can go on with, and the commands that are offered for it.

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{InterruptedBy, Liveness, State, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use super::suggest::Suggest;
use super::{Action, NextAction, Resumed};

/// A command names this many executions at most.
const MAX_NAMED: usize = 200;

/// Why work has stopped short. `resume` goes on with it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "Interruption")]
pub struct InterruptionDocument {
    pub by: InterruptedBy,
    /// It had begun and has no session to go on in, so only `resume --rerun` runs it again.
    pub needs_rerun: bool,
    /// If it never began, the start of its prompt or its command line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
}

/// Interrupted work, whether or not it has been collected.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "InterruptedItem")]
pub struct InterruptedRow {
    pub id: ExecutionId,
    pub name: String,
    pub state: State,
    pub liveness: Liveness,
    pub created_at: Timestamp,
    pub collected: bool,
    #[serde(flatten)]
    pub interruption: InterruptionDocument,
}

/// Chooses the work for which `resume` is to be offered.
#[derive(Debug, Clone, Default)]
pub struct ResumeOffer {
    can_go_on: Vec<ExecutionId>,
    need_rerun: Vec<ExecutionId>,
    /// A flag that chooses just this work, to use in place of several IDs.
    pub shorthand: Option<Resumed>,
}

impl ResumeOffer {
    pub fn of<'a>(work: impl IntoIterator<Item = (ExecutionId, &'a InterruptionDocument)>) -> Self {
        let mut offer = Self::default();
        for (id, interruption) in work {
            offer.add(id, interruption.needs_rerun);
        }
        offer
    }

    pub fn of_rows<'a>(rows: impl IntoIterator<Item = &'a InterruptedRow>) -> Self {
        Self::of(rows.into_iter().map(|row| (row.id, &row.interruption)))
    }

    fn add(&mut self, id: ExecutionId, needs_rerun: bool) {
        if needs_rerun { &mut self.need_rerun } else { &mut self.can_go_on }.push(id);
    }

    pub fn count(&self) -> usize {
        self.can_go_on.len() + self.need_rerun.len()
    }

    /// One command for what can go on safely, and one that also repeats the commands that had begun.
    pub fn actions(&self, suggest: &Suggest) -> Vec<NextAction> {
        let Self { can_go_on, need_rerun, shorthand } = self;
        let offer = |label: String, mut ids: Vec<ExecutionId>, rerun| {
            let (work, label) = match shorthand {
                Some(flag) if self.count() > 1 => (flag.clone(), label),
                _ if ids.len() > MAX_NAMED => {
                    ids.truncate(MAX_NAMED);
                    (Resumed::Named(ids), format!("{label} ({MAX_NAMED} at a time)"))
                }
                _ => (Resumed::Named(ids), label),
            };
            suggest.offer(&label, Action::Resume { work, rerun })
        };
        let mut actions = Vec::new();
        if !can_go_on.is_empty() {
            let label = match can_go_on.len() {
                1 => "Resume the interrupted work".into(),
                count => format!("Resume the {count} that were interrupted"),
            };
            actions.push(offer(label, can_go_on.clone(), false));
        }
        if !need_rerun.is_empty() {
            let verb = if can_go_on.is_empty() { "Run" } else { "Or also run" };
            let label = match need_rerun.len() {
                1 => format!("{verb} again the command that had begun, if it is safe to repeat"),
                count => format!(
                    "{verb} again the {count} commands that had begun, if they are safe to repeat"
                ),
            };
            actions.push(offer(label, [&can_go_on[..], need_rerun].concat(), true));
        }
        actions
    }

    /// Replaces the offers for single executions among `actions` with one for them all.
    pub fn merge(actions: &mut Vec<NextAction>, suggest: &Suggest) {
        let mut merged = Self::default();
        actions.retain(|next| match &next.action {
            Action::Resume { work: Resumed::Named(ids), rerun } if ids.len() == 1 => {
                merged.add(ids[0], *rerun);
                false
            }
            _ => true,
        });
        actions.extend(merged.actions(suggest));
    }
}
