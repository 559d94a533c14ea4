//! Waiting for work to end: on the kernel's lock, so that the wake-up is immediate.

mod cancel;
mod children;
mod collect;
mod shell_tool;

use std::collections::HashSet;
use std::io;
use std::sync::Once;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Execution, Scope, Snapshot, Waiter, WaiterLock, Watch, spawn_thread,
};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level;

pub use self::cancel::cancel;
pub use self::children::{CollectChildren, DEFAULT_MAX_BYTES};
pub use self::collect::{Collect, attention_error, deliver, needs_attention};
pub use self::shell_tool::{leave_open_if_late, shell_tool_limit};
use crate::caller::Caller;
use crate::context::Context;
use crate::error::{Code, Error, Result};
use crate::lookout::Lookout;
use crate::output::{self, NextAction};
use crate::remote::Watchers;
use crate::{owner, platform, text};

/// No lock marks attention or a new child, so a wait looks for news this often.
const REREAD: Duration = Duration::from_secs(1);
/// How far past its limit a wait goes to settle a lost owner.
const SETTLING_GRACE: Duration = Duration::from_millis(500);
/// How long a waiter that was told to end may take over its last words.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Why a wait ended before the work did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stopped {
    Timeout,
    Signal(i32),
}

#[derive(Debug)]
enum Wake {
    Changed,
    Signal(i32),
}

#[derive(Debug)]
pub struct Waiting<'a> {
    pub context: &'a Context,
    deadline: Option<Instant>,
    wakes: Receiver<Wake>,
    waker: Sender<Wake>,
    watched: HashSet<ExecutionId>,
    remote: Watchers,
    coverage: Option<io::Result<WaiterLock>>,
    lookout: Lookout,
    notice: text::WaitNotice,
    started_up: Once,
}

impl<'a> Waiting<'a> {
    /// Starts to catch SIGINT and SIGTERM. `limit` counts from the start of the command.
    pub fn start(context: &'a Context, limit: Option<Duration>) -> Result<Self> {
        let (waker, wakes) = mpsc::channel();
        let relay = waker.clone();
        Signals::new([SIGINT, SIGTERM])
            .and_then(|signals| spawn_thread(move || relay_signals(signals, &relay)))
            .map_err(|error| Error::system("handle signals", error))?;
        let herald = waker.clone();
        let deadline = limit.map(|limit| context.started + limit);
        Ok(Self {
            context,
            deadline,
            wakes,
            waker,
            watched: HashSet::new(),
            remote: Watchers::new(move || drop(herald.send(Wake::Changed))),
            coverage: None,
            lookout: Lookout::before_reading(&context.journal),
            notice: Default::default(),
            started_up: Once::new(),
        })
    }

    /// Gives the wait this long from now, whatever its limit was.
    pub fn allow(&mut self, time: Duration) {
        self.deadline = Some(Instant::now() + time);
    }

    /// Shows the guard that this process will collect. If that fails, the wait still goes on.
    pub fn cover(&mut self, watch: Watch) {
        if !matches!(self.coverage, Some(Ok(_))) {
            let caller = self.context.read(|snapshot| Caller::identify(self.context, snapshot));
            let started_by = caller.map_or(Scope::Unattributed, |caller| caller.exactly());
            let files = self.context.journal.side_files();
            self.coverage = Some(files.register_waiter(Waiter { watch, started_by }));
        }
    }

    /// Reads the journal, outwaiting a stopped writer for as long as a write would.
    pub fn read<T>(
        &mut self,
        query: impl Fn(&Snapshot<'_>) -> Result<T>,
    ) -> Result<Result<T, Stopped>> {
        let patience = self.context.journal.busy_deadline();
        loop {
            match self.context.journal.read(patience.min(Instant::now() + REREAD), &query) {
                Err(error) if error.is("journal_busy") && Instant::now() < patience => {
                    if let Err(stopped) = self.sleep(Duration::ZERO) {
                        return Ok(Err(stopped));
                    }
                }
                result => return result.map(Ok),
            }
        }
    }

    /// Returns when any of `running` may have changed, settling those whose owner is lost.
    /// Fails if a host that has some of it cannot be asked, and trying again would not help.
    pub fn until_change<'e>(
        &mut self,
        running: impl IntoIterator<Item = &'e Execution>,
    ) -> Result<Result<(), Stopped>> {
        let running: Vec<_> = running.into_iter().collect();
        self.notice.show(&running, self.context.started);
        let mut settled = false;
        for execution in running.iter().filter(|execution| execution.remote.is_none()) {
            let patience = self.context.journal.busy_deadline();
            let by = self.deadline.map_or(patience, |limit| patience.min(limit + SETTLING_GRACE));
            match owner::settle_if_lost(self.context, execution, by) {
                Err(error) if error.is("journal_busy") && by < patience => {
                    return Ok(Err(Stopped::Timeout));
                }
                result => settled |= result?,
            }
            self.watch(execution);
        }
        let idle = self.remote.advance(self.context, &running)?;
        if settled {
            return Ok(Ok(()));
        }
        self.started_up.call_once(platform::release_memory);
        Ok(self.sleep(idle.min(REREAD)))
    }

