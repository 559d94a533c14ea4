//! Splits a stream into lines, holding at most one of them.

/// A longer line is skipped.
pub const MAX_LINE_BYTES: usize = 32 << 20;
/// Repairing invalid UTF-8 takes a copy of up to three times the size, so it has a lower limit.
const MAX_REPAIRED_BYTES: usize = 4 << 20;
/// The buffer shrinks to this size after a huge line, because an owner may run for hours.
const IDLE_BYTES: usize = 4 << 20;

#[derive(Debug, Default)]
pub struct Lines {
    /// The start of a line whose end has not arrived.
    unfinished: Vec<u8>,
    /// Whether the current line has passed the limit.
    overflowed: bool,
    skipped_any: bool,
}

impl Lines {
    /// Calls `take` with each line that `chunk` completes. A line wholly inside `chunk` is not
    /// copied.
    pub fn split(&mut self, chunk: &[u8], mut take: impl FnMut(&str)) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            self.end_line(&chunk[start..end], &mut take);
            start = end + 1;
        }
        self.hold(&chunk[start..]);
    }

    /// Calls `take` with the last line, if the stream did not end in a newline.
    pub fn flush(&mut self, take: impl FnMut(&str)) {
        self.end_line(&[], take);
    }

    pub fn skipped_any(&self) -> bool {
        self.skipped_any
    }

    fn hold(&mut self, part: &[u8]) {
        self.overflowed |= self.unfinished.len() + part.len() > MAX_LINE_BYTES;
        if !self.overflowed {
            self.unfinished.extend_from_slice(part);
        }
    }

    fn end_line(&mut self, end: &[u8], mut take: impl FnMut(&str)) {
        let mut line = end;
        if !self.unfinished.is_empty() {
            self.hold(end);
            line = &self.unfinished;
        }
        if self.overflowed || line.len() > MAX_LINE_BYTES {
            self.skipped_any = true;
        } else if let Ok(text) = str::from_utf8(line) {
            take(text);
        } else if line.len() <= MAX_REPAIRED_BYTES {
            take(&String::from_utf8_lossy(line));
        } else {
            self.skipped_any = true;
        }
        self.unfinished.clear();
        self.unfinished.shrink_to(IDLE_BYTES);
        self.overflowed = false;
    }
}
