//! A regular expression that is matched against lines of output.

use std::borrow::Cow;
use std::str::FromStr;

use anstream::adapter::strip_bytes;
use regex::bytes::{Regex, RegexBuilder};

/// A pattern that compiles to more than this is refused.
const MAX_COMPILED_BYTES: usize = 2 << 20;

#[derive(Debug, Clone)]
pub struct Pattern(Regex);

impl Pattern {
    /// Colours, a byte order mark and the line's ending do not count.
    pub fn matches(&self, line: &[u8]) -> bool {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let plain = match line.contains(&0x1b) {
            true => Cow::Owned(strip_bytes(line).into_vec()),
            false => Cow::Borrowed(line),
        };
        self.0.is_match(String::from_utf8_lossy(&plain).trim_start_matches('\u{feff}').as_bytes())
    }

    /// Where the first match begins, if no colour interrupts it.
    pub fn find(&self, line: &[u8]) -> Option<usize> {
        self.0.find(line).map(|found| found.start())
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let built = RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build();
        built.map(Self).map_err(|error| match error {
            // The cause follows a diagram of the pattern, which would be garbled in a one-line reply.
            regex::Error::Syntax(report) => {
                let cause = report.rsplit("error: ").next().unwrap_or_default();
                format!("{cause}. To match a character such as ( or [, put a backslash before it")
            }
            other => other.to_string(),
        })
    }
}
