//! What is said about work whose owner cannot commit, or has died.

use agentctl_guard::internal::{later_turns, uncommitted};
use agentctl_harness as harness;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, FailedCommit, Liveness, State};

use crate::call::Call;
use crate::call::caller::is_plain_command;
use crate::control::owner_note;
use crate::documents::{
    Advice, Effect, InterruptionDocument, NextAction, Outage, ResumeOffer, Warning,
};

/// They nearly always share one cause, and `inbox` lists them all.
const MAX_WARNINGS: usize = 3;

pub(super) const RUNS_ON: &str = "its owner is gone, but the work still runs. Nothing records its \
    output or its end any more. `await` stops it, and gives its output so far";

/// Warns of the first few of `work` whose outcome is kept aside.
pub fn uncommitted_warnings<'a>(
    call: &Call,
    work: impl IntoIterator<Item = &'a Execution>,
) -> Vec<Warning> {
    let kept = work.into_iter().filter_map(|it| uncommitted(call.journal().side_files(), it));
    let warning = |why: FailedCommit| {
        let message = format!("{}: {why}", why.execution_id);
        Warning::new("outcome_uncommitted", message)
            .detail("execution_id", why.execution_id)
            .detail("cause", why.diagnostic_code)
    };
    kept.take(MAX_WARNINGS).map(warning).collect()
}

/// Whether the owner of `work` has died, and left its processes running.
pub(super) fn runs_on(call: &Call, work: &Execution, liveness: Liveness) -> bool {
    !work.state.is_terminal()
        && work.remote.is_none()
        && liveness == Liveness::Exited
        && owner_note::is_work_still_running(call, work.id)
}

pub(super) fn advice(
    call: &Call,
    work: &Execution,
    runs_on: bool,
    interrupted: Option<&InterruptionDocument>,
) -> Advice {
    let mut warnings = uncommitted_warnings(call, [work]);
    let lost = || Warning::new("owner_lost", format!("{}: {RUNS_ON}", work.id));
    warnings.extend(runs_on.then(|| lost().detail("execution_id", work.id)));
    let next_actions = match (interrupted, work.resumed_by) {
        (Some(why), _) => ResumeOffer::of([(work.id, why)]).actions(call.suggest()),
        (None, Some(turn)) => vec![call.suggest().collect("It was resumed. Collect that", turn)],
        (None, None) => continue_session(call, work).into_iter().collect(),
    };
    Advice { warnings, next_actions }
}

/// An agent's session outlives the owner of its turn, with all that it had done. So it can go on
/// even if no order was kept for `resume`.
fn continue_session(call: &Call, turn: &Execution) -> Option<NextAction> {
    let recipe = turn.recipe.as_deref()?;
    let session = turn.session.as_deref()?;
    let can_resume = turn.state == State::Orphaned
        && turn.superseded_by.is_none()
        && harness::can_resume(recipe, session, turn.state).is_ok();
    let words = || ["continue".into(), turn.id.to_string(), "Go on where you were cut off.".into()];
    can_resume.then(|| call.suggest().action("Resume its session", Effect::External, words()))
}

/// If `turn` failed or lost its owner, the first later turn of its session that completed. If that
/// cannot be read, the failure stands.
pub(super) fn recovered_by(call: &Call, turn: &Execution) -> Option<ExecutionId> {
    if !matches!(turn.state, State::Failed | State::Orphaned) || turn.superseded_by.is_none() {
        return None;
    }
    let later = call.read(|now| Ok(later_turns(now, turn)?)).ok()?;
    later.iter().find(|next| next.state == State::Completed).map(|next| next.id)
}

/// Why `turn` could not use its model. An outcome that cannot be read is reported on collection.
pub(super) fn outage(call: &Call, turn: &Execution) -> Option<Outage> {
    if turn.state != State::Failed || is_plain_command(turn) {
        return None;
    }
    let failure = call.read(|now| Ok(now.outcome(turn)?)).ok()?.failure?;
    Some(Outage { cause: failure.cause?, resets_at: failure.resets_at })
}
