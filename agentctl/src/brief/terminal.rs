//! Plays redrawn output, such as a progress bar, on a terminal, to see what it leaves there.
//!
//! A terminal is slow, expands tabs and has a width, so it gets only the lines that need it.

use std::num::NonZeroU16;
use std::ops::Range;

use anstream::adapter::strip_bytes;
use memchr::{memchr, memchr_iter, memchr3, memchr3_iter, memmem, memrchr};
use vt100::capture::{BasicFormattedCaptureState, RowContents, basic_formatted_to_plain};

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;
/// Ends whatever escape sequence is under way. One that is never ended would swallow all that follows.
const CANCEL: u8 = 0x18;
const SAVE_CURSOR: &[u8] = b"\x1b7";
const RESTORE_CURSOR: &[u8] = b"\x1b8";
/// The height of the terminal, and so the most lines that one frame can have.
const ROWS: usize = 64;
/// No progress bar is wider. A line that is would wrap on the terminal, so it is not played.
const MAX_FRAME_BYTES: usize = 1024;
/// Of a line that is redrawn for hours, the frames in this many of its last bytes are played.
const PLAYED_OF_A_LINE: usize = 8 << 10;

/// Calls `each` for every stretch of `bytes` in turn: with its offset, and with what it leaves on a
/// terminal. A stretch is one line, or all the lines that frames of several lines may have touched.
pub(super) fn play(bytes: &[u8], mut each: impl FnMut(usize, &[u8])) {
    let mut done = 0;
    let mut start = 0;
    for end in memchr_iter(b'\n', bytes).map(|at| at + 1).chain([bytes.len()]) {
        if let Some(frame) = first_wide_frame(&bytes[start..end]) {
            play_narrow(&bytes[done..start], &mut |at, text| each(done + at, text));
            each(start + frame, &without_escapes(&bytes[start + frame..end]));
            done = end;
        }
        start = end;
    }
    play_narrow(&bytes[done..], &mut |at, text| each(done + at, text));
}

/// Where the first frame of `line` begins that is too wide to be played.
fn first_wide_frame(line: &[u8]) -> Option<usize> {
    if line.len() <= MAX_FRAME_BYTES {
        return None;
    }
    let goes_left =
        |&at: &usize| line[at] != ESCAPE || matches!(sequence(&line[at..]), Some((_, b'D' | b'G')));
    let mut start = 0;
    for end in memchr3_iter(b'\r', BACKSPACE, ESCAPE, line).filter(goes_left).chain([line.len()]) {
        let frame = &line[start..end];
        if frame.len() > MAX_FRAME_BYTES && without_escapes(frame).len() > MAX_FRAME_BYTES {
            return Some(start + usize::from(line[start] == b'\r'));
        }
        start = end;
    }
    None
}

fn without_escapes(line: &[u8]) -> Vec<u8> {
    if memchr(ESCAPE, line).is_none() {
        return line.into();
    }
    // The newline is set aside, or a sequence that is never ended would take it along.
    let (text, newline) = line.split_at(line.len() - usize::from(line.ends_with(b"\n")));
    [&strip_bytes(text).into_vec(), newline].concat()
}

fn play_narrow(bytes: &[u8], each: &mut dyn FnMut(usize, &[u8])) {
    let mut done = 0;
    for area in redrawn_areas(bytes) {
        play_lines(bytes, done..area.start, each);
        each(area.start, &emulate(&bytes[area.clone()], ROWS));
        done = area.end;
    }
    play_lines(bytes, done..bytes.len(), each);
}

fn play_lines(
    bytes: &[u8],
    Range { mut start, end }: Range<usize>,
    each: &mut dyn FnMut(usize, &[u8]),
) {
    while start < end {
        let length = memchr(b'\n', &bytes[start..end]).map_or(end - start, |at| at + 1);
        let line = &bytes[start..start + length];
        let text = line.strip_suffix(b"\r\n").unwrap_or(line);
        if memchr3(b'\r', BACKSPACE, ESCAPE, text).is_none() {
            each(start, line);
        } else if moves_cursor(text) {
            let skipped = memrchr(b'\r', &line[..length.saturating_sub(PLAYED_OF_A_LINE)]);
            each(start, &emulate(&line[skipped.unwrap_or(0)..], 2));
        } else {
            each(start, &without_escapes(line));
        }
        start += length;
    }
}

