use agentctl_journal::internal::{Entry, Liveness, State, Timestamp, WaitingFor};

/// Why an execution is in the inbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Its children could not be checked.
    ChildrenQueryIncomplete,
    /// It has ended, and a child of it has no collector.
    UncollectedChildren,
    /// It cannot go on without somebody's help.
    AttentionRequired,
    /// Its owner has died without recording an outcome.
    OwnerLost,
    /// It failed.
    ExecutionFailed,
    /// It was recorded as ended because its owner had died.
    ExecutionOrphaned,
    /// It has ended, and nobody has collected the result.
    ResultUnreconciled,
    /// Nothing has shown lately that it still runs.
    RunningObservationStale,
    /// It has ended, and its outcome is kept aside because the journal did not take it.
    OutcomeUncommitted,
    /// It is alive, and has printed nothing for a long time, or its CLI keeps retrying its model.
    RunningWithoutProgress,
    /// It waits for a usage limit to reset, and then goes on by itself.
    PausedByUsageLimit,
}

impl Reason {
    /// Its code in the JSON that `agentctl inbox` prints.
    pub fn code(self) -> &'static str {
        match self {
            Self::ChildrenQueryIncomplete => "children_query_incomplete",
            Self::UncollectedChildren => "uncollected_children",
            Self::AttentionRequired => "attention_required",
            Self::OwnerLost => "owner_lost",
            Self::ExecutionFailed => "execution_failed",
            Self::ExecutionOrphaned => "execution_orphaned",
            Self::ResultUnreconciled => "result_unreconciled",
            Self::RunningObservationStale => "running_observation_stale",
            Self::OutcomeUncommitted => "outcome_uncommitted",
            Self::RunningWithoutProgress => "running_without_progress",
            Self::PausedByUsageLimit => "paused_by_usage_limit",
        }
    }

    /// Lower comes first, so that no backlog of results hides a parent.
    pub(super) fn urgency(self) -> u8 {
        match self {
            Self::ChildrenQueryIncomplete => 0,
            Self::UncollectedChildren => 1,
            Self::AttentionRequired | Self::OutcomeUncommitted => 2,
            Self::OwnerLost => 3,
            Self::ExecutionFailed | Self::ExecutionOrphaned => 4,
            Self::ResultUnreconciled => 5,
            Self::RunningObservationStale | Self::RunningWithoutProgress => 6,
            Self::PausedByUsageLimit => 7,
        }
    }

    /// For work that ended in `state` and is not acknowledged.
    pub(super) fn for_uncollected(state: State) -> &'static [Self] {
        match state {
            State::Failed => &[Self::ExecutionFailed, Self::ResultUnreconciled],
            State::Orphaned => &[Self::ExecutionOrphaned, Self::ResultUnreconciled],
            _ => &[Self::ResultUnreconciled],
        }
    }

    /// The reasons that have nothing to do with an execution's children, most urgent first.
    pub(super) fn for_own_state(
        entry: &Entry,
        liveness: Liveness,
        stale_before: Timestamp,
    ) -> Vec<Self> {
        let execution = &entry.execution;
        if entry.acknowledgement.is_some() {
            return Vec::new();
        }
        if execution.state.is_terminal() {
            return Self::for_uncollected(execution.state).into();
        }
        let last_proof_of_life = match &execution.remote {
            Some(remote) => Some(remote.observed_at.unwrap_or(execution.created_at)),
            None => (liveness == Liveness::Unknown).then_some(execution.updated_at),
        };
        let is_paused = execution.waiting_for() == Some(WaitingFor::UsageLimit);
        [
            (Self::AttentionRequired, execution.state == State::Attention),
            (Self::OwnerLost, execution.remote.is_none() && liveness == Liveness::Exited),
            (Self::RunningObservationStale, last_proof_of_life.is_some_and(|at| at < stale_before)),
            (Self::PausedByUsageLimit, is_paused && liveness != Liveness::Exited),
        ]
        .into_iter()
        .filter_map(|(reason, holds)| holds.then_some(reason))
        .collect()
    }
}
