//! Work that a reboot or a failure has interrupted. None of it goes on by itself.

use agentctl_guard::internal::shell_line;
use agentctl_runtime::documents::{NextAction, ResumeOffer, Resumed};
use agentctl_runtime::{Call, query};

use super::Finding;
use crate::text::words;

pub(super) fn examine(call: &Call) -> Finding {
    let Ok(found) = query::interrupted(call, |_, _| Ok(true)) else {
        return Finding::warning("it could not be listed", "see the check `journal`");
    };
    if found.rows.is_empty() {
        return Finding::Ok("none".into());
    }
    let mut offer = ResumeOffer::of_rows(&found.rows);
    offer.shorthand = Some(Resumed::All);
    let spell = |next: &NextAction| {
        format!("{}: {}", next.label, shell_line(next.argv.iter().map(String::as_str)))
    };
    let fix = Vec::from_iter(offer.actions(call.suggest()).iter().map(spell)).join(". ");
    let summary = words::interrupted_work(&found.rows);
    // Whoever has collected it knows what happened, and may have chosen to leave it.
    if found.rows.iter().all(|row| row.collected) {
        Finding::Ok(format!("{summary}. {fix}"))
    } else {
        Finding::warning(summary, fix)
    }
}
