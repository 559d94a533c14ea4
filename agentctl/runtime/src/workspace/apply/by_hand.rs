//! Finds the commit in which somebody has merged, squashed or cherry-picked a worktree's changes.

use std::collections::BTreeSet;
use std::ffi::OsString;

use agentctl_journal::internal::GitObjectId;

use super::merge::{Merger, object_id};
use crate::call::Call;
use crate::call::error::Result;

/// Each commit that is tried costs a merge.
const MAX_TRIED: usize = 50;
/// A commit that has all the changes has those to the first files too.
const MAX_PATHS: usize = 100;

/// The first commit of the checkout's that has all of the work's changes. Later commits may have
/// edited the same lines again, but if they have reverted all of it, it does not count as merged.
pub(super) fn merged_in(
    call: &Call,
    merger: &Merger<'_>,
    paths: &BTreeSet<OsString>,
) -> Result<Option<GitObjectId>> {
    let checkout = merger.shadow.checkout;
    let Some(head) = checkout.head.as_ref().filter(|&head| *head != merger.base) else {
        return Ok(None);
    };
    let range = format!("{}..{head}", merger.base);
    let words = ["rev-list", "--reverse", "--no-commit-header", "--format=%H %T", &range, "--"];
    let literal = |path: &OsString| OsString::from_iter([":(top,literal)".as_ref(), &**path]);
    let paths = paths.iter().take(MAX_PATHS).map(literal);
    let command = Vec::from_iter(words.map(OsString::from).into_iter().chain(paths));
    let mut refs = checkout.refs(&call.environment, merger.shadow.git.limit);
    for name in ["GIT_LITERAL_PATHSPECS", "GIT_ICASE_PATHSPECS"] {
        refs = refs.variable(name, "0");
    }
    let listing = refs.text(&command)?;
    let commits = Vec::from_iter(listing.lines().filter_map(|line| line.split_once(' ')));
    let Some(newest) = commits.last() else { return Ok(None) };
    if merger.is_absent_from(&object_id(newest.1)?)? {
        return Ok(None);
    }
    for (commit, tree) in commits.iter().take(MAX_TRIED).chain([newest]) {
        if merger.is_within(&object_id(tree)?)? {
            return object_id(commit).map(Some);
        }
    }
    Ok(None)
}
