//! Makes one turn's usage from the figures that a harness reports.

use agentctl_journal::internal::Usage;

use crate::json::shapes;

/// The tokens of one or more model calls, where the harness counts its cache apart from the input.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tokens {
    pub uncached_input: Option<u64>,
    pub cache_read: Option<u64>,
    pub cache_write: Option<u64>,
    pub output: Option<u64>,
}

impl Tokens {
    fn input(self) -> Option<u64> {
        sum(self.uncached_input, sum(self.cache_read, self.cache_write))
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            uncached_input: sum(self.uncached_input, other.uncached_input),
            cache_read: sum(self.cache_read, other.cache_read),
            cache_write: sum(self.cache_write, other.cache_write),
            output: sum(self.output, other.output),
        }
    }

    /// The input and output of a call. Zero gives `None`, since such a call never reached a model.
    pub fn total(self) -> Option<u64> {
        sum(Some(self.input()?), self.output).filter(|&total| total > 0)
    }
}

shapes! {
    /// How OMP and OpenClaw report usage.
    #[serde(rename_all = "camelCase")]
    pub struct CallUsage<'a> {
        input: u64,
        cache_read: u64,
        cache_write: u64,
        output: u64,
        cost: Cost<'a>,
    }

    struct Cost<'a> {
        total: f64,
    }
}

impl CallUsage<'_> {
    pub fn tokens(&self) -> Tokens {
        Tokens {
            uncached_input: self.input.get(),
            cache_read: self.cache_read.get(),
            cache_write: self.cache_write.get(),
            output: self.output.get(),
        }
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.cost.get()?.total.get()
    }
}

/// Adds the figures that are present. It is `None` only if both are.
pub fn sum(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).reduce(u64::saturating_add)
}

#[derive(Debug)]
pub struct Meter {
    /// Figures that the harness reports for this turn alone.
    pub turn: Usage,
    /// Figures that it reports only as totals since the session began.
    pub totals: Usage,
    earlier_totals: Usage,
}

impl Meter {
    pub fn after(earlier_totals: Option<Usage>) -> Self {
        let unknown = Usage::default();
        Self { turn: unknown, totals: unknown, earlier_totals: earlier_totals.unwrap_or(unknown) }
    }

    pub fn add(&mut self, tokens: Tokens, cost_usd: Option<f64>) {
        let turn = &mut self.turn;
        turn.input_tokens = sum(turn.input_tokens, tokens.input());
        turn.cached_input_tokens = sum(turn.cached_input_tokens, tokens.cache_read);
        turn.output_tokens = sum(turn.output_tokens, tokens.output);
        turn.cost_usd = turn.cost_usd.into_iter().chain(cost_usd).reduce(|a, b| a + b);
    }

    /// Takes the session's tokens so far. Returns false if this turn's share cannot be told from
    /// them, because they are absent or an earlier turn kept only the total of its cost.
    pub fn set_totals(&mut self, tokens: Tokens) -> bool {
        let Self { totals, earlier_totals: earlier, .. } = self;
        if tokens.input().is_none() {
            return false;
        }
        totals.input_tokens = tokens.input();
        totals.output_tokens = tokens.output;
        totals.cached_input_tokens = tokens.cache_read;
        earlier.input_tokens.is_some() || earlier.cost_usd.is_none_or(|cost| cost == 0.0)
    }

    /// Adds a single model call, and takes its size as the current context size.
    pub fn add_call(&mut self, tokens: Tokens, cost_usd: Option<f64>) {
        self.add(tokens, cost_usd);
        self.turn.context_tokens = tokens.total().or(self.turn.context_tokens);
    }

    /// This turn's usage, and the totals for the next turn to subtract.
    pub fn read(&self) -> (Option<Usage>, Option<Usage>) {
        let Self { turn, totals, earlier_totals: earlier } = *self;
        // A total that went down was reset, and then the difference is unknown.
        let spent = |figure: fn(&Usage) -> Option<u64>| {
            figure(&turn).or_else(|| figure(&totals)?.checked_sub(figure(&earlier).unwrap_or(0)))
        };
        let cost = turn.cost_usd.or(totals.cost_usd.map(|c| c - earlier.cost_usd.unwrap_or(0.0)));
        let usage = Usage {
            input_tokens: spent(|usage| usage.input_tokens),
            output_tokens: spent(|usage| usage.output_tokens),
            cached_input_tokens: spent(|usage| usage.cached_input_tokens),
            cost_usd: cost.map(without_float_noise).filter(|&c| c.is_finite() && c >= 0.0),
            ..turn
        };
        let carried = Usage {
            input_tokens: totals.input_tokens.or(earlier.input_tokens),
            output_tokens: totals.output_tokens.or(earlier.output_tokens),
            cached_input_tokens: totals.cached_input_tokens.or(earlier.cached_input_tokens),
            cost_usd: totals.cost_usd.or(earlier.cost_usd),
            ..Usage::default()
        };
        let if_any = |usage| Some(usage).filter(|&usage| usage != Usage::default());
        (if_any(usage), if_any(carried))
    }
}

fn without_float_noise(dollars: f64) -> f64 {
    (dollars * 1e10).round() / 1e10
}