fn moves_cursor(line: &[u8]) -> bool {
    let is_movement = |at| {
        matches!(sequence(&line[at..]), Some((_, b'C' | b'D' | b'G' | b'K')))
            || after_status_bar(&line[at..]).is_some()
    };
    line.contains(&b'\r') || line.contains(&BACKSPACE) || memchr_iter(ESCAPE, line).any(is_movement)
}

/// The whole lines within a terminal's height of any move of the cursor upwards.
fn redrawn_areas(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut areas: Vec<Range<usize>> = Vec::new();
    let mut reach = 0;
    for at in memchr_iter(ESCAPE, bytes) {
        if at < reach || !matches!(sequence(&bytes[at..]), Some((_, b'A' | b'F'))) {
            continue;
        }
        let start = memchr_iter(b'\n', &bytes[..at]).nth_back(ROWS).map_or(0, |end| end + 1);
        let after = |lines| memchr_iter(b'\n', &bytes[at..]).nth(lines).map(|end| at + end + 1);
        // Further moves in the next lines need no look of their own: the area covers them too.
        reach = after(ROWS).unwrap_or(bytes.len());
        let end = after(2 * ROWS).unwrap_or(bytes.len());
        match areas.last_mut() {
            Some(last) if start <= last.end => last.end = end,
            _ => areas.push(start..end),
        }
    }
    areas
}

/// The parameters and the final byte of the control sequence with which `bytes` starts.
fn sequence(bytes: &[u8]) -> Option<(&[u8], u8)> {
    let rest = bytes.strip_prefix(b"\x1b[")?;
    let length = rest.iter().position(|byte| !(0x20..0x40).contains(byte))?;
    (0x40..0x7f).contains(&rest[length]).then(|| (&rest[..length], rest[length]))
}

fn emulate(bytes: &[u8], rows: usize) -> Vec<u8> {
    let frames = bytes.split(|byte| matches!(byte, b'\r' | b'\n'));
    // Beside the longest frame there is room for some tabs.
    let columns = frames.map(<[u8]>::len).max().unwrap_or(0).min(MAX_FRAME_BYTES) + 64;
    let size = |cells: usize| NonZeroU16::new(cells as u16).unwrap_or(NonZeroU16::MIN);
    let rows = size(rows);
    let mut terminal = vt100::Parser::new_with_callbacks(rows, size(columns), 0, Rows::default());
    terminal.process(&as_input(bytes));
    // Scrolls everything off the screen, which hands it to `Rows`.
    terminal.process(&b"\r\n".repeat(2 * usize::from(rows.get())));
    let text: String = basic_formatted_to_plain(&terminal.callbacks().text).collect();
    let lines = text.trim_end().lines().map(|line| line.trim_end().to_owned() + "\n");
    lines.collect::<String>().into()
}

/// `bytes` as a terminal gets them, in which each line starts at the left. Of the control sequences,
/// only those that move or erase near the cursor remain. To clear the screen or to jump on it would
/// wipe out lines that a real terminal, with its other size, keeps in its history.
fn as_input(bytes: &[u8]) -> Vec<u8> {
    let mut input = Vec::with_capacity(bytes.len());
    let mut rest = bytes;
    while let Some((&byte, after)) = rest.split_first() {
        if byte == ESCAPE && after.first() == Some(&b'c') {
            rest = &after[1..];
        } else if let Some(after) = after_status_bar(rest) {
            rest = after;
        } else if byte == ESCAPE
            && let Some((parameters, last)) = sequence(rest)
            && !matches!((parameters, last), (_, b'A'..=b'G' | b'K') | (b"" | b"0", b'J'))
        {
            rest = &rest[parameters.len() + 3..];
        } else {
            match byte {
                b'\n' => input.extend([CANCEL, b'\r', b'\n']),
                b'\r' => input.extend([CANCEL, b'\r']),
                _ => input.push(byte),
            }
            rest = after;
        }
    }
    input.push(CANCEL);
    input
}

