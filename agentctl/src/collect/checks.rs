//! The flags by which a collector's exit status says more than whether the work completed.

use std::collections::HashSet;

use agentctl_guard::Finished;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{FailureCode, Outcome};
use agentctl_runtime::documents::{
    Code, Problem, WaitFlags, Warning, changed_during_check_warning, deferred_check_warning,
};
use agentctl_runtime::{Call, Result, query};

// A doc comment would replace the command's own help.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::Args)]
#[group(id = "checks")]
pub struct Checks {
    /// Exit 10 if the work succeeds but leaves children uncollected, or its own commands unfinished
    #[arg(long)]
    pub require_collected: bool,
    /// As --require-collected, and also if a tool was refused, or output was lost or cut
    #[arg(long)]
    pub strict: bool,
    /// If the command fails, exit with its own status instead of 11
    #[arg(long)]
    pub exit_code: bool,
}

impl Checks {
    /// Why results that have completed do not pass. A turn that failed is among them if its
    /// automatic turn completed, and its warnings count too.
    pub(super) fn problem(self, call: &Call, results: &[Finished]) -> Result<Option<Problem>> {
        if !self.require_collected && !self.strict {
            return Ok(None);
        }
        let continued: HashSet<_> =
            results.iter().filter_map(|it| it.entry.execution.automatic_predecessor()).collect();
        for result in results {
            // A turn's children are for its automatic turn to collect, so that one is checked.
            let turn = &result.entry.execution;
            let is_last = !continued.contains(&turn.id);
            let children = is_last.then(|| query::left_behind(call, turn)).transpose()?.flatten();
            if let Some(problem) = children.or_else(|| query::shortfall(result, self.strict)) {
                return Ok(Some(problem));
            }
            if self.strict
                && is_last
                && let Some(warning) =
                    deferred_check_warning(turn).or_else(|| changed_during_check_warning(turn))
            {
                return Ok(Some(unverified(turn.id, warning)));
            }
        }
        Ok(None)
    }

    /// The status that a shell would give for a command that failed by itself, if it is wanted.
    pub(super) fn own_status(self, outcome: &Outcome) -> Option<u8> {
        use FailureCode::{NativeTurnFailed, NonzeroExit, Signal};
        if !self.exit_code {
            return None;
        }
        let code = outcome.failure.as_ref()?.code;
        let status =
            outcome.native_exit_code.or(outcome.signal.map(|it| it.saturating_add(128)))?;
        u8::try_from(status)
            .ok()
            .filter(|&it| it != 0 && matches!(code, NonzeroExit | Signal | NativeTurnFailed))
    }

    /// The flags of a wait that has these checks, and asks for nothing else.
    pub(super) fn wait_flags(self) -> WaitFlags {
        WaitFlags { checks: self.words().collect(), ..WaitFlags::default() }
    }

    /// The same flags, for a suggested command.
    pub fn words(self) -> impl Iterator<Item = &'static str> {
        let flags = [
            ("--require-collected", self.require_collected),
            ("--strict", self.strict),
            ("--exit-code", self.exit_code),
        ];
        flags.into_iter().filter_map(|(flag, is_set)| is_set.then_some(flag))
    }
}

/// The error for work that has completed, and that its check does not vouch for.
pub(super) fn unverified(id: ExecutionId, why: Warning) -> Problem {
    Problem::new(Code::AttentionRequired, &why.code, why.message).about(id)
}
