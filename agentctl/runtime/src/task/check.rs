//! Decides which check a turn gets, from its flags and from the turn before it.

use agentctl_harness::{self as harness, Unsupported};
use agentctl_journal::internal::{Access, Check, Recipe};

use super::Delegation;
use super::values::{CheckLine, Repairs};
use crate::call::error::{Error, Result};
use crate::documents::{Code, Problem};

/// The flags of one launch that concern its check.
pub(super) struct CheckRequest<'a> {
    pub verify: Option<&'a CheckLine>,
    pub no_verify: bool,
    pub repairs: Option<Repairs>,
}

impl CheckRequest<'_> {
    /// Changes the check of `recipe`. What the flags do not mention stays as it was.
    pub(super) fn apply(&self, mut recipe: Recipe) -> Result<Recipe> {
        if self.no_verify {
            if self.verify.is_some() {
                return Err(usage("verify_conflict", "give either --verify or --no-verify"));
            }
            recipe.check = None;
        }
        if let Some(CheckLine(command)) = self.verify {
            let repairs = recipe.check.map_or(0, |check| check.repairs);
            // The new command is this caller's, so the sandbox of an earlier caller does not apply.
            let confined_shell = Vec::new();
            recipe.check = Some(Check { command: command.clone(), repairs, confined_shell });
        }
        let Some(Repairs(repairs)) = self.repairs else { return Ok(recipe) };
        if repairs > 0 {
            require_repairable(&recipe)?;
        }
        if let Some(check) = &mut recipe.check {
            check.repairs = repairs;
        }
        Ok(recipe)
    }
}

fn require_repairable(recipe: &Recipe) -> Result<()> {
    if recipe.check.is_none() {
        return Err(repairs_without_check());
    }
    if recipe.access == Some(Access::ReadOnly) {
        let message = "an agent with read_only access cannot repair anything. Leave out --repairs, \
                       or add --access coding";
        return Err(usage("repairs_read_only", message));
    }
    if !harness::has_resume_route(recipe) {
        let message = format!(
            "a repair resumes the agent's session, and {} has no way to do that. Leave out \
             --repairs, or choose another harness",
            recipe.harness
        );
        let diagnostic_code = "repairs_unsupported";
        return Err(Error::Unsupported(Unsupported { diagnostic_code, message }));
    }
    Ok(())
}

impl Delegation {
    /// This needs nothing of the host that will run the work, so it is not left to that host.
    pub(crate) fn require_check_for_repairs(&self) -> Result<()> {
        match (self.repairs, &self.verify) {
            (Some(Repairs(1..)), None) => Err(repairs_without_check()),
            _ => Ok(()),
        }
    }
}

fn repairs_without_check() -> Error {
    let message = "--repairs needs a check to decide when a repair is due. Add --verify COMMAND";
    usage("repairs_without_check", message)
}

fn usage(diagnostic_code: &str, message: &str) -> Error {
    Problem::new(Code::Usage, diagnostic_code, message).into()
}
