//! Records the controls other than a cancel, which has its own rules.

use agentctl_journal::internal::{Control, ControlState, Execution, SideFiles, Snapshot, now};
use agentctl_journal::{Error, Journal};

/// Adds a control to a record, and returns that record.
///
/// `choose` finds the execution and makes the control, or refuses. It runs inside the transaction,
/// so what it has seen still holds when the control is recorded. It must refuse work that has ended.
/// A control whose `id` the record already has is not added again, so this is safe to repeat.
pub fn record_control<E: From<Error>>(
    journal: &Journal,
    choose: impl FnOnce(&Snapshot<'_>) -> Result<(Execution, Control), E>,
) -> Result<Execution, E> {
    journal.write(|transaction| {
        // An older owner would never look for the control.
        transaction.require_current_format()?;
        let (mut work, control) = choose(transaction)?;
        if control.id.is_some() && work.controls.iter().any(|known| known.id == control.id) {
            return Ok(work);
        }
        if work.state.is_terminal() {
            return Err(Error::Invalid(format!("{} has ended", work.id)).into());
        }
        work.add_control(control);
        transaction.update(&mut work, None, now())?;
        Ok(work)
    })
}

/// Moves the messages that a turn has not delivered to its automatic turn, which gets them after its
/// prompt. One that cannot be delivered any more is moved too, so that the launch's last outcome
/// reports it.
pub(crate) fn pass_on_messages(files: &SideFiles, turn: &mut Execution, next: &mut Execution) {
    let is_owed = |it: &mut Control| it.is_message() && it.state != ControlState::Applied;
    for mut message in turn.controls.extract_if(.., is_owed) {
        let share = |id| files.share_control_text(id, turn.id, next.id).is_ok();
        if message.is_pending() && !message.id.is_some_and(share) {
            message.state = ControlState::Overtaken;
        }
        next.controls.push(message);
    }
}
