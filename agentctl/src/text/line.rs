//! One line of styled text. All text output is built from these, and they escape control
//! characters, so nothing that a user or an agent wrote can move the cursor or reorder a line.

use std::fmt::Display;

use agentctl_runtime::logs::is_unprintable;
use clap::builder::styling::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

const TAB_STOP: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Busy,
    Warning,
    Bad,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Busy => AnsiColor::Cyan.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Line(Vec<(Tone, String)>);

impl Line {
    pub fn new(tone: Tone, text: impl Display) -> Self {
        Self::default().and(tone, text)
    }

    pub fn plain(text: impl Display) -> Self {
        Self::new(Tone::Plain, text)
    }

    pub fn and(mut self, tone: Tone, text: impl Display) -> Self {
        self.0.push((tone, neutralise(&text.to_string())));
        self
    }

    pub fn join(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn spans(&self) -> impl Iterator<Item = (Tone, &str)> {
        self.0.iter().map(|(tone, text)| (*tone, text.as_str()))
    }

    /// In terminal columns.
    pub fn width(&self) -> usize {
        self.spans().map(|(_, text)| text.width()).sum()
    }

    pub fn pad(self, width: usize) -> Self {
        let missing = width.saturating_sub(self.width());
        self.and(Tone::Plain, " ".repeat(missing))
    }

    /// Truncates the line to `width` columns, with an ellipsis if anything was cut.
    pub fn cut(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let mut room = width.saturating_sub(1);
        let mut kept = Vec::new();
        for (tone, text) in self.0 {
            let start = start_of(&text, room);
            room = room.saturating_sub(start.width());
            kept.push((tone, start.into()));
            if start.len() < text.len() {
                break;
            }
        }
        Self(kept).and(Tone::Faint, "…")
    }

    pub fn write(&self, out: &mut String, colour: bool) {
        for (tone, text) in self.spans().filter(|(_, text)| !text.is_empty()) {
            let style = if colour { tone.style() } else { Style::new() };
            out.push_str(&format!("{style}{text}{style:#}"));
        }
        out.truncate(out.trim_end_matches(' ').len());
        out.push('\n');
    }
}

/// Escapes unprintable characters, and turns tabs into spaces.
pub fn neutralise(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    let mut last_stop = 0;
    for character in text.chars() {
        if character == '\t' {
            safe.push_str(&" ".repeat(TAB_STOP - safe[last_stop..].width() % TAB_STOP));
            last_stop = safe.len();
        } else if is_unprintable(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// The longest prefix of `text` that fits `width`.
fn start_of(text: &str, width: usize) -> &str {
    if text.len() <= width {
        return text;
    }
    let too_wide = |&(at, next): &(usize, char)| text[..at + next.len_utf8()].width() > width;
    // Cap the character count, or a long run of zero-width characters makes this quadratic.
    let mut characters = text.char_indices().enumerate();
    let end = characters.find(|(count, next)| *count > 4 * width + 8 || too_wide(next));
    end.map_or(text, |(_, (at, _))| &text[..at])
}

/// Breaks prose between words. A word is never split, nor is a command in backticks.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut quoted = false;
    let words = text.split_inclusive(|character| {
        quoted ^= character == '`';
        character == ' ' && !quoted
    });
    let mut lines = Vec::new();
    let mut line = String::new();
    let mut used = 0;
    for word in words {
        if used + word.trim_end().width() > width && !line.trim_start().is_empty() {
            lines.push(std::mem::take(&mut line).trim_end().into());
            used = 0;
        }
        line.push_str(word);
        used += word.width();
    }
    lines.push(line);
    lines
}

/// Breaks text so that every piece fits, splitting words if needed. Panes do not wrap long lines.
pub fn fold(mut text: &str, width: usize) -> Vec<&str> {
    let mut pieces = Vec::new();
    loop {
        let mut piece = start_of(text, width.max(2));
        if piece.len() == text.len() {
            pieces.push(piece);
            return pieces;
        }
        if let Some(space) = piece.rfind(' ').filter(|&at| !piece[..at].trim().is_empty()) {
            piece = &piece[..=space];
        }
        // Take at least one character, even if it is wider than the pane, so that the loop ends.
        let end = piece.len().max(text.ceil_char_boundary(1));
        pieces.push(&text[..end]);
        text = &text[end..];
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn wrapping_keeps_ids_and_quoted_commands_whole() {
        let lines = wrap("see exec-one-two-three, then run `agentctl inbox --mine` again", 12);
        assert_eq!(
            lines,
            ["see", "exec-one-two-three,", "then run", "`agentctl inbox --mine`", "again"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(8),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_is_cut_and_folded_to_fit(
            text in "[a-c \t\x1b漢é\u{301}\u{202e}😀]{0,60}",
            width in 2..30_usize,
        ) {
            prop_assert!(Line::plain(&text).cut(width).width() <= width);
            let safe = neutralise(&text);
            let pieces = fold(&safe, width);
            prop_assert!(pieces.iter().all(|piece| piece.width() <= width));
            prop_assert_eq!(pieces.concat(), safe);
        }
    }
}
