//! The check that decides whether an agent's work is done, and what it found.

use serde::{Deserialize, Serialize};

use super::{Attempt, Execution, FailureCode, is_default};
use crate::value::GitObjectId;

/// Each repair is an attempt, and every attempt is kept in the execution's record.
pub const MAX_REPAIRS: u32 = 20;
/// The check's command is repeated in its evidence and in the prompt of a repair.
pub const MAX_CHECK_BYTES: usize = 4 << 10;

/// What `--verify` has asked for. It is part of the recipe, so later turns inherit it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// A line for `sh -c`.
    pub command: String,
    /// How many times the agent is resumed after a failed check.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repairs: u32,
    /// If a sandboxed MCP client has asked for the check, the command line that starts `sh` inside
    /// that client's sandbox. The shell's arguments are added to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub confined_shell: Vec<String>,
}

/// What the last run of the check has shown.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Verification {
    pub command: String,
    pub passed: bool,
    /// Null if the check was stopped, was killed by a signal, or could not start.
    pub exit_code: Option<i32>,
    /// How many times the check was run. A repair makes it run again, and so can a message.
    pub rounds: u32,
    /// The files that it ran on, as a Git tree: the tracked ones, and the others that are not
    /// ignored. Null outside Git. The tree only identifies them, and is not stored in the repository.
    pub tree: Option<GitObjectId>,
    /// If the check added files that Git does not ignore, such as a report, the tree that has them too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree_with_products: Option<GitObjectId>,
    /// A file of `tree` was changed or deleted while the check ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed_during_check: bool,
}

impl Verification {
    /// Whether `tree` has the files that the check ran on, with or without what the check added.
    pub fn ran_on(&self, tree: &GitObjectId) -> bool {
        [&self.tree, &self.tree_with_products].into_iter().flatten().any(|own| own == tree)
    }
}

impl Attempt {
    /// Whether the agent completed it, so that what follows is a repair and not a retry.
    pub fn has_failed_its_check(&self) -> bool {
        self.failure.as_ref().is_some_and(|it| it.code == FailureCode::VerificationFailed)
    }
}

impl Execution {
    /// The check of local work. That of remote work is kept by its host.
    pub fn check(&self) -> Option<&Check> {
        self.recipe.as_ref()?.check.as_ref()
    }

    /// How many attempts it may get after the first: its retries, the attempts that follow a usage
    /// limit, and its repairs together.
    pub fn further_attempts(&self) -> usize {
        let repairs = self.settings().repairs.unwrap_or(0).min(MAX_REPAIRS);
        let retries = self.schedule().retries;
        let limit_waits = if retries > 0 { super::MAX_LIMIT_WAITS } else { 0 };
        let planned = retries as usize + limit_waits as usize + repairs as usize;
        // Resumed work may first spend an attempt on finding that its session was never saved.
        planned + usize::from(planned > 0 && self.resumes.is_some())
    }

    /// Whether the check has passed on the files as this execution left them. This asks Git nothing,
    /// so the files may have changed since.
    pub fn is_verified(&self) -> bool {
        self.verification.as_ref().is_some_and(|it| it.passed && !it.changed_during_check)
    }
}
