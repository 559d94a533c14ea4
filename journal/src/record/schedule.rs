//! When work may start, whether it is tried again, and what ends with it.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{FailureCause, FailureCode, MAX_SUMMARY_BYTES, Usage, is_default};
use crate::value::{ExecutionId, Name, Timestamp, keywords};

/// Every attempt is kept in the execution's record, which must stay small.
pub const MAX_RETRIES: u32 = 100;
/// How often work that has retries may wait for a usage limit. Those waits use up no retry.
pub const MAX_LIMIT_WAITS: u32 = 30;
/// The most that one attempt takes there, with every byte of its message escaped.
pub(crate) const MAX_ATTEMPT_BYTES: usize = 6 * MAX_SUMMARY_BYTES + 600;

/// What a launch has asked for, frozen at admission.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Schedule {
    pub pool: Option<Name>,
    /// How many of that pool may run at once.
    pub max_parallel: Option<NonZeroU32>,
    /// For an agent, the config's limit as it was at the launch.
    pub max_running_agents: Option<NonZeroU32>,
    /// For work that needs a slot, how long it may run. Its deadline is set when it starts.
    pub timeout_ms: Option<u64>,
    /// How many more attempts it gets after the first.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    /// The wait before the second attempt. It doubles for each one after that.
    pub retry_delay_ms: Option<u64>,
    pub on_parent_exit: Option<OnParentExit>,
    /// Its descendants are cancelled when its last turn ends.
    #[serde(skip_serializing_if = "is_default")]
    pub cancel_children: bool,
}

keywords! {
    /// What becomes of running work when its parent's last turn ends.
    OnParentExit {
        Abandon = "abandon",
        Cancel = "cancel",
    }
}

/// One run of work that has retries or repairs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Attempt {
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    /// Null if it completed.
    pub failure: Option<AttemptFailure>,
    pub native_exit_code: Option<i32>,
    pub usage: Option<Usage>,
    /// Where its output begins in the stdout log, which holds that of all attempts. If that
    /// part of the log was cut out, it is the place of the cut.
    pub stdout_offset: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct AttemptFailure {
    pub code: FailureCode,
    /// Its first 200 bytes.
    pub message: String,
    pub cause: Option<FailureCause>,
    pub resets_at: Option<Timestamp>,
}

/// A place in each of the two logs to which every attempt of a command adds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogOffsets {
    pub stdout: u64,
    pub stderr: u64,
}

/// What stands between work and a slot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct QueuePlace {
    /// How many came earlier, and still wait for the same slots.
    pub ahead: usize,
    /// The first few of those.
    pub next: Vec<ExecutionId>,
    /// How many hold those slots.
    pub running: usize,
    /// The first few of those.
    pub holders: Vec<ExecutionId>,
}

impl Schedule {
    /// What a record keeps of it. `None` if it asks for nothing.
    pub fn stored(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }

    pub fn needs_slot(&self) -> bool {
        self.pool.is_some() || self.max_running_agents.is_some()
    }

    pub fn ends_with_parent(&self) -> bool {
        self.on_parent_exit == Some(OnParentExit::Cancel)
    }
}

/// A duration as a schedule stores it. It is rounded up, so that none becomes zero.
pub fn milliseconds(duration: Duration) -> u64 {
    duration.as_micros().div_ceil(1000).try_into().unwrap_or(u64::MAX)
}

impl Attempt {
    /// What they cost together. The size of the context is that of the last one to report any usage.
    pub fn total_usage(attempts: &[Self]) -> Option<Usage> {
        attempts.iter().filter_map(|attempt| attempt.usage).reduce(Usage::followed_by)
    }
}

impl Usage {
    /// What two runs cost together. The size of the context is that of the later one.
    pub fn followed_by(self, later: Self) -> Self {
        let sum =
            |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        Self {
            input_tokens: sum(self.input_tokens, later.input_tokens),
            output_tokens: sum(self.output_tokens, later.output_tokens),
            cached_input_tokens: sum(self.cached_input_tokens, later.cached_input_tokens),
            cost_usd: self.cost_usd.into_iter().chain(later.cost_usd).reduce(|a, b| a + b),
            ..later
        }
    }
}
