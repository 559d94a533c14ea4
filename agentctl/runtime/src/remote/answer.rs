//! Has the host on which an agent runs give it an answer.

use agentctl_harness::Response;
use agentctl_journal::internal::Execution;

use super::protocol::Request;
use super::{accepting_host, refresh, ssh};
use crate::call::Call;
use crate::call::error::{Error, NotAnswered, Result};

pub(crate) fn answer(
    call: &Call,
    work: &Execution,
    request: &str,
    response: &Response,
) -> Result<()> {
    let id = work.id;
    let host =
        accepting_host(work).ok_or(Error::NotAnswered { id, why: NotAnswered::NothingAsked })?;
    let answer = Request::Answer { id, request: request.into(), response: response.clone() };
    let sent = ssh::exchange(call, host, &answer, &[], &mut || true, |_| Ok(()));
    // This only keeps the listings here from showing the request until the next contact.
    let _ = refresh(call, id);
    Ok(sent?)
}
