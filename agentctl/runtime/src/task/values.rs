//! The values of launch options that have limits. Each is read from text, by clap and serde alike.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use agentctl_journal::internal::MAX_RETRIES;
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