/// What follows a status bar such as apt's, if `bytes` starts with one. It saves the cursor, jumps,
/// draws, and puts the cursor back. Without the jump it would be drawn over the output.
fn after_status_bar(bytes: &[u8]) -> Option<&[u8]> {
    let rest = bytes.strip_prefix(SAVE_CURSOR)?;
    let (_, b'H' | b'f') = sequence(rest)? else { return None };
    let length = memmem::find(&rest[..rest.len().min(MAX_FRAME_BYTES)], RESTORE_CURSOR)?;
    (!rest[..length].contains(&b'\n')).then(|| &rest[length + RESTORE_CURSOR.len()..])
}

/// The rows that have scrolled off the top of the screen.
#[derive(Default)]
struct Rows {
    text: String,
    state: BasicFormattedCaptureState,
}

impl vt100::Callbacks for Rows {
    fn on_scroll(&mut self, row: RowContents<'_>, _is_alternate_screen: bool) {
        // Writing to a string cannot fail.
        let _ = row.write_formatted_basic(&mut self.text, &mut self.state);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn left_by(output: impl AsRef<[u8]>) -> String {
        let mut left = Vec::new();
        play(output.as_ref(), |_, text| left.extend(text));
        String::from_utf8_lossy(&left).into()
    }

    #[test]
    fn only_the_last_frame_is_left() {
        for (output, left) in [
            ("a\n 10%\r 50%\r100%\nb", "a\n100%\nb"),
            ("building 1/2\r\x1b[Kdone\r\n", "done\n"),
            ("wait |\x08/\x08-\x08ok\n", "wait ok\n"),
            ("\x1b[?25l⠙\x1b[1G\x1b[0K⠹\x1b[1G\x1b[0Kadded 3\n", "added 3\n"),
            ("top\na 1\nb 1\n\x1b[2Aa 2\nb 2\n\x1b[2Aa 3\nb 3\nend\n", "top\na 3\nb 3\nend\n"),
            ("\x1b7\x1b[24;0fProgress: [ 60%]\x1b8E: no space\n", "E: no space\n"),
            ("\x1b[31merror\x1b[0m:\tx\n", "error:\tx\n"),
            ("one\n\x1b[2J\x1b[H\x1bctwo\nx\n\x1b[Athree\n", "one\ntwo\nthree\n"),
        ] {
            assert_eq!(left_by(output), left, "{output:?}");
        }
    }

    #[test]
    fn a_sequence_that_is_never_ended_hides_only_the_rest_of_its_line() {
        for (output, left) in [
            ("one\nx\n\x1b[Atwo\n\x1b]0;title\nthree\n", "one\ntwo\n\nthree\n"),
            ("10%\rdisk full \x1bP", "disk full\n"),
            ("one \x1b_\ntwo\n", "one \ntwo\n"),
            ("x\n\x1b[Aone\x1b[\ntwo\x1b\nthree\n", "one\ntwo\nthree\n"),
        ] {
            assert_eq!(left_by(output), left, "{output:?}");
        }
    }

    #[test]
    fn colours_do_not_make_a_frame_too_wide() {
        let bar = "\x1b[38;2;249;38;114m━\x1b[0m".repeat(80);
        assert_eq!(left_by(format!("\r1 {bar}\r2 {bar}")), format!("2 {}\n", "━".repeat(80)));
    }

    #[test]
    fn long_lines_and_long_output_are_neither_wrapped_nor_lost() {
        let long = "漢字 and words ".repeat(2000) + "end";
        assert!(left_by(format!("0%\r{long}\n")) == format!("{long}\n"));
        let lines: String = (0..1000).map(|number| format!("{number}\n")).collect();
        let redrawn = lines.replace('\n', "\nbusy\n\x1b[A\x1b[K");
        assert!(
            left_by(format!("{lines}{redrawn}next\n{long}\n{lines}"))
                == format!("{lines}{lines}next\n{long}\n{lines}")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_output_panics_or_wipes_out_the_line_that_follows_it(
            output in "(\x1b\\[[0-9;?]{0,5}[A-MPSTXbdhlmr@]|\x1b[\\[\\]PX^_]?|[\r\n\t\x08a漢\u{301}\u{fe0f}❤]){0,60}",
        ) {
            let left = left_by(output + "\nthe end\n");
            prop_assert!(left.contains("the end"), "{left:?}");
        }
    }
}
