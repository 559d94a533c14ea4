//! Makes somebody else's text safe to print beside agentctl's own lines.

use crate::text::is_unprintable;

pub(super) const MARK: &str = "[agentctl]";

/// Drops colours, ends lines with LF, escapes other control characters, and breaks up the mark.
pub(super) fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(character) = rest.chars().next() {
        let mut taken = character.len_utf8();
        match character {
            '\r' if rest.starts_with("\r\n") => {}
            '\r' => safe.push('\n'),
            '\n' | '\t' => safe.push(character),
            '\x1b' if colour_code(rest).is_some() => taken = colour_code(rest).unwrap_or(1),
            _ if is_unprintable(character) => safe.extend(character.escape_default()),
            _ => safe.push(character),
        }
        // Checked on the output, because a dropped colour code could join two halves of the mark.
        let start = safe.len().saturating_sub(MARK.len());
        if character == ']' && safe.as_bytes()[start..].eq_ignore_ascii_case(MARK.as_bytes()) {
            safe.insert(safe.len() - 1, '\\');
            safe.insert(start, '\\');
        }
        rest = &rest[taken..];
    }
    safe
}

/// The length of the SGR sequence at the start of `text`.
fn colour_code(text: &str) -> Option<usize> {
    let parameters = text.strip_prefix("\x1b[")?;
    let after = parameters.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';' || c == ':');
    after.strip_prefix('m').map(|after| text.len() - after.len())
}

/// Ends every line with LF, and breaks those that are longer than `width` bytes, after a space if
/// there is one nearby. No character is added or dropped but the line breaks.
pub(super) fn fold(text: &str, width: Option<usize>) -> String {
    let mut folded = String::with_capacity(text.len() + 1);
    for mut line in text.lines() {
        while let Some(width) = width.filter(|&width| line.len() > width) {
            let most = line.floor_char_boundary(width);
            let space = line[..most].rfind(' ').filter(|&at| at > width / 2);
            let (piece, rest) = line.split_at(space.map_or(most, |at| at + 1));
            folded.extend([piece, "\n"]);
            line = rest;
        }
        folded.extend([line, "\n"]);
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_the_mark_survives() {
        for forged in
            ["[agentctl] ok", "a\r[AgentCtl] ok", "[agent\x1b[0mctl] ok", "[[agentctl]agentctl]"]
        {
            assert!(!escape(forged).to_lowercase().contains(MARK), "{forged:?}");
        }
    }

    #[test]
    fn colours_go_and_other_controls_show() {
        assert_eq!(
            escape("\x1b[1;31mé\x1b[0m\r\n\x1b]0;t\x07\0\tz"),
            "é\n\\u{1b}]0;t\\u{7}\\u{0}\tz"
        );
    }

    #[test]
    fn folding_only_adds_line_breaks() {
        let text = format!("{} {}\nshort", "€".repeat(30), "word ".repeat(30));
        let folded = fold(&text, Some(20));
        assert!(folded.lines().all(|line| line.len() <= 20), "{folded}");
        assert_eq!(folded.replace('\n', ""), text.replace('\n', ""));
    }
}
