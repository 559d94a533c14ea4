use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{Expected, string_schema};

/// A moment after 1970 and before the year 9999, to the microsecond, written in UTC RFC 3339.
#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    derive_more::Debug,
    SerializeDisplay,
    DeserializeFromStr,
)]
#[debug("{self}")]
pub struct Timestamp(u64);

/// The last microsecond of the year 9998.
const LAST: u64 = 253_370_764_799_999_999;

/// The time of day.
pub fn now() -> Timestamp {
    SystemTime::now().into()
}

impl Timestamp {
    /// Zero is excluded so that a zeroed field is detected as damage.
    fn clamped(micros: u128) -> Self {
        Self(micros.clamp(1, LAST.into()) as u64)
    }

    /// This moment plus `duration`, or the last moment that can be written.
    pub fn after(self, duration: Duration) -> Self {
        Self::clamped(u128::from(self.0) + duration.as_micros())
    }

    /// This moment less `duration`, or the first moment that can be written.
    pub fn before(self, duration: Duration) -> Self {
        Self::clamped(u128::from(self.0).saturating_sub(duration.as_micros()))
    }

    /// The time from `earlier` to this moment; zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn from_micros(micros: u64) -> Option<Self> {
        (1..=LAST).contains(&micros).then_some(Self(micros))
    }

    pub fn key(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        Self::UNIX_EPOCH + Duration::from_micros(time.0)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::clamped(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros())
    }
}

impl FromStr for Timestamp {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        text.parse::<jiff::Timestamp>()
            .ok()
            .and_then(|time| u64::try_from(time.as_microsecond()).ok())
            .and_then(Self::from_micros)
            .ok_or(Expected("an RFC 3339 time after 1970, such as 2026-01-31T09:00:00Z"))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = jiff::Timestamp::from_microsecond(self.0 as i64).map_err(|_| fmt::Error)?;
        // A fixed width makes the text sort as the times do.
        write!(f, "{time:.*}", f.precision().unwrap_or(6))
    }
}

string_schema!(Timestamp, r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z$");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_extremes_survive_being_written() {
        let time: Timestamp = "2026-01-31T10:00:00+01:00".parse().unwrap();
        assert_eq!(time.to_string(), "2026-01-31T09:00:00.000000Z");
        for extreme in [time.after(Duration::MAX), time.before(Duration::MAX)] {
            assert_eq!(extreme.to_string().parse(), Ok(extreme));
        }
    }

    #[test]
    fn a_time_that_is_malformed_or_out_of_range_is_refused() {
        assert!("2024-02-29T13:40:56.789012Z".parse::<Timestamp>().is_ok());
        for text in [
            "2023-02-29T13:40:56.789012Z",
            "2024-13-01T13:40:56.789012Z",
            "2024-02-29T24:00:00.000000Z",
            "2024-02-29T13:40:56.78901xZ",
            "2024-02-29T13:40:56.789012",
            "2024-02-29T13:40:56.789012Z ",
            "9999-01-01T00:00:00.000000Z",
        ] {
            assert!(text.parse::<Timestamp>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_zero_time_is_refused() {
        for zero in ["1970-01-01T00:00:00Z", "0001-01-01T00:00:00Z", ""] {
            assert!(zero.parse::<Timestamp>().is_err(), "{zero}");
        }
    }
}
