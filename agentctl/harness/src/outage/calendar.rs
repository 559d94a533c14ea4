//! Reads a date or a time of day out of the words of an error, which are in lower case.

use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, ZonedDateTime};

use super::reset::number;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const MINUTE: SignedDuration = SignedDuration::from_mins(1);

enum Day {
    Unnamed,
    Weekday(Weekday),
    InSomeYear { month: i8, day: i8 },
    Date(Date),
}

/// Reads Codex's `9:12 pm` and `jan 5th, 2027 1:49 pm`, which are in local time, Claude Code's
/// `jan 5, 10pm (europe/berlin)` and `mon 9am`, and `2027-01-05t13:49:00z`. The seconds are often
/// left out, so the end of the minute is returned.
///
/// Without a full date it is the next such time, unless the last was at most `lookback` ago.
pub fn read(text: &str, now: &ZonedDateTime, lookback: SignedDuration) -> Option<ZonedDateTime> {
    let from_server = numeric_day(text);
    let is_from_server = from_server.is_some();
    let (day, rest) = from_server.or_else(|| named_day(text)).unwrap_or((Day::Unnamed, text));
    let rest = rest.trim_start_matches([',', ' ']);
    let (time, rest) = clock_time(rest.strip_prefix("at ").unwrap_or(rest))?;
    let now = match zone(rest) {
        Some(zone) => now.with_time_zone(zone),
        // A server writes its own time, so without a zone that could be any hour.
        None if is_from_server => return None,
        None => now.clone(),
    };

    // When clocks go back an hour comes twice, and only the second time is sure to be late enough.
    let on = |date: Date| {
        let start =
            now.time_zone().to_ambiguous_zoned_datetime(date.to_datetime(time)).later().ok()?;
        start.checked_add(MINUTE).ok()
    };
    let is_recent_or_coming = |end: &ZonedDateTime| now.duration_since(end) <= lookback;
    let today = now.date();
    let yesterday = today.yesterday().ok()?;
    let dates = match day {
        Day::Date(date) => return on(date),
        Day::InSomeYear { month, day } => {
            [0, 1].map(|years| Date::new(now.year() + years, month, day).ok())
        }
        Day::Weekday(weekday) => [1, 2].map(|nth| yesterday.nth_weekday(nth, weekday).ok()),
        Day::Unnamed => {
            // Midnight may have passed since the CLI printed it.
            let just_past = on(yesterday).filter(|end| now.duration_since(end) < MINUTE);
            if just_past.is_some() {
                return just_past;
            }
            [Some(today), today.tomorrow().ok()]
        }
    };
    dates.into_iter().flatten().filter_map(on).find(is_recent_or_coming)
}

/// Reads `2027-01-05` and any `t` after it, and returns the rest too.
fn numeric_day(text: &str) -> Option<(Day, &str)> {
    let (date, rest) = text.trim_start_matches([' ', '"']).split_at_checked("2027-01-05".len())?;
    Some((Day::Date(date.parse().ok()?), rest.strip_prefix('t').unwrap_or(rest)))
}

/// Reads `jan 5th, 2027`, `jan 5` or `monday`, and returns the rest too.
fn named_day(text: &str) -> Option<(Day, &str)> {
    let place_in =
        |names: &[&str]| (1..).zip(names).find(|it| text.starts_with(it.1)).map(|it| it.0);
    let after_name = text.trim_start_matches(char::is_alphabetic);
    if let Some(place) = place_in(&WEEKDAYS) {
        return Some((Day::Weekday(Weekday::from_monday_one_offset(place).ok()?), after_name));
    }
    let month = place_in(&MONTHS)?;
    let (day, rest) = number(after_name)?;
    let rest = rest.trim_start_matches(char::is_alphabetic).trim_start_matches(',');
    Some(match number(rest) {
        Some((year, rest)) if year > 1000.0 => {
            (Day::Date(Date::new(year as i16, month, day as i8).ok()?), rest)
        }
        _ => (Day::InSomeYear { month, day: day as i8 }, rest),
    })
}

/// Reads `9:12 pm`, `10 p.m.`, `21:12` or `21:12:30`, to the minute, and returns the rest too.
fn clock_time(text: &str) -> Option<(Time, &str)> {
    let (hour, rest) = number(text)?;
    let (minute, rest) = after_colon(rest);
    let (_seconds, rest) = after_colon(rest);
    let halves = [("am", 0.0), ("a.m.", 0.0), ("pm", 12.0), ("p.m.", 12.0)];
    let half = |(name, start): &(&str, f64)| Some((*start, rest.trim_start().strip_prefix(name)?));
    let (hour, rest) = match halves.iter().find_map(half) {
        Some((start, rest)) if hour <= 12.0 => (hour % 12.0 + start, rest),
        _ if minute.is_some() => (hour, rest),
        _ => return None,
    };
    Some((Time::new(hour as i8, minute.unwrap_or_default() as i8, 0, 0).ok()?, rest))
}

fn after_colon(text: &str) -> (Option<f64>, &str) {
    match text.strip_prefix(':').and_then(number) {
        Some((value, rest)) => (Some(value), rest),
        None => (None, text),
    }
}

/// Reads `(europe/berlin)`, `utc`, `gmt-3`, `+05:30` or `z`. Only the first needs a database of
/// time zones. The CLIs that print it name the local zone, which is what counts without one.
fn zone(text: &str) -> Option<TimeZone> {
    let inner = text.trim_start().trim_start_matches('(');
    let after_utc = ["utc", "gmt"].iter().find_map(|name| inner.strip_prefix(name));
    if let Some(offset) = offset(after_utc.unwrap_or(inner)) {
        return Some(offset);
    }
    if after_utc.is_some() || text.starts_with('z') {
        return Some(TimeZone::UTC);
    }
    TimeZone::get(inner.split_once(')')?.0).ok()
}

/// Reads `-3`, `+05:30` or `+0530`.
fn offset(text: &str) -> Option<TimeZone> {
    let digits = text.strip_prefix(['+', '-']).filter(|it| it.starts_with(char::is_numeric))?;
    let (first, rest) = number(digits)?;
    let minutes = if digits.len() - rest.len() == "0530".len() {
        (first / 100.0).floor() * 60.0 + first % 100.0
    } else {
        first * 60.0 + after_colon(rest).0.unwrap_or_default()
    };
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let offset = jiff::tz::Offset::from_seconds((sign * minutes * 60.0) as i32).ok()?;
    Some(TimeZone::fixed(offset))
}
