//! What a command adds to a wait: signals end it, and a terminal is told what it is for.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use agentctl_guard::internal::{Interrupt, Interruption};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, SideFiles, spawn_thread};
use agentctl_runtime::documents::{NextAction, Problem};
use agentctl_runtime::{Call, Error, Observer, Result, Stopped};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::output::{self, Format};
use crate::text::{self, Mark, Page, words};

/// After SIGTERM, the process has this long to print its error before it is ended.
const TERM_GRACE: Duration = Duration::from_secs(2);
/// A shorter wait needs no explaining.
const QUIET: Duration = Duration::from_millis(500);
const MAX_NAMED: usize = 5;

static HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// Starts to catch SIGINT and SIGTERM, and returns the call to wait with. `timeout` counts from
/// the start of the command.
pub fn begin(call: &Call, timeout: Option<Duration>) -> Result<Call> {
    // A server has the signals and the streams, and interrupts its calls itself.
    if call.client.is_some() {
        return Ok(call.with_timeout(timeout));
    }
    let interrupt = call.interrupt.clone();
    Signals::new([SIGINT, SIGTERM])
        .and_then(|signals| spawn_thread(move || relay(signals, &interrupt)))
        .map_err(|error| Error::system("handle signals", error))?;
    let mut call = call.with_timeout(timeout);
    if io::stderr().is_terminal() {
        // Some shell tools give their commands a terminal, and pass every redraw on to the model.
        let is_person = call.tool_limits().is_none();
        let files = is_person.then(|| call.journal().side_files().clone());
        call.observer =
            Some(Arc::new(WaitNotice { since: call.started, named: Mutex::default(), files }));
    }
    Ok(call)
}

/// From now on, a signal ends the process at once.
pub fn end() {
    HAS_ENDED.store(true, Ordering::SeqCst);
    output::wipe_status();
}

/// When a wait that has no timeout of its own gives up, so that the calling tool still hears of it.
pub fn tool_limit(call: &Call) -> Option<Duration> {
    call.tool_limits()?.longest_wait
}

/// The error for a wait on `what`, which the command `again` repeats.
pub fn explain(stopped: Stopped, what: &str, again: NextAction, format: Format) -> Problem {
    let problem = stopped.explain(what).action(again);
    // A shell tool that sends TERM shows stderr to its agent, and may have dropped stdout.
    if stopped == Stopped::Interrupted(Interruption::Leave)
        && matches!(format, Format::Json | Format::Brief)
    {
        output::write_stderr(&text::notes(Some(&problem), &[], &[]));
    }
    problem
}

/// Passes the first signal to the wait. If the process is stuck elsewhere, it still ends: soon
/// after a TERM, or at a second Ctrl-C.
fn relay(mut signals: Signals, interrupt: &Interrupt) {
    let mut signals = signals.forever();
    let Some(mut signal) = signals.next() else { return };
    match signal {
        _ if HAS_ENDED.load(Ordering::SeqCst) => {}
        SIGTERM => {
            interrupt.raise(Interruption::Leave);
            std::thread::sleep(TERM_GRACE);
        }
        _ => {
            interrupt.raise(Interruption::Abort);
            signal = signals.next().unwrap_or(signal);
        }
    }
    signal_hook::low_level::exit(128 + signal);
}

/// Names each execution once, and shows what it is doing. It needs no timer, because a wait wakes every second anyway.
#[derive(Debug)]
struct WaitNotice {
    since: Instant,
    named: Mutex<HashSet<ExecutionId>>,
    /// Where to read the activity, if it is to be shown.
    files: Option<SideFiles>,
}

impl Observer for WaitNotice {
    fn waiting(&self, running: &[&Execution]) {
        if self.since.elapsed() < QUIET {
            return;
        }
        let mut named = self.named.lock().unwrap_or_else(PoisonError::into_inner);
        let new: Vec<_> = running.iter().filter(|execution| named.insert(execution.id)).collect();
        let mut page = Page::for_stderr();
        for execution in new.iter().take(MAX_NAMED) {
            page.headline(Mark::Running, format_args!("waiting for {}", execution.name));
            page.fields([
                ("id", Some(execution.id.to_string())),
                ("held", words::hold(execution.waiting_for(), execution.held_until)),
                ("waits", words::wait_reason(execution.waiting_for(), None, execution.retry_at)),
                ("runs", execution.remote.as_deref().map(words::whereabouts)),
            ]);
        }
        if new.len() > MAX_NAMED {
            page.line(format_args!("and {} more", new.len() - MAX_NAMED));
        }
        output::write_stderr(&page.finish());
        if self.files.is_some()
            && let Some(pause) = running.iter().find_map(|work| words::pause(work))
        {
            return output::show_status(format!("waits {pause}"));
        }
        let last = running
            .last()
            .zip(self.files.as_ref())
            .and_then(|(work, files)| files.last_activity(work));
        match last.as_ref().filter(|last| last.activity.is_some()) {
            Some(last) => output::show_status(text::neutralise(&words::doing(last))),
            None => output::wipe_status(),
        }
    }
}
