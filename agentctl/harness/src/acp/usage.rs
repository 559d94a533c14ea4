//! The tokens that an agent reports for a turn.

use crate::json::shapes;
use crate::usage::{Tokens, sum};

shapes! {
    #[serde(rename_all = "camelCase")]
    pub struct Usage<'a> {
        input_tokens: u64,
        cached_read_tokens: u64,
        cached_write_tokens: u64,
        output_tokens: u64,
        thought_tokens: u64,
        total_tokens: u64,
    }
}

impl Usage<'_> {
    /// Agents differ on whether the input includes cached tokens, and on whether the output
    /// includes thinking. Comparing the parts with the reported total shows which applies.
    pub fn tokens(&self) -> Tokens {
        let (input, output) = (self.input_tokens.get(), self.output_tokens.get());
        let (cache_read, cache_write) =
            (self.cached_read_tokens.get(), self.cached_write_tokens.get());
        let thinking = self.thought_tokens.get();
        let is_counted = |parts| self.total_tokens.get().is_none_or(|total| parts <= Some(total));
        let with_thinking = sum(output, thinking);
        let output = if is_counted(sum(input, with_thinking)) { with_thinking } else { output };
        let cache = sum(cache_read, cache_write);
        let overlap = if is_counted(sum(sum(input, output), cache)) { None } else { cache };
        let uncached_input = input.map(|input| input.saturating_sub(overlap.unwrap_or(0)));
        Tokens { uncached_input, cache_read, cache_write, output }
    }
}
