//! Tells a session that starts, and the person at it, of work that was interrupted.

use std::fmt::Write as _;

use agentctl_guard::internal::{Child, Filter, Here, inert_command};
use agentctl_runtime::documents::{InterruptedRow, ResumeOffer, Resumed};
use agentctl_runtime::{Call, query};

use super::{HookSession, Payload};
use crate::text::words;

/// For the person: all interrupted work that nobody has collected, wherever it ran. If that cannot
/// be read, neither can the session's own children, and the hook says so.
pub(super) fn message(call: &Call) -> Option<String> {
    let found = query::interrupted(call, |_, work| Ok(work.acknowledgement.is_none())).ok()?;
    if found.rows.is_empty() {
        return None;
    }
    let commands = commands(call, &found.rows, Resumed::All);
    Some(format!("agentctl: {}\n{}", words::interrupted_work(&found.rows), commands.trim_end()))
}

/// For the model: such work in its own project, unless it is among the session's `own` children. An
/// agent resumes only its own work, so the commands are for it to pass on.
pub(super) fn paragraph(
    call: &Call,
    session: &HookSession,
    payload: &Payload,
    own: &[Child],
    before: &[String],
) -> Option<String> {
    let directory = call.environment.directory.join(payload.cwd.as_deref().unwrap_or(".".as_ref()));
    let here = Filter { here: Some(Here::of(directory.canonicalize().ok()?)), ..Filter::default() };
    let found = query::interrupted(call, |_, work| {
        let is_own = own.iter().any(|child| child.id() == work.execution.id);
        Ok(work.acknowledgement.is_none() && !is_own && here.matches(&work.execution))
    });
    let found = found.ok().filter(|found| !found.rows.is_empty())?;
    let text = format!(
        "Of the work that others launched with agentctl in this project, {}\n{}Only the user can \
         run these commands, in a terminal of their own, so tell them.\n",
        words::interrupted_work(&found.rows),
        commands(call, &found.rows, if found.is_all { Resumed::All } else { Resumed::Here }),
    );
    session.has_room_at_start(before, &text).then_some(text)
}

/// The commands for a person's terminal. `shorthand` stands for several IDs.
fn commands(call: &Call, work: &[InterruptedRow], shorthand: Resumed) -> String {
    let mut offer = ResumeOffer::of_rows(work);
    offer.shorthand = Some(shorthand);
    let mut text = String::new();
    for next in offer.actions(call.suggest()) {
        let command = inert_command(next.argv.iter().map(String::as_str));
        let _ = writeln!(text, "{}:\n  {command}", next.label);
    }
    text
}
