//! Sums of what turns have cost.

use agentctl_journal::internal::Usage;
use schemars::JsonSchema;
use serde::Serialize;

// A figure that no execution reported is null, never 0.
#[derive(Debug, Clone, Copy, Default, Serialize, JsonSchema)]
pub struct UsageSum {
    /// How many of the executions reported any usage.
    pub with_usage: usize,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cached_input_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

/// The sum over all that the filters choose, listed or not. A figure that no turn reported is null.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct RecentUsage {
    /// False if older work may match too, and is not in the sum. `--since` narrows the choice.
    pub complete: bool,
    /// How many executions the sum is over, plain commands included.
    pub executions: usize,
    /// How many agents' turns among them have reported nothing, such as those that still run.
    pub without_usage: usize,
    #[serde(flatten)]
    pub sum: UsageSum,
}

impl UsageSum {
    /// Returns whether `usage` had anything to add.
    pub fn add(&mut self, usage: Option<Usage>) -> bool {
        let Some(usage) = usage.filter(|usage| *usage != Usage::default()) else { return false };
        let plus = |a: Option<u64>, b| a.into_iter().chain(b).reduce(u64::saturating_add);
        self.with_usage += 1;
        self.input_tokens = plus(self.input_tokens, usage.input_tokens);
        self.output_tokens = plus(self.output_tokens, usage.output_tokens);
        self.cached_input_tokens = plus(self.cached_input_tokens, usage.cached_input_tokens);
        self.cost_usd = self.cost_usd.into_iter().chain(usage.cost_usd).reduce(|a, b| a + b);
        true
    }
}
