//! `logs --tail` and `--grep`, which choose lines from the whole of a log.

use agentctl_journal::internal::cut_at_character;

use crate::pattern::Pattern;

/// How much of a long line is shown to a model on either side of the start of its match.
const CONTEXT_BYTES: usize = 500;

// A doc comment would replace the command's own help.
#[derive(Debug, Default, clap::Args)]
#[group(id = "lines", multiple = true, conflicts_with_all = ["offset", "limit"])]
pub struct LineChoice {
    /// Show only the last N lines, or with --grep the last N that match
    #[arg(long, value_name = "N")]
    pub tail: Option<usize>,
    /// Show only the lines that match this regular expression. (?i) at its start ignores case
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub grep: Option<Pattern>,
}

#[derive(Debug, Default)]
pub(super) struct ChosenLines {
    pub bytes: Vec<u8>,
    pub count: usize,
    /// How many match, with those before the tail.
    pub matching: usize,
    /// Where the first of them begins in the text that they were chosen from.
    pub first_at: Option<usize>,
}

impl LineChoice {
    pub fn is_set(&self) -> bool {
        self.tail.is_some() || self.grep.is_some()
    }

    pub(super) fn keeps(&self, line: &[u8]) -> bool {
        self.grep.as_ref().is_none_or(|pattern| pattern.matches(line))
    }

    /// Cuts each long line down to what surrounds its match, so that the match is sure to be shown.
    pub(super) fn near_matches(&self, chosen: Vec<u8>) -> Vec<u8> {
        let Some(pattern) = &self.grep else { return chosen };
        let mut shown = Vec::new();
        for line in lines(&chosen) {
            if line.len() <= 2 * CONTEXT_BYTES {
                shown.extend(line);
                continue;
            }
            let at = pattern.find(line).unwrap_or(0);
            let start = cut_at_character(line, at.saturating_sub(CONTEXT_BYTES)).len();
            let end = cut_at_character(line, at + CONTEXT_BYTES).len();
            if start > 0 {
                shown.extend("… ".bytes());
            }
            shown.extend(&line[start..end]);
            if end < line.len() {
                shown.extend(" …\n".bytes());
            }
        }
        shown
    }

    pub(super) fn choose(&self, text: &[u8]) -> ChosenLines {
        let mut matching = Vec::new();
        let mut at = 0;
        for line in lines(text) {
            if self.keeps(line) {
                matching.push(at..at + line.len());
            }
            at += line.len();
        }
        let chosen = &matching[self.tail.map_or(0, |most| matching.len().saturating_sub(most))..];
        ChosenLines {
            bytes: chosen.iter().flat_map(|line| &text[line.clone()]).copied().collect(),
            count: chosen.len(),
            matching: matching.len(),
            first_at: chosen.first().map(|line| line.start),
        }
    }
}

pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// The length of `text` without a last line that is not finished.
pub(super) fn whole_lines(text: &[u8]) -> usize {
    memchr::memrchr(b'\n', text).map_or(0, |at| at + 1)
}
