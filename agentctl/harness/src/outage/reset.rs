//! The time at which a CLI or its provider says that another try may succeed.
//!
//! A time that is past or far away is reported as it was told. Whoever waits decides what to make
//! of it.

use std::time::{Duration, SystemTime};

use agentctl_journal::internal::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, ZonedDateTime};

/// Reads what follows an opening.
type Reader = fn(&str, &ZonedDateTime) -> Option<Timestamp>;

/// The words that come before a time, in lower case.
const OPENINGS: [(&str, Reader); 14] = [
    ("try again in ", wait),
    ("retry in ", wait),
    ("retry after ", wait),
    ("retry-after: ", wait),
    ("reset after ", wait),
    ("reset in ", wait),
    ("resets in ", wait),
    ("\"retrydelay\":", wait),
    ("\"resets_in_seconds\":", wait),
    ("retry-after-ms=", |text, now| Some(after_milliseconds(now, number(text)?.0))),
    ("\"resets_at\":", |text, _| Some(at_epoch_seconds(number(text)?.0))),
    ("try again at ", time_of_day),
    ("resets at ", time_of_day),
    ("resets ", time_of_day),
];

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
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// Given as a rule, so that it needs no database of time zones.
const PACIFIC_TIME: &str = "PST8PDT,M3.2.0,M11.1.0";
const MINUTE: SignedDuration = SignedDuration::from_mins(1);
const HALF_A_DAY: SignedDuration = SignedDuration::from_hours(12);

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
pub fn next_pacific_midnight(now: &ZonedDateTime) -> Option<Timestamp> {
    let there = now.with_time_zone(TimeZone::posix(PACIFIC_TIME).ok()?);
    Some(moment(&there.tomorrow().ok()?.start_of_day().ok()?))
}

/// The latest time that the words of an error name. They must be in lower case.
pub fn named_in(words: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let named = |(opening, read): &(&str, Reader)| read(words.split_once(opening)?.1, now);
    OPENINGS.iter().filter_map(named).max()
}

fn saturating_duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)
}

/// The number with which `text` begins, and the rest.
fn number(text: &str) -> Option<(f64, &str)> {
    let text = text.trim_start_matches([' ', '"', '~']);
    let rest = text.trim_start_matches(|it: char| it.is_ascii_digit() || it == '.');
    // A full stop after the digits ends the sentence.
    let digits = text[..text.len() - rest.len()].trim_end_matches('.');
    Some((digits.parse().ok()?, &text[digits.len()..]))
}

/// Reads forms such as `20s`, `2h10m`, `4 days 3 hours` and a bare number of seconds.
fn wait(mut text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let mut seconds = None;
    while let Some((amount, rest)) = number(text) {
        let rest = rest.trim_start_matches(' ');
        let Some((_, unit)) = UNITS.iter().find(|(name, _)| rest.starts_with(name)) else {
            seconds = seconds.or(Some(amount));
            break;
        };
        *seconds.get_or_insert(0.0) += amount * unit;
        text = rest.trim_start_matches(char::is_alphabetic).trim_start_matches(',');
        text = text.strip_prefix(" and ").unwrap_or(text);
    }
    Some(moment(now).after(saturating_duration(seconds?)))
}

/// Reads Codex's `9:12 pm` and `jan 5th, 2027 1:49 pm`, which are in local time, and Claude Code's
/// `jan 5, 10pm (europe/berlin)`. The seconds are left out, so the end of that minute is returned.
fn time_of_day(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let (day, text) = match named_day(text) {
        Some((day, rest)) => (Some(day), rest),
        None => (None, text),
    };
    let (time, rest) = clock_time(text)?;
    let zone = rest.trim_start().strip_prefix('(').and_then(|it| it.split_once(')'));
    let zone = zone.and_then(|(name, _)| TimeZone::get(name).ok());
    let now = zone.map_or_else(|| now.clone(), |zone| now.with_time_zone(zone));

    // When clocks go back an hour comes twice, and only the second time is sure to be late enough.
    let on = |date: Date| {
        let start =
            now.time_zone().to_ambiguous_zoned_datetime(date.to_datetime(time)).later().ok()?;
        start.checked_add(MINUTE).ok()
    };
    let is_long_past = |end: &ZonedDateTime| now.duration_since(end) > HALF_A_DAY;
    let end = match day {
        Some(Day { year: Some(year), month, day }) => on(Date::new(year, month, day).ok()?)?,
        Some(Day { year: None, month, day }) => {
            let in_year = |year| on(Date::new(year, month, day).ok()?);
            let this_year = in_year(now.year()).filter(|end| !is_long_past(end));
            this_year.or_else(|| in_year(now.year() + 1))?
        }
        None => {
            // Midnight may have passed since the CLI printed it.
            let yesterday = on(now.date().yesterday().ok()?)?;
            let today = on(now.date())?;
            if now.duration_since(&yesterday) < MINUTE {
                yesterday
            } else if is_long_past(&today) {
                on(now.date().tomorrow().ok()?)?
            } else {
                today
            }
        }
    };
    Some(moment(&end))
}

struct Day {
    year: Option<i16>,
    month: i8,
    day: i8,
}

/// Reads `jan 5th, 2027 `, `jan 5, ` or `jan 5 at `, and returns the rest too.
fn named_day(text: &str) -> Option<(Day, &str)> {
    let (month, _) = (1..).zip(MONTHS).find(|(_, name)| text.starts_with(name))?;
    let (day, rest) = number(text.trim_start_matches(char::is_alphabetic))?;
    let rest = rest.trim_start_matches(char::is_alphabetic).trim_start_matches(',');
    let (year, rest) = match number(rest) {
        Some((year, rest)) if year > 1000.0 => (Some(year as i16), rest),
        _ => (None, rest),
    };
    let rest = rest.trim_start_matches([',', ' ']);
    Some((Day { year, month, day: day as i8 }, rest.strip_prefix("at ").unwrap_or(rest)))
}

/// Reads `9:12 pm`, `10pm` or `21:12`, and returns the rest too.
fn clock_time(text: &str) -> Option<(Time, &str)> {
    let (hour, rest) = number(text)?;
    let (minute, rest) = match rest.strip_prefix(':') {
        Some(rest) => number(rest).map(|(minute, rest)| (Some(minute), rest))?,
        None => (None, rest),
    };
    let rest = rest.trim_start();
    let (hour, rest) = match rest.split_at_checked(2) {
        Some(("am", rest)) if hour <= 12.0 => (hour % 12.0, rest),
        Some(("pm", rest)) if hour <= 12.0 => (hour % 12.0 + 12.0, rest),
        _ if minute.is_some() => (hour, rest),
        _ => return None,
    };
    Some((Time::new(hour as i8, minute.unwrap_or_default() as i8, 0, 0).ok()?, rest))
}