    /// As [`Self::until_change`], but goes on waiting while nothing is committed and `is_as_seen`.
    /// So it is for a caller whose last look would come out the same until then.
    pub fn until_news<'e>(
        &mut self,
        running: impl IntoIterator<Item = &'e Execution>,
        is_as_seen: impl Fn() -> bool,
    ) -> Result<Result<(), Stopped>> {
        let running: Vec<_> = running.into_iter().collect();
        loop {
            let waited = self.until_change(running.iter().copied())?;
            let is_uncovered = matches!(self.coverage, Some(Err(_)));
            if waited.is_err()
                || self.lookout.has_news(&self.context.journal)
                || is_uncovered
                || !is_as_seen()
            {
                return Ok(waited);
            }
        }
    }

    /// The signal that has come, if any. It is kept, and ends the next sleep.
    pub fn pending_signal(&mut self) -> Option<i32> {
        let signal = self.wakes.try_iter().find_map(|wake| match wake {
            Wake::Signal(signal) => Some(signal),
            Wake::Changed => None,
        })?;
        self.waker.send(Wake::Signal(signal)).ok().map(|()| signal)
    }

    /// Each is watched once. If that fails, or its lock file is missing, rereading still finds out.
    fn watch(&mut self, execution: &Execution) {
        let (id, waker) = (execution.id, self.waker.clone());
        if self.watched.insert(id) {
            let files = self.context.journal.side_files().clone();
            let _ = spawn_thread(move || {
                let _ = files.wait_for_owner(id);
                waker.send(Wake::Changed)
            });
        }
    }

    /// Sleeps for `longest` at most. The deadline ends the wait only after one more look.
    pub fn sleep(&mut self, longest: Duration) -> Result<(), Stopped> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let first = self.wakes.recv_timeout(left.map_or(longest, |left| left.min(longest)));
        for wake in first.into_iter().chain(self.wakes.try_iter()) {
            if let Wake::Signal(signal) = wake {
                return Err(Stopped::Signal(signal));
            }
        }
        if left == Some(Duration::ZERO) { Err(Stopped::Timeout) } else { Ok(()) }
    }
}

impl Stopped {
    /// The error for a wait on `what`, which `again` takes up.
    pub fn explain(self, context: &Context, what: &str, again: NextAction) -> Error {
        let error = match self {
            Self::Timeout => {
                let message = format!("gave up waiting for {what}. The work goes on: wait again");
                Error::new(Code::Timeout, "wait_timeout", message).retryable()
            }
            Self::Signal(signal) => {
                Error::interrupted(signal, format!("stopped waiting for {what}. The work goes on"))
            }
        };
        let error = error.action(again);
        // A shell tool that sends TERM shows stderr to its agent, and may have dropped stdout.
        if self == Self::Signal(SIGTERM) && context.format == output::Format::Json {
            output::complain(&text::notes(Some(&error), &[], &[]));
        }
        error
    }
}

/// Passes the first signal to the wait. If the process is stuck elsewhere, it still ends: soon
/// after a TERM, or at a second Ctrl-C.
fn relay_signals(mut signals: Signals, wait: &Sender<Wake>) {
    let mut signals = signals.forever();
    let Some(mut signal) = signals.next() else { return };
    if wait.send(Wake::Signal(signal)).is_ok() {
        if signal == SIGTERM {
            std::thread::sleep(LAST_WORDS);
        } else {
            signal = signals.next().unwrap_or(signal);
        }
    }
    low_level::exit(128 + signal);
}
