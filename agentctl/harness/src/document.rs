//! Picks pretty-printed JSON objects out of output that also holds banners and colours.

use crate::driver::Input;
use crate::lines::MAX_LINE_BYTES;
use crate::transcript::Transcript;

/// Calls `interpret` with each object. An object begins with `{` in the first column, and ends on
/// that line or at the next `}` in the first column.
#[derive(Debug)]
pub struct Documents {
    interpret: fn(&str, &mut Transcript),
    /// The lines of an object that has not ended.
    unfinished: String,
}

impl Documents {
    pub fn new(interpret: fn(&str, &mut Transcript)) -> Self {
        Self { interpret, unfinished: String::new() }
    }

    pub fn on(&mut self, input: Input<'_, str>, transcript: &mut Transcript) {
        match input {
            Input::Stdout(line) => self.on_line(line, transcript),
            // An object that was cut short may have been the verdict.
            Input::Exit(_) => (self.interpret)(&self.unfinished, transcript),
            _ => {}
        }
    }

    fn on_line(&mut self, line: &str, transcript: &mut Transcript) {
        let first = without_colours(line).find_map(|piece| piece.chars().next());
        if first == Some('{') {
            self.unfinished.clear();
        } else if self.unfinished.is_empty() {
            return;
        }
        if self.unfinished.len() + line.len() > MAX_LINE_BYTES {
            self.unfinished.clear();
            return transcript.skipped_output();
        }
        self.unfinished.extend(without_colours(line));
        if matches!(first, Some('{' | '}')) && self.unfinished.trim_end().ends_with('}') {
            (self.interpret)(&self.unfinished, transcript);
            self.unfinished.clear();
        }
    }
}

/// The text between a terminal's control sequences, which JSON cannot contain.
pub fn without_colours(line: &str) -> impl Iterator<Item = &str> {
    let mut pieces = line.split("\x1b[");
    let first = pieces.next();
    let after_sequence = |piece| Some(str::split_once(piece, |end| matches!(end, '@'..='~'))?.1);
    first.into_iter().chain(pieces.filter_map(after_sequence))
}
