//! Keeps a CLI from acting on a message that it gets as a part of its prompt.
//!
//! On a one-way route nothing turns expansion off. The least that stops it is a backslash before the
//! character that begins it, which the model then sees.

/// Where a CLI takes an `@` in its prompt for the name of a file to attach.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attaches {
    Nowhere,
    AtWordStart,
    /// Even inside an email address. This is also assumed of a CLI of which nothing is known.
    Anywhere,
}

/// OMP loads this skill wherever the word stands. Other slash commands must begin the prompt, which
/// a message never does.
const SKILL: &str = "/skill:";
const EXPLANATION: &str = "\n(A backslash was put before some characters above, so that your CLI \
    leaves them alone. It is not a part of the message.)\n";

pub fn escape(text: &str, attaches: Attaches) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let (before, rest) = text.split_at(at);
        let starts_word = !before.ends_with(char::is_alphanumeric);
        let has_operand = rest[character.len_utf8()..].starts_with(|it: char| !it.is_whitespace());
        let is_mention = character == '@' && has_operand;
        let is_expanded = match attaches {
            Attaches::Nowhere => false,
            Attaches::AtWordStart => starts_word && (is_mention || rest.starts_with(SKILL)),
            Attaches::Anywhere => is_mention || (starts_word && rest.starts_with(SKILL)),
        };
        if is_expanded && !before.ends_with('\\') {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    if escaped.len() > text.len() {
        escaped += EXPLANATION;
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_cli_would_expand_is_escaped() {
        let text = r"(@a) me@b \@c @ /skill:d /help $e é";
        assert_eq!(escape(text, Attaches::Nowhere), text);
        assert_eq!(escape("no markup", Attaches::Anywhere), "no markup");
        for (attaches, expected) in [
            (Attaches::AtWordStart, r"(\@a) me@b \@c @ \/skill:d /help $e é"),
            (Attaches::Anywhere, r"(\@a) me\@b \@c @ \/skill:d /help $e é"),
        ] {
            assert_eq!(escape(text, attaches), format!("{expected}{EXPLANATION}"));
        }
    }
}
