//! What Codex tells only in fixed words, on either route.

use crate::document::without_colours;
use crate::transcript::Transcript;

/// A call that a rule or the approval policy rejects leaves no event, only this line of Codex's log.
pub fn note_rejection(line: &str, transcript: &mut Transcript) {
    // The server colours its log even in a pipe.
    let line: String = without_colours(line).collect();
    let Some((_, error)) = line.split_once(" ERROR codex_core::tools::router: error=") else {
        return;
    };
    if error.starts_with("patch rejected") {
        transcript.refused(Some("edit".into()));
    } else if error.contains("\"Rejected(") || error.contains("reject command") {
        transcript.refused(Some("shell".into()));
    }
}

/// Whether a warning says that the user's rules, which may forbid commands, do not apply.
pub fn drops_rules(warning: &str) -> bool {
    warning.starts_with("Error parsing rules")
}

pub fn is_unknown_thread(error: &str) -> bool {
    error.starts_with("no rollout found")
}
