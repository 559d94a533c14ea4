//! How listings describe a worktree's changes.

use agentctl_journal::internal::{Disposition, Verification, Workspace};
use agentctl_runtime::documents::ChangesRow;

use super::line::{Line, Tone};
use super::words::count;

const MAX_NAMED_OVERLAPS: usize = 5;

/// The column for pending changes: how large they are, and what their check found.
pub(super) fn pending_summary(changes: &ChangesRow) -> Line {
    let size = match changes.changed_count {
        Some(0) | None => "changes".into(),
        Some(files) => count(files, "file", "files"),
    };
    let verdict = match changes.verification.as_deref() {
        _ if changes.verified => Line::new(Tone::Good, "verified"),
        Some(Verification { passed: false, .. }) => Line::new(Tone::Bad, "check failed"),
        _ => Line::new(Tone::Faint, "unverified"),
    };
    let overlaps = if changes.overlaps.is_empty() { "" } else { ", overlaps" };
    Line::plain(format_args!("{size}, ")).join(verdict).and(Tone::Warning, overlaps)
}

/// The sentence that names the others which touch the same files, if there are any.
pub fn overlap_note(changes: &ChangesRow) -> Option<String> {
    changes.overlaps.first()?;
    let names = changes.overlaps.iter().take(MAX_NAMED_OVERLAPS).map(|other| other.name.as_str());
    let more = if changes.overlaps.len() > MAX_NAMED_OVERLAPS { ", …" } else { "" };
    Some(format!("changes the same files as {}{more}", Vec::from_iter(names).join(", ")))
}

/// The column for what an execution has changed, and what has become of that.
pub(super) fn changed_files(workspace: &Workspace) -> Line {
    let files = match workspace.changed_count {
        Some(0) | None => return Line::default(),
        Some(files) => Line::plain(count(files, "file", "files")),
    };
    match workspace.disposition {
        Some(Disposition::Applied) => files.and(Tone::Good, " applied"),
        Some(Disposition::Discarded) => files.and(Tone::Faint, " discarded"),
        None => files,
    }
}
