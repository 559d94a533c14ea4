//! Tells the commits that work has made in its worktree from those that it took from upstream.

use std::collections::HashSet;
use std::path::Path;

use agentctl_journal::internal::{GitObjectId, Workspace};

use crate::call::error::Result;
use crate::workspace::git::Git;

/// Beside the checkout that a worktree was made from, the lines of history that work rebases on.
/// Other branches are left out: merging a helper's branch is part of the work.
const USUAL_UPSTREAMS: [&str; 5] = [
    "refs/heads/main",
    "refs/heads/master",
    "refs/remotes/origin/HEAD",
    "refs/remotes/origin/main",
    "refs/remotes/origin/master",
];

/// The commit on which the work's own changes sit. That is the one that `worktree` was made from,
/// unless the work has since rebased on a later upstream commit, or merged one.
pub(in crate::workspace) fn own_base(
    refs: &Git<'_>,
    worktree: &Workspace,
    made_at: &GitObjectId,
    head: Option<&GitObjectId>,
) -> Result<GitObjectId> {
    let Some(head) = head.filter(|&head| head != made_at) else { return Ok(made_at.clone()) };
    let range = format!("{made_at}..{head}");
    let mut newer = refs.text(&["rev-list", "--topo-order", "--ancestry-path", &range])?;
    if newer.is_empty() {
        // The first base is no longer in its history, as after upstream has been rewritten.
        newer = refs.text(&["rev-list", "--topo-order", &range])?;
    }
    let mut command =
        Vec::from(["rev-list", "--ignore-missing", &range, "--not"].map(String::from));
    command.extend(USUAL_UPSTREAMS.map(String::from));
    command.extend(source_tips(refs, worktree).iter().map(ToString::to_string));
    let unmerged = refs.text(&command)?;
    // Its own commits stay its own when the user merges them.
    let log = head_log(refs)?;
    let made_here =
        log.iter().filter(|entry| !entry.only_moved()).map(|entry| entry.commit.as_str());
    let own: HashSet<_> = unmerged.lines().chain(made_here).collect();
    let upstream = newer.lines().find(|commit| !own.contains(commit));
    Ok(upstream.and_then(|commit| commit.parse().ok()).unwrap_or_else(|| made_at.clone()))
}

/// The present commit of the checkout that the worktree was made from, and of the branch it tracks.
pub(super) fn source_tips(refs: &Git<'_>, worktree: &Workspace) -> Vec<GitObjectId> {
    let own = worktree.made_from.as_ref().map(|top| Path::new(top).join(".git"));
    let git_dir = own.filter(|it| it.exists()).or(worktree.worktree_of.as_ref().map(Into::into));
    let Some(git_dir) = git_dir else { return Vec::new() };
    let source = refs.clone().variable("GIT_DIR", git_dir);
    ["HEAD", "HEAD@{upstream}"].iter().filter_map(|name| source.resolve(name)).collect()
}

/// One entry of a worktree's own log of `HEAD`.
pub(super) struct Visit {
    pub commit: String,
    reason: String,
}

impl Visit {
    /// Whether `HEAD` went to a commit that existed already. Git does not translate these words.
    fn only_moved(&self) -> bool {
        let (action, detail) = self.reason.split_once(": ").unwrap_or((&self.reason, ""));
        ["", "checkout", "reset"].contains(&action)
            || ["(start)", "(reset)", "(finish)", "(abort)"].iter().any(|it| action.ends_with(it))
            || detail.eq_ignore_ascii_case("fast-forward")
    }
}

pub(super) fn head_log(refs: &Git<'_>) -> Result<Vec<Visit>> {
    let log = refs.text(&[
        "log",
        "--walk-reflogs",
        "--no-show-signature",
        "--format=%H %gs",
        "HEAD",
        "--",
    ])?;
    let visit = |line: &str| {
        let (commit, reason) = line.split_once(' ').unwrap_or((line, ""));
        Visit { commit: commit.into(), reason: reason.into() }
    };
    Ok(log.lines().map(visit).collect())
}
