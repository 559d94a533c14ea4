//! The commit that `apply --commit` makes, which has the work's changes and none of the user's.

use agentctl_journal::internal::{Execution, GitObjectId};
use serde::{Deserialize, Serialize};

use super::merge::{Merger, Tree, object_id};
use super::target::{busy, wait_for_index};
use crate::call::Call;
use crate::call::error::{Busy, Result};
use crate::workspace::git::{Checkout, Limit};

/// How many times to try for the index, which other runs of Git lock for a moment.
const INDEX_ATTEMPTS: usize = 5;

/// A tree of the user's, and the same with the work merged into it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Move {
    pub from: Tree,
    pub to: Tree,
}

/// A commit that is in the repository, but that no ref leads to yet.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PreparedCommit {
    pub id: GitObjectId,
    parent: GitObjectId,
    /// The index gets the changes too, or it would seem to revert them. What was staged stays so.
    index: Move,
}

impl PreparedCommit {
    /// It has the user's identity and signature. No hook is run, since the work may have written one.
    pub fn new(
        call: &Call,
        merger: &Merger<'_>,
        work: &Execution,
        parent: &GitObjectId,
        head: &Move,
        index: Move,
    ) -> Result<Self> {
        let shadow = &merger.shadow;
        let refs = shadow.checkout.refs(&call.environment, shadow.git.limit);
        let signs = refs.start(&["config", "--type=bool", "commit.gpgSign"], b"")?;
        merger.store(call, &[&head.to, &index.from, &index.to], &head.from)?;

        let mut command = vec!["commit-tree", "-p", parent.as_str(), head.to.as_str()];
        if signs.finish()?.stdout.starts_with(b"true") {
            command.push("--gpg-sign");
        }
        let message = format!("{}\n\nAgentctl-Execution: {}\n", work.name, work.id);
        let id = object_id(refs.feed(&command, message.as_bytes())?)?;
        Ok(Self { id, parent: parent.clone(), index })
    }

    /// Brings the index and `HEAD` to the commit. It is safe to repeat.
    pub fn publish(&self, call: &Call, checkout: &Checkout) -> Result<()> {
        let git = checkout.confine(checkout.refs(&call.environment, Limit::usual()));
        let git = git.within(&checkout.top).variable("GIT_WORK_TREE", &checkout.top);
        let is_published = || git.resolve("HEAD").as_ref() == Some(&self.id);
        match git.resolve("HEAD") {
            Some(head) if head == self.id => return Ok(()),
            Some(head) if head == self.parent => {}
            _ => return Err(busy(checkout, Busy::Changed)),
        }
        let Move { from, to } = &self.index;
        let stage = || {
            wait_for_index(checkout)?;
            git.bytes(&[
                "read-tree",
                "-m",
                "-i",
                "--no-recurse-submodules",
                from.as_str(),
                to.as_str(),
            ])
        };
        (1..INDEX_ATTEMPTS).fold(stage(), |staged, _| staged.or_else(|_| stage()))?;
        let reason = "commit: agentctl apply";
        let moved = git.bytes(&[
            "update-ref",
            "-m",
            reason,
            "HEAD",
            self.id.as_str(),
            self.parent.as_str(),
        ]);
        // The Git that a killed `apply` had started may have got there first.
        if moved.is_ok() || is_published() { Ok(()) } else { moved.map(drop) }
    }
}
