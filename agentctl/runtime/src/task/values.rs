//! The values of launch options that have limits. Each is read from text, by clap and serde alike.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use agentctl_journal::internal::{MAX_CHECK_BYTES, MAX_REPAIRS, MAX_RETRIES};
use derive_more::Display;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::call::config::duration;

const MAX_NAME_CHARACTERS: usize = 256;

#[derive(Debug, Clone, Copy, Display, SerializeDisplay, DeserializeFromStr)]
#[display("{}ns", _0.as_nanos())]
pub struct Timeout(pub Duration);

#[derive(Debug, Clone, Copy, Display, SerializeDisplay, DeserializeFromStr)]
#[display("{}ns", _0.as_nanos())]
pub struct RetryDelay(pub Duration);

#[derive(Debug, Clone, Copy, Display, SerializeDisplay, DeserializeFromStr)]
pub struct Slots(pub NonZeroU32);

#[derive(Debug, Clone, Copy, Display, SerializeDisplay, DeserializeFromStr)]
pub struct Retries(pub u32);

#[derive(Debug, Clone, Display, SerializeDisplay, DeserializeFromStr)]
pub struct WorkName(pub String);

#[derive(Debug, Clone, PartialEq, Eq, Display, SerializeDisplay, DeserializeFromStr)]
pub struct CheckLine(pub String);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, SerializeDisplay, DeserializeFromStr)]
pub struct Repairs(pub u32);

impl FromStr for Timeout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match duration::parse(text)? {
            Duration::ZERO => Err("expected more than zero; leave it out for no deadline"),
            duration => Ok(Self(duration)),
        }
    }
}

impl FromStr for RetryDelay {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        duration::parse(text).map(Self)
    }
}

impl FromStr for Slots {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse().map(Self).map_err(|_| "expected 1 or more; leave it out for no limit")
    }
}

impl FromStr for Retries {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse() {
            Ok(retries @ 0..=MAX_RETRIES) => Ok(Self(retries)),
            _ => Err(format!("expected 0 to {MAX_RETRIES}")),
        }
    }
}

impl FromStr for WorkName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.chars().count() {
            1..=MAX_NAME_CHARACTERS => Ok(Self(text.into())),
            _ => Err(format!("expected 1 to {MAX_NAME_CHARACTERS} characters")),
        }
    }
}

impl FromStr for CheckLine {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A shell takes an empty line for a success, so an unset variable would verify anything.
        if text.trim().is_empty() {
            return Err("expected a command, such as 'cargo test'".into());
        }
        if text.len() > MAX_CHECK_BYTES {
            return Err(format!("expected {MAX_CHECK_BYTES} bytes at most; put more in a script"));
        }
        Ok(Self(text.into()))
    }
}

impl FromStr for Repairs {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse() {
            Ok(repairs @ 0..=MAX_REPAIRS) => Ok(Self(repairs)),
            _ => Err(format!("expected 0 to {MAX_REPAIRS}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_host_reads_the_very_duration_that_was_given() {
        for text in ["1ns", "1.5ms", "1h30m", "36500d"] {
            let given: Timeout = text.parse().unwrap();
            let sent = serde_json::to_string(&given).unwrap();
            assert_eq!(serde_json::from_str::<Timeout>(&sent).unwrap().0, given.0);
        }
    }
}
