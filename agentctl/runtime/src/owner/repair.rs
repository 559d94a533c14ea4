//! What an agent is told after a failed check.
//!
//! The check's output is not in the prompt. Anything may have written it, and a CLI takes a prompt
//! for the person's own words. So the agent reads it with a command, as the result of a tool.

use agentctl_guard::internal::{inert_command, inert_name};
use agentctl_harness::Means;
use agentctl_journal::internal::Execution;

use super::reminder::grant_for;
use super::spawn::Input;
use crate::call::Call;

/// `how` says how the check has ended, such as "exited with status 1".
pub(super) fn input(call: &Call, work: &Execution, how: &str) -> Input {
    let check = inert_name(work.check().map_or("", |check| &check.command));
    let command = command_for_output(call, work);
    let advice = if work.omit_result {
        "Its output was not kept, so run it yourself to see what is wrong.\n".into()
    } else {
        format!("To see its output, run this command exactly as it stands:\n  {command}\n")
    };
    let prompt = format!(
        "Your work is not done yet. After your turn, the check {check} was run in your working \
         directory, and it {how}. {advice}\n\
         Find the cause and fix it. Do not weaken or bypass the check. It is run again when you end \
         this turn. Then give your final answer for the whole task, because it replaces your last \
         one.\n"
    );
    // The tool that a grant may give in place of the command only collects, so it is of no use here.
    let grant = Some(grant_for(call, work, &command)).filter(|it| it.means == Means::Command);
    Input { prompt: prompt.into(), is_own_prompt: true, grant, ..Input::default() }
}

/// It names the program and the journal by their paths, since an agent's login shell may reset `PATH`
/// and its CLI may withhold variables.
fn command_for_output(call: &Call, work: &Execution) -> String {
    let program = call.programs().own().display().to_string();
    let journal = call.journal().path().display().to_string();
    let id = work.id.to_string();
    inert_command([&program, "--journal", &journal, "logs", &id, "--verify", "--output", "brief"])
}
