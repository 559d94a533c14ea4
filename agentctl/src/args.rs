//! Parsers for the values that several commands take.

use std::time::Duration;

use agentctl_journal::internal::{Name, Timestamp};
use agentctl_runtime::Call;
pub use agentctl_runtime::call::config::duration::parse as duration;

/// A moment in the past, given as a time or as an age.
#[derive(Debug, Clone, Copy)]
pub enum Cutoff {
    Time(Timestamp),
    Age(Duration),
}

impl Cutoff {
    pub fn at(self, now: Timestamp) -> Timestamp {
        match self {
            Self::Time(time) => time,
            Self::Age(age) => now.before(age),
        }
    }
}

impl std::str::FromStr for Cutoff {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        (text.trim().parse().map(Self::Time).ok())
            .or_else(|| duration(text).map(Self::Age).ok())
            .ok_or("expected a time such as 2026-01-31T09:00:00Z, or an age such as 7d")
    }
}

/// The Go tool's other names for adapters, each with ours.
const ADAPTER_ALIASES: [(&str, &str); 2] =
    [("claude-code", "claude"), ("generic", "generic-process")];

/// The adapter that `--adapter` means. A harness that the config declares keeps its name.
pub fn adapter(call: &Call, given: Option<&Name>) -> Option<Name> {
    let given = given?;
    let is_declared = || call.settings().is_ok_and(|it| it.profile.adapters.contains_key(given));
    match ADAPTER_ALIASES.iter().find(|(alias, _)| *alias == given.as_str()) {
        Some((_, own)) if !is_declared() => Some(Name::builtin(own)),
        _ => Some(given.clone()),
    }
}
