//! Finds the lines of some output that look like errors.

use std::collections::{BTreeMap, HashSet};

use memchr::{memchr, memrchr};
use regex::bytes::Regex;

use super::view::is_routine;

const MAX_ERRORS: usize = 5;
const MAX_LINE_BYTES: usize = 200;

/// The word "error" alone would not do: it is in the names of files, packages and tests.
const ERROR: &str = r"(?mx-u)
      (?i: \b (error|fatal) (\[\w+\] | \x20[a-z]*\d+)? : \s )  # rustc, gcc, tsc, git
    | \w (Error|Exception) (:|\r?$)
    | \b (ERROR|FATAL|FAIL|FAILED|FAILURE) \b
    | ^ (panic: | not\x20ok\x20 | npm\x20(error|ERR!) | E\x20{3} | E:\x20 | curl:\x20\( | CMake\x20Error)
    | \x20panicked\x20at\x20 | :\x20\*\*\*\x20 | Segmentation\x20fault | undefined\x20reference
    | command\x20not\x20found | :\x20Assertion\x20
    | \.go:\d+:\d+:\x20 | ^\x20+\d+:\d+\x20+error\x20  # the Go compiler, ESLint
";
/// These may be the cause, but `rm` and `find` also print them in builds that go well.
const COMPLAINT: &str = r":\x20(not\x20found | No\x20such\x20file | Permission\x20denied)";

/// Which lines get the room first.
#[derive(Debug, Clone, Copy)]
enum Rank {
    Error,
    Complaint,
    /// It differs from an earlier line only in its numbers.
    Repeat,
}

/// The few that say the most and together cost no more than `room`, in the order of the output.
pub(super) fn first_errors(
    text: &[u8],
    mut room: usize,
    cost: impl Fn(&str) -> usize,
) -> Vec<String> {
    let mut chosen = BTreeMap::new();
    for (place, error) in candidates(text).into_iter().flatten() {
        if chosen.len() < MAX_ERRORS
            && let Some(left) = room.checked_sub(cost(&error))
        {
            room = left;
            chosen.insert(place, error);
        }
    }
    chosen.into_values().collect()
}

/// The first few of each [`Rank`] with their offsets, each once and with the next line if that
/// belongs to it.
fn candidates(text: &[u8]) -> [Vec<(usize, String)>; 3] {
    let mut ranked = [const { Vec::new() }; 3];
    let Ok(either) = Regex::new(&format!("{ERROR} | {COMPLAINT}")) else { return ranked };
    let Ok(only_errors) = Regex::new(ERROR) else { return ranked };
    let mut sought = &either;
    let mut kinds = HashSet::new();
    let mut from = 0;
    while ranked[Rank::Error as usize].len() < MAX_ERRORS
        && let Some(found) = sought.find_at(text, from)
    {
        let start = memrchr(b'\n', &text[..found.start()]).map_or(0, |at| at + 1);
        let line = line_at(text, start);
        from = start + line.len();
        if is_routine(line) {
            continue;
        }
        // Of a long line, the part that matters is the one with the error.
        let skipped = (found.start() - start).saturating_sub(MAX_LINE_BYTES / 2);
        let mut error = shortened(&line[if line.len() > MAX_LINE_BYTES { skipped } else { 0 }..]);
        let next = line_at(text, from);
        if line.trim_ascii_end().ends_with(b":") || next.trim_ascii_start().starts_with(b"-->") {
            error += &shortened(next);
            from += next.len();
        }
        let kind = error.replace(|character: char| character.is_ascii_digit(), "");
        let rank = if kinds.contains(&kind) {
            Rank::Repeat
        } else if only_errors.is_match(line) {
            Rank::Error
        } else {
            Rank::Complaint
        };
        if ranked[rank as usize].len() < MAX_ERRORS
            && !ranked.iter().flatten().any(|(_, earlier)| *earlier == error)
        {
            kinds.insert(kind);
            ranked[rank as usize].push((start, error));
        }
        if ranked[Rank::Complaint as usize].len() == MAX_ERRORS {
            sought = &only_errors;
        }
    }
    ranked
}

fn line_at(text: &[u8], start: usize) -> &[u8] {
    let rest = &text[start..];
    memchr(b'\n', rest).map_or(rest, |end| &rest[..=end])
}

fn shortened(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line.trim_ascii_end());
    let end = line.floor_char_boundary(MAX_LINE_BYTES);
    format!("{}{}\n", &line[..end], if end < line.len() { " …" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_told_from_lines_that_only_have_the_word() {
        for error in [
            "error[E0308]: mismatched types\n --> src/lib.rs:1:2\n",
            "a.c:3:1: fatal error: b.h: No such file\n",
            "a.ts(1,2): error TS2322: Type 'x'\n",
            "thread 't' panicked at src/lib.rs:3:5:\nassertion failed\n",
            "test parse ... FAILED\n",
            "ValueError: bad\n",
            "E   assert 1 == 2\n",
            "npm error code E404\n",
            "make: *** [all] Error 2\n",
            "sh: 1: gcx: not found\n",
            "cat: notes: No such file or directory\n",
            "CMake Error at CMakeLists.txt:3 (add)\n",
            "E: Unable to locate package x\n",
            "a: a.c:3: main: Assertion `x' failed.\n",
            "./a.go:3:2: undefined: x\n",
            "  3:1  error  'x' is not defined  no-undef\n",
        ] {
            let text = format!(
                "   Compiling thiserror v2\nsrc/error.rs\ntest error::FAIL ... ok\n{error}0 failed\n{error}"
            );
            assert_eq!(first_errors(text.as_bytes(), 1000, str::len), [error]);
        }
    }

    #[test]
    fn a_flood_of_one_kind_of_error_hides_no_other() {
        let retry = |number| format!("ERROR retry {number}\n");
        let text = (1..300).map(retry).collect::<String>() + "AssertionError: the cause\n";
        let expected = (1..MAX_ERRORS).map(retry).chain(["AssertionError: the cause\n".into()]);
        assert_eq!(first_errors(text.as_bytes(), 1000, str::len), Vec::from_iter(expected));
        let in_little_room = first_errors(text.as_bytes(), 45, str::len);
        assert_eq!(in_little_room, ["ERROR retry 1\n", "AssertionError: the cause\n"]);
    }

    #[test]
    fn complaints_about_files_hide_no_error() {
        let complaint = |name| format!("rm: cannot remove {name}.o: No such file or directory\n");
        let cause = "x.c:3:1: error: the cause\n";
        let text = ('a'..='z').map(complaint).collect::<String>() + cause;
        let expected = ('a'..='d').map(complaint).chain([cause.into()]);
        assert_eq!(first_errors(text.as_bytes(), 1000, str::len), Vec::from_iter(expected));
    }
}
