//! The lines of the activity log.

use agentctl_harness::Activity;

/// Whether it is a control character, or one that reorders text.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One entry. The log is shown on terminals as it is, so an agent's text is escaped here, and its
/// further lines are indented so that none can pass for an entry.
pub(crate) fn entry(at: &str, Activity { kind, text }: &Activity) -> String {
    let mut entry = format!("{at} {:<7} ", kind.as_str());
    for character in text.chars() {
        match character {
            '\n' => entry.push_str("\n    "),
            _ if character != '\t' && is_unprintable(character) => {
                entry.extend(character.escape_default());
            }
            _ => entry.push(character),
        }
    }
    entry + "\n"
}
