//! The owner's dealings with the journal while its work runs.
//!
//! They have a thread of their own, so that a busy journal never keeps the owner from draining a
//! pipe or enforcing a deadline.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use agentctl_journal::internal::{EventKind, Session, State, Timestamp};
use agentctl_journal::{Error, ExecutionId};

use super::signals::Signals;
use crate::context::Context;
use crate::lookout::Lookout;
use crate::surroundings::now;
use crate::{notify, platform};

/// Work that ends sooner is recorded as started and as ended in one transaction.
const GATHER: Duration = Duration::from_millis(25);
/// A cancel's signal cannot cross process namespaces, so the record is also read this often.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// What is known of running work. Later news replaces earlier news that was not yet written.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Progress {
    pub(super) started_at: Option<Timestamp>,
    pub(super) session: Option<Session>,
    pub(super) attention: Option<String>,
}

#[derive(Debug, Default)]
struct Desk {
    progress: Progress,
    called: bool,
    closed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Scribe {
    desk: Mutex<Desk>,
    bell: Condvar,
}

impl Scribe {
    pub(super) fn note(&self, change: impl FnOnce(&mut Progress)) {
        let mut desk = self.desk();
        change(&mut desk.progress);
        desk.called = true;
        self.bell.notify_one();
    }

    /// Asks for a look at the record, in case it has been cancelled.
    pub(super) fn look(&self) {
        self.note(|_| {});
    }

    /// Ends [`Self::serve`]. The exit commit records whatever is left.
    pub(super) fn close(&self) -> Progress {
        let mut desk = self.desk();
        desk.closed = true;
        self.bell.notify_one();
        desk.progress.clone()
    }

    pub(super) fn serve(&self, context: &Context, id: ExecutionId, signals: &Signals) {
        let (mut recorded, mut lookout) = (Progress::default(), Lookout::default());
        while let Some(progress) = self.next_round() {
            if lookout.has_news(&context.journal) {
                match is_cancelled(context, id) {
                    Ok(true) => signals.cancel(),
                    Ok(false) => {}
                    // The news is still unread.
                    Err(_) => lookout = Lookout::default(),
                }
            }
            // A failure leaves the difference in place, for the next round.
            if progress != recorded && record(context, id, &progress).is_ok() {
                if progress.attention.is_some() {
                    notify::dispatch(context, id);
                }
                recorded = progress;
                platform::release_memory();
            }
        }
    }

    fn next_round(&self) -> Option<Progress> {
        let mut desk = self.wait(self.desk(), LOOK_INTERVAL, |desk| !desk.called);
        if desk.called {
            desk = self.wait(desk, GATHER, |_| true);
        }
        desk.called = false;
        (!desk.closed).then(|| desk.progress.clone())
    }

    fn wait<'a>(
        &self,
        desk: MutexGuard<'a, Desk>,
        longest: Duration,
        idle: fn(&Desk) -> bool,
    ) -> MutexGuard<'a, Desk> {
        let woken = self.bell.wait_timeout_while(desk, longest, |desk| !desk.closed && idle(desk));
        woken.unwrap_or_else(PoisonError::into_inner).0
    }

    fn desk(&self) -> MutexGuard<'_, Desk> {
        self.desk.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_cancelled(context: &Context, id: ExecutionId) -> Result<bool, Error> {
    let record = context.journal.read(Instant::now() + LOOK_INTERVAL, |now| now.execution(id));
    record.map(|execution| execution.cancel_requested_at.is_some())
}

fn record(context: &Context, id: ExecutionId, progress: &Progress) -> Result<(), Error> {
    context.journal.write(|transaction| {
        let mut execution = transaction.execution(id)?;
        // Its lock file was removed, and a cancel settled it.
        if execution.state.is_terminal() {
            return Ok(());
        }
        let new_session = progress.session.clone().filter(|_| execution.session.is_none());
        if execution.started_at.is_none() || new_session.is_some() {
            let starts = execution.started_at.is_none();
            if starts {
                (execution.state, execution.started_at) = (State::Running, progress.started_at);
            }
            execution.session = new_session.map(Box::new).or(execution.session.take());
            transaction.update(&mut execution, starts.then_some(EventKind::Started), now())?;
        }
        transaction.set_attention(&mut execution, progress.attention.as_deref(), now())
    })
}
