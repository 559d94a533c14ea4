//! The time at which a CLI or its provider says that another try may succeed.
//!
//! A time that is past or far away is reported as it was told. Whoever waits decides what to make
//! of it.

use std::time::{Duration, SystemTime};

use agentctl_journal::internal::Timestamp;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, ZonedDateTime};

use super::calendar;

/// Reads what follows an opening.
type Reader = fn(&str, &ZonedDateTime) -> Option<Timestamp>;

/// The words that come before a time, in lower case.
const OPENINGS: &[(&str, Reader)] = &[
    ("try again in ", wait),
    ("retry in ", wait),
    ("reset in ", wait),
    ("resets in ", wait),
    ("please wait ", wait),
    ("\"retrydelay\":", wait),
    ("\"retry_after\":", wait),
    ("\"resets_in_seconds\":", wait),
    ("retry-after-ms=", |text, now| Some(after_milliseconds(now, number(text)?.0))),
    ("try again after ", time_or_wait),
    ("retry after ", time_or_wait),
    ("retry-after: ", time_or_wait),
    ("reset after ", time_or_wait),
    ("resets after ", time_or_wait),
    ("\"resets_at\":", time_or_epoch),
    ("usage limit reached|", time_or_epoch),
    ("try again at ", time_today),
    ("try again on ", coming_time),
    ("reset at ", coming_time),
    ("reset on ", coming_time),
    ("resets at ", coming_time),
    ("resets on ", coming_time),
    ("resets ", coming_time),
    // This is in the name of each of Google's daily quotas. The wait that it asks for is too short.
    ("perdayperproject", |_, now| next_pacific_midnight(now)),
];
/// Gemini's own words, which replace whatever time Google has named.
const GEMINIS_DAILY_QUOTA: &str = "exhausted your daily quota on this model";

/// How each unit begins, and its seconds. A longer beginning comes before its own prefix.
const UNITS: [(&str, f64); 8] = [
    ("ms", 0.001),
    ("milli", 0.001),
    ("s", 1.0),
    ("month", 30.0 * 86_400.0),
    ("m", 60.0),
    ("h", 3600.0),
    ("d", 86_400.0),
    ("week", 7.0 * 86_400.0),
];
/// Given as a rule, so that it needs no database of time zones.
const PACIFIC_TIME: &str = "PST8PDT,M3.2.0,M11.1.0";

pub fn moment(time: &ZonedDateTime) -> Timestamp {
    SystemTime::try_from(time).unwrap_or(SystemTime::UNIX_EPOCH).into()
}

pub fn after_milliseconds(now: &ZonedDateTime, milliseconds: f64) -> Timestamp {
    moment(now).after(saturating_duration(milliseconds / 1000.0))
}

pub fn at_epoch_seconds(seconds: f64) -> Timestamp {
    let latest = Timestamp::from(SystemTime::UNIX_EPOCH).after(Duration::MAX);
    SystemTime::UNIX_EPOCH.checked_add(saturating_duration(seconds)).map_or(latest, Into::into)
}

/// When Google's daily quotas start afresh.
fn next_pacific_midnight(now: &ZonedDateTime) -> Option<Timestamp> {
    let there = now.with_time_zone(TimeZone::posix(PACIFIC_TIME).ok()?);
    Some(moment(&there.tomorrow().ok()?.start_of_day().ok()?))
}

/// The latest time that the words of an error name. They must be in lower case.
pub fn named_in(words: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let named = |(opening, read): &(&str, Reader)| {
        words.split(opening).skip(1).find_map(|text| read(text, now))
    };
    let latest = OPENINGS.iter().filter_map(named).max();
    if latest.is_none() && words.contains(GEMINIS_DAILY_QUOTA) {
        return next_pacific_midnight(now);
    }
    latest
}

fn saturating_duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)
}

/// The number with which `text` begins, and the rest.
pub fn number(text: &str) -> Option<(f64, &str)> {
    let text = text.trim_start_matches([' ', '"', '~']);
    let rest = text.trim_start_matches(|it: char| it.is_ascii_digit() || it == '.');
    // A full stop after the digits ends the sentence.
    let digits = text[..text.len() - rest.len()].trim_end_matches('.');
    Some((digits.parse().ok()?, &text[digits.len()..]))
}

/// Reads forms such as `20s`, `2h10m`, `4 days 3 hours` and a bare number of seconds.
fn wait(mut text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    for vague in ["about ", "approximately "] {
        text = text.strip_prefix(vague).unwrap_or(text);
    }
    let mut seconds = None;
    while let Some((amount, rest)) = number(text) {
        let rest = rest.trim_start_matches(' ');
        let Some((_, unit)) = UNITS.iter().find(|(name, _)| rest.starts_with(name)) else {
            seconds = seconds.or(bare_number(text));
            break;
        };
        *seconds.get_or_insert(0.0) += amount * unit;
        text = rest.trim_start_matches(char::is_alphabetic).trim_start_matches(',');
        text = text.strip_prefix(" and ").unwrap_or(text);
    }
    Some(moment(now).after(saturating_duration(seconds?)))
}

/// Codex names the date unless it is today's, so a time of day that has passed is taken as past.
fn time_today(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    calendar::read(text, now, SignedDuration::from_hours(12)).map(|end| moment(&end))
}

/// Claude Code names no date for the next 24 hours, so a time of day that has passed is tomorrow's.
fn coming_time(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    calendar::read(text, now, SignedDuration::from_mins(15)).map(|end| moment(&end))
}

fn time_or_wait(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    coming_time(text, now).or_else(|| wait(text, now))
}

/// Reads the seconds since 1970, or a date.
fn time_or_epoch(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    coming_time(text, now).or_else(|| Some(at_epoch_seconds(bare_number(text)?)))
}

/// The number with which `text` begins, unless that is only part of a date or a time of day.
fn bare_number(text: &str) -> Option<f64> {
    let (value, rest) = number(text)?;
    let goes_on =
        rest.strip_prefix(['-', '/', ':']).is_some_and(|it| it.starts_with(char::is_numeric));
    (!goes_on).then_some(value)
}
