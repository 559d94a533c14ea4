//! Durations as people write them, in a flag or in the config.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde::de::{Deserialize, Deserializer, Error};
use serde_json::Value;

/// Longer than anybody waits, and short enough to add to any clock.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
const EXPECTED: &str = "expected a duration such as 500ms, 90s, 1h30m or 7d";

pub fn parse(text: &str) -> Result<Duration, &'static str> {
    if text.trim() == "0" {
        return Ok(Duration::ZERO);
    }
    (text.trim().parse::<Span>().ok())
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| *duration <= LONGEST)
        .ok_or(EXPECTED)
}

/// A bare number gets the same hint as bad text, since it too lacks a unit.
pub(crate) fn deserialize_some<'de, D: Deserializer<'de>>(
    source: D,
) -> Result<Option<Duration>, D::Error> {
    let duration = Value::deserialize(source)?.as_str().map_or(Err(EXPECTED), parse);
    duration.map(Some).map_err(D::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_no_sign() {
        for (text, millis) in [("500ms", 500), ("1h30m", 5_400_000), ("7d", 604_800_000), ("0", 0)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "10", "-5s", "5s ago", "soon", "1 month", "7000000d"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
