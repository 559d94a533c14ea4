//! The tool calls that have arrived and are not yet answered, and the results that they hold.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use agentctl_guard::internal::{Interrupt, Interruption};
use agentctl_runtime::platform::Receipt;
use rmcp::model::RequestId;

use super::answer::Handover;

/// Each call takes a thread.
const MAX_CALLS: usize = 128;
/// An acknowledgement takes milliseconds, unless the journal is busy.
const ACKNOWLEDGEMENT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Calls {
    state: Mutex<State>,
    acknowledged: Condvar,
}

#[derive(Debug, Default)]
struct State {
    open: HashMap<RequestId, OpenCall>,
    /// The call whose answer was written last, if that answer holds results and may still be unread.
    /// Nothing else is answered meanwhile, so any unread bytes are those of this answer.
    sent: Option<(RequestId, Interrupt)>,
    /// Answers that the client may have, and whose results are still to be acknowledged.
    acknowledging: usize,
}

#[derive(Debug, Default)]
struct OpenCall {
    interrupt: Interrupt,
    handover: Option<Handover>,
}

/// An answer with results that has been written whole.
#[derive(Debug)]
#[must_use = "only `Calls::settle` ends it"]
pub(super) struct Sent {
    interrupt: Interrupt,
    handover: Handover,
}

impl OpenCall {
    fn is_cancelled(&self) -> bool {
        self.interrupt.raised().is_some()
    }
}

impl Calls {
    /// Registers a call as it is read, so that a cancellation right behind it finds it.
    pub(super) fn begin(&self, id: &RequestId) -> Result<(), String> {
        let open = &mut self.state().open;
        if open.contains_key(id) {
            return Err(format!(
                "the id {id} belongs to a call that is still running: use a new one"
            ));
        }
        if open.len() >= MAX_CALLS {
            return Err(format!("{MAX_CALLS} calls are already running: wait for one of them"));
        }
        open.insert(id.clone(), OpenCall::default());
        Ok(())
    }

    /// What ends the call's waits. It is already raised if the call was cancelled or the client has gone.
    pub(super) fn interrupt(&self, id: &RequestId) -> Interrupt {
        self.state().open.get(id).map(|call| call.interrupt.clone()).unwrap_or_else(|| {
            let raised = Interrupt::default();
            raised.raise(Interruption::Leave);
            raised
        })
    }

    /// Keeps a call's results until its answer goes out. A cancelled call's are dropped, and stay open.
    pub(super) fn hold(&self, id: &RequestId, handover: Option<Handover>) {
        if let Some(call) = self.state().open.get_mut(id).filter(|call| !call.is_cancelled()) {
            call.handover = handover;
        }
    }

    /// It does nothing once the client has read the answer from `stdout`: OpenCode 1 cancels every
    /// call that has succeeded.
    pub(super) fn cancel(&self, id: &RequestId, stdout: &File) {
        let mut state = self.state();
        if let Some(call) = state.open.get_mut(id) {
            call.interrupt.raise(Interruption::Leave);
            call.handover = None;
        } else if let Some((sent, interrupt)) = &state.sent
            && sent == id
            && Receipt::of(stdout) != Receipt::Read
        {
            interrupt.raise(Interruption::Leave);
        }
    }

    /// Ends a call if it has been cancelled. Returns whether it had, and so is to get no answer.
    pub(super) fn end_if_cancelled(&self, id: &RequestId) -> bool {
        let open = &mut self.state().open;
        open.get(id).is_some_and(OpenCall::is_cancelled) && open.remove(id).is_some()
    }

    /// Ends a call by running `complete`, which writes the last byte of its answer and must not
    /// block. No cancellation is looked at meanwhile, so each comes clearly before or after.
    pub(super) fn send(
        &self,
        id: &RequestId,
        complete: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<Option<Sent>> {
        let mut state = self.state();
        let call = state.open.remove(id);
        complete()?;
        let Some(OpenCall { interrupt, handover: Some(handover) }) = call else { return Ok(None) };
        state.sent = Some((id.clone(), interrupt.clone()));
        state.acknowledging += 1;
        Ok(Some(Sent { interrupt, handover }))
    }

    /// Waits until the client has read the answer, cancelled the call or gone, and acknowledges the
    /// results in the first case. `free_stdout` is called as soon as the next answer may be written.
    pub(super) fn settle(&self, sent: Sent, stdout: &File, free_stdout: impl FnOnce()) {
        let receipt = Receipt::wait(stdout, |_| sent.interrupt.raised().is_none());
        self.state().sent = None;
        free_stdout();
        if receipt == Receipt::Read {
            sent.handover.acknowledge();
        }
        self.state().acknowledging -= 1;
        self.acknowledged.notify_all();
    }

    pub(super) fn wait_for_acknowledgements(&self) {
        let is_busy = |state: &mut State| state.acknowledging > 0;
        drop(self.acknowledged.wait_timeout_while(self.state(), ACKNOWLEDGEMENT_PATIENCE, is_busy));
    }

    /// The client has gone. Waits end, and what it has not been sent stays open.
    pub(super) fn close(&self) {
        let open = std::mem::take(&mut self.state().open);
        open.values().for_each(|call| call.interrupt.raise(Interruption::Leave));
        self.wait_for_acknowledgements();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
