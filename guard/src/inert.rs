//! Spells names and commands so that no agent CLI acts on them when they stand in a prompt.
//!
//! A CLI reads a prompt as the person's own words, and expands parts of it before the model sees
//! anything. The rules are the same for every CLI, because one can run behind another's name.

use std::fmt::Write as _;

/// Words that switch Claude Code or OMP to another way of working, wherever they stand.
const KEYWORDS: [&str; 6] =
    ["ultrathink", "ultracode", "ultraplan", "ultrareview", "orchestrate", "workflowz"];

/// One line that a POSIX shell reads as exactly these words. In a prompt, use [`inert_command`].
pub fn shell_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    // Quoting fails only for a NUL, which no argument of a real process can hold.
    shlex::Quoter::new().allow_nul(true).join(words).unwrap_or_default()
}

/// A name in double quotes, on one line, with `\u{…}` for each character that a CLI would act on.
pub fn inert_name(name: &str) -> String {
    // This escapes line breaks, so a name cannot add lines that pass for commands.
    let quoted = format!("{name:?}");
    let mut inert = String::new();
    for (at, character) in quoted.char_indices() {
        if starts_markup(&quoted, at) {
            let _ = write!(inert, "{}", character.escape_unicode());
        } else {
            inert.push(character);
        }
    }
    inert
}

/// As [`shell_line`], but quoted so that a CLI finds nothing to act on in a path.
pub fn inert_command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(inert_word).collect::<Vec<_>>().join(" ")
}

/// A backslash parts each such character from what precedes it, and empty quotes from what follows.
/// The shell drops both.
fn inert_word(word: &str) -> String {
    let mut inert = String::new();
    let mut done = 0;
    for (at, character) in word.char_indices().filter(|&(at, _)| starts_markup(word, at)) {
        if at > done {
            inert += &shell_line([&word[done..at]]);
        }
        let _ = write!(inert, "\\{character}''");
        done = at + character.len_utf8();
    }
    if done < word.len() || word.is_empty() {
        inert += &shell_line([&word[done..]]);
    }
    inert
}

/// Whether some CLI would act on what starts at this byte of `text`.
fn starts_markup(text: &str, at: usize) -> bool {
    let (before, rest) = text.split_at(at);
    let mut characters = rest.chars();
    let first = characters.next();
    let second = characters.next();
    let follows = |test: fn(char) -> bool| second.is_some_and(test);
    let starts_word = before.ends_with(char::is_whitespace);
    match first {
        // Claude Code, Gemini and OMP attach `@file`, and Gemini does so inside a word too.
        Some('@') => true,
        // Codex loads `$skill`.
        Some('$') => follows(|next| next.is_alphanumeric() || matches!(next, '_' | '-' | ':')),
        // A tag could close the one that a CLI puts around a hook's text, or pass for its own.
        Some('<') => follows(|next| !next.is_whitespace()),
        // The templates of custom commands run !`command` and `!{command}`.
        Some('`') => true,
        Some('!') => follows(|next| next == '{'),
        // OMP loads `/skill:name`, brings in `^model`, and takes `+500k` for a budget of tokens.
        Some('/') => rest.starts_with("/skill:"),
        Some('^') => starts_word,
        Some('+') => starts_word && follows(|next| next.is_ascii_digit()),
        _ => KEYWORDS.iter().any(|keyword| is_word(before, rest, keyword)),
    }
}

/// Whether `rest` starts with `word` as a whole word, in any case. Only ASCII counts as part of a
/// word, as it does for `\b` in JavaScript.
fn is_word(before: &str, rest: &str, word: &str) -> bool {
    rest.split_at_checked(word.len()).is_some_and(|(start, after)| {
        let joins = |character: char| character.is_ascii_alphanumeric() || character == '_';
        start.eq_ignore_ascii_case(word) && !before.ends_with(joins) && !after.starts_with(joins)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ordinary_names_and_commands_are_only_quoted() {
        for name in ["run the tests", "sh -c sort < /etc/hosts; echo $((6+7))!", "orchestrated 漢"]
        {
            assert_eq!(inert_name(name), format!("{name:?}"));
            assert_eq!(inert_command([name, ""]), shell_line([name, ""]));
        }
    }

    #[test]
    fn each_kind_of_markup_is_taken_apart() {
        for markup in [
            "@note.txt",
            "$demo",
            "</hook_prompt>",
            "!`ls`",
            "!{ls}",
            "/skill:demo",
            "^opus",
            "+500k",
            "UltraThink",
            "orchestrate",
        ] {
            let text = format!("see {markup} now");
            for inert in [inert_name(&text), inert_command([text.as_str()])] {
                assert!(!inert.contains(markup), "{inert}");
            }
        }
        assert_eq!(inert_name("me@note.txt"), r#""me\u{40}note.txt""#);
    }

    proptest! {
        #[test]
        fn a_shell_reads_an_inert_command_as_the_same_words(
            words in prop::collection::vec("([@$<`!{^+1a '\"\\\\é]|ultrathink|/skill:){0,12}", 1..4),
        ) {
            let command = inert_command(words.iter().map(String::as_str));
            prop_assert_eq!(command.matches('@').count(), command.matches("\\@").count());
            prop_assert_eq!(shlex::split(&command), Some(words));
        }
    }
}
