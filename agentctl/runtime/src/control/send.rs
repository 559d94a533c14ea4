//! Sends a control to the owner of some work, with its text if it has any.

use std::fs;

use agentctl_guard::internal::record_control;
use agentctl_journal::internal::{
    Control, ControlId, ControlKind, Execution, MAX_CONTROL_TEXT_BYTES, Snapshot, now,
};

use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::control::owner_note;
use crate::platform::replace_file;

/// A pending control that is to carry text.
pub fn control_with_text(kind: ControlKind) -> Result<Control> {
    let id = ControlId::generate().map_err(|error| Error::system("make an ID", error))?;
    Ok(Control { id: Some(id), ..Control::new(kind, now()) })
}

/// Records a control for work on this host, wakes its owner, and returns the work's record.
///
/// `choose` is as for [`record_control`]. If its control has an `id`, the owner gets `text` with it.
pub fn send(
    call: &Call,
    text: &str,
    choose: impl FnOnce(&Snapshot<'_>) -> Result<(Execution, Control)>,
) -> Result<Execution> {
    check_length(text)?;
    let mut written = None;
    let recorded = record_control(call.journal(), |snapshot| {
        let (work, control) = choose(snapshot)?;
        // The work cannot end during this transaction, so whoever ends it will find the file.
        if let Some(id) = control.id
            && !work.state.is_terminal()
            && work.controls.iter().all(|known| known.id != control.id)
        {
            let path = written.insert(call.journal().side_files().control_text(work.id, id));
            replace_file(path, text.as_bytes())
                .map_err(|error| Error::system("keep the text for the work's owner", error))?;
        }
        Ok((work, control))
    });
    match (&recorded, written) {
        (Ok(work), _) => owner_note::wake(call, work.id),
        // A commit that failed may still appear. Without its text it is never acted on.
        (Err(_), Some(path)) => _ = fs::remove_file(path),
        (Err(_), None) => {}
    }
    recorded
}

pub fn check_length(text: &str) -> Result<()> {
    if text.len() > MAX_CONTROL_TEXT_BYTES { Err(Error::TextTooLong) } else { Ok(()) }
}
