//! What to do about a run that did less than its state suggests, and whether it passes a check.

use agentctl_guard::Finished;
use agentctl_harness as harness;
use agentctl_journal::internal::{Access, Execution, Notice, Recipe};

use crate::call::Call;
use crate::documents::{
    Code, Effect, NextAction, Problem, Warning, abandoned_work_warning, notice_warning,
    shortfall_warnings,
};

/// The `continue` that lets an agent do what it was refused, if there is more access to give.
pub(super) fn widen_access(call: &Call, turn: &Execution) -> Option<NextAction> {
    turn.shortfalls
        .as_ref()
        .filter(|it| !it.denied_tools.is_empty() && turn.superseded_by.is_none())?;
    let access = match turn.settings().access {
        None | Some(Access::ReadOnly) => Access::Coding,
        Some(Access::Coding) => Access::Full,
        Some(Access::Full) => return None,
    };
    // Only its host knows whether remote work can be resumed.
    if turn.remote.is_none() {
        let recipe = Recipe { access: Some(access), ..turn.recipe.as_deref()?.clone() };
        harness::vet(&recipe).ok()?;
        harness::can_resume(&recipe, turn.session.as_deref()?, turn.state).ok()?;
    }
    let prompt = "You now have more access. Do what you were refused.";
    let words = ["continue", &turn.id.to_string(), "--access", access.as_str(), prompt];
    Some(call.suggest().action("Give it more access, if that is wanted", Effect::External, words))
}

/// The `continue` with which an agent asks for what it was refused, if its harness can ask.
pub(super) fn let_it_ask(call: &Call, turn: &Execution) -> Option<NextAction> {
    let was_refused = turn.shortfalls.as_ref().is_some_and(|it| !it.denied_tools.is_empty());
    if !was_refused || turn.superseded_by.is_some() || turn.settings().ask {
        return None;
    }
    match turn.recipe.as_deref() {
        Some(recipe) => {
            let recipe = Recipe { ask: true, ..recipe.clone() };
            harness::vet(&recipe).ok()?;
            harness::can_resume(&recipe, turn.session.as_deref()?, turn.state).ok()?;
        }
        None if turn.remote.is_some() && harness::can_ask(&turn.adapter) => {}
        None => return None,
    }
    let prompt = "You can now ask for permission. Try again what you were refused.";
    let words = ["continue", &turn.id.to_string(), "--ask", prompt];
    Some(call.suggest().action("Let it ask for each thing", Effect::External, words))
}

/// Why a result fails `--strict`, or without `strict` `--require-collected`, its children aside.
pub fn shortfall(result: &Finished, strict: bool) -> Option<Problem> {
    let Finished { entry, outcome, .. } = result;
    let is_cut = outcome.content.as_ref().is_some_and(|content| content.truncated);
    let cut = is_cut.then(|| Warning::cut_answer("its answer was cut"));
    let skipped = outcome.notices.iter().copied().filter(|&it| it == Notice::OutputLineSkipped);
    let warning = if strict {
        let warnings = shortfall_warnings(&entry.execution).into_iter();
        warnings.chain(cut).chain(skipped.map(notice_warning)).next()?
    } else {
        abandoned_work_warning(&entry.execution)?
    };
    let flag = if strict { "--strict" } else { "--require-collected" };
    let message = format!("{} does not pass {flag}", result.id());
    Some(Problem::new(Code::AttentionRequired, &warning.code, message).about(result.id()))
}
