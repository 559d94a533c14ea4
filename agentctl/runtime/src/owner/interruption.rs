//! What a resumed agent is told about its interruption.

use agentctl_guard::internal::{COLLECT_ALL, inert_command};
use agentctl_harness::{AgentCli, Capacity};
use agentctl_journal::internal::{Execution, InterruptedBy, OpenWork};

use super::spawn::Input;
use crate::call::Call;

const GO_ON: &str = "Go on with the same task from where you stopped. Do not repeat what is \
    already done, but check it: a command that was running may have been cut short.\n";

/// The first words of a resumed turn. `None` if its agent has nothing to be told.
pub(super) fn notice(work: &Execution) -> Option<String> {
    let resumption = work.resumes.as_ref().filter(|it| it.had_begun)?;
    let cause = match resumption.interrupted_by {
        InterruptedBy::OwnerLost => "its processes were killed, as in a crash or a reboot",
        InterruptedBy::Signal => "its processes were stopped, as at a shutdown",
        InterruptedBy::PassingCause => "your model could not be used for a while",
        InterruptedBy::Parent => "the work that had launched you was interrupted",
    };
    Some(format!("Your last turn was interrupted, because {cause}. {GO_ON}"))
}

/// Adds the notice to the order of a turn that is not an automatic one.
pub(super) fn explain(call: &Call, work: &Execution, order: Input) -> Input {
    let Some(mut notice) = notice(work) else { return order };
    let children = call.read(|now| Ok(now.list::<OpenWork>(&work.children_scope().key())?));
    if children.is_ok_and(|children| !children.is_empty()) {
        let program = call.suggest().agentctl().first().map(String::as_str);
        notice += &format!(
            "\nWork that you had launched has been resumed where possible, so do not launch it \
             again. This waits for it, and shows whatever could not be resumed:\n  {}\n",
            inert_command(program.into_iter().chain(COLLECT_ALL))
        );
    }
    if work.resumes.as_ref().is_some_and(|it| it.had_worked) {
        return Input { prompt: notice.into(), is_own_prompt: true, ..order };
    }
    // A CLI that was stopped so early may not have saved the task.
    notice += "\nIn case it had not reached you, this is the task:\n\n";
    let route = AgentCli::named(work.adapter.as_str()).map_or(Capacity::UNCUT, |it| it.prompt);
    let fits = route.holds(&(notice.clone() + &String::from_utf8_lossy(&order.prompt)));
    Input { preface: fits.then_some(notice), ..order }
}
