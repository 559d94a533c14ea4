//! Gives a message to the host that runs some work.

use agentctl_journal::internal::{Control, Execution, Place};

use super::protocol::Request;
use super::{TransportError, refresh, ssh};
use crate::call::Call;
use crate::call::error::{Error, NotSteered, Result};

pub(crate) fn steer(call: &Call, work: &Execution, message: Control, text: &str) -> Result<()> {
    let Some(Place::Ssh(host)) = work.remote.as_ref().map(|remote| &remote.place) else {
        return Err(NotSteered::Multica.into());
    };
    let request = Request::Steer { id: work.id, message, text: text.into() };
    let send = || {
        let mut keep_going = || call.interrupt.raised().is_none();
        ssh::exchange(call, host, &request, &[], &mut keep_going, |_| Ok(()))
    };
    let is_refusal = |failure: &TransportError| matches!(failure.error, Error::Reported(_));
    let sent = match send() {
        Err(failure) if failure.undelivered => return Err(failure.into()),
        // The connection broke. The host knows the message by its ID, so it takes it only once.
        Err(failure) if !is_refusal(&failure) => send(),
        answered => answered,
    };
    if let Err(failure) = &sent
        && !is_refusal(failure)
    {
        return Err(NotSteered::Unconfirmed(failure.error.to_string()).into());
    }
    // The host has answered. If it cannot be asked again now, the next contact updates the record.
    let _ = refresh(call, work.id);
    Ok(sent?)
}
