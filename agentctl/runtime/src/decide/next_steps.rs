//! What to suggest for a task that was not applied. It is told from the problem's details alone,
//! so a problem that another host has reported gets the same commands.

use agentctl_journal::internal::{Execution, Stream};

use crate::call::Call;
use crate::documents::{Action, Effect, NextAction, Problem};

/// The likeliest step comes first.
pub(super) fn next_steps(call: &Call, work: &Execution, problem: &Problem) -> Vec<NextAction> {
    let suggest = call.suggest();
    let id = work.id.to_string();
    let details = &problem.details.more;
    let external = |label: &str, words: &[&str]| suggest.action(label, Effect::External, words);
    let diff = suggest.offer("See its changes", Action::log(work.id, Stream::Diff));
    let discard = suggest.offer("Give its changes up", Action::Discard(work.id));
    let apply = |label, force| suggest.offer(label, Action::Apply { id: work.id, force });
    let force = apply("Apply it anyway", true);
    let rebase = |task: &str| {
        let onto = details.get("onto")?.as_str()?;
        work.recipe.as_ref()?;
        let prompt = format!("Commit your changes, rebase them on {onto}, and {task}.");
        let mut action = external("Have the agent rebase", &["continue", &id, &prompt]);
        action.preconditions.push(format!("What it has to fit is committed on {onto}"));
        Some(action)
    };
    let steps = match problem.details.diagnostic_code.as_str() {
        "apply_conflict" => {
            let rebase = rebase("resolve the conflicts so that both sides keep working");
            vec![rebase, Some(diff), Some(discard)]
        }
        "apply_unverified" if details.contains_key("check_output") => {
            vec![
                rebase("fix what then makes the check fail"),
                Some(diff),
                Some(force),
                Some(discard),
            ]
        }
        "apply_unverified" => {
            let why = suggest.read("See what happened", ["status", &id]);
            vec![Some(why), Some(discard), Some(force)]
        }
        "worktree_unfinished" => {
            let prompt = "Look at `git status`. Finish or abort what Git has in progress, and check \
                          out the branch that has all of your work.";
            let finish = || external("Have the agent finish", &["continue", &id, prompt]);
            vec![work.recipe.is_some().then(finish), Some(diff), Some(force), Some(discard)]
        }
        "apply_incomplete" => vec![Some(diff), Some(force)],
        "checkout_gone" => vec![Some(diff), Some(discard)],
        "repository_moved" => vec![Some(discard)],
        "changes_discarded" => vec![Some(external("Bring them back", &["data", "restore", &id]))],
        "checkout_busy" => vec![Some(apply("Then apply it", false))],
        "execution_not_terminal" if problem.next_actions.is_empty() => {
            vec![Some(suggest.collect("Wait for it", work.id))]
        }
        _ => Vec::new(),
    };
    steps.into_iter().flatten().collect()
}
