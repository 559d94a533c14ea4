//! SIGKILL before each lock, write, sync, link, spawn and exit call of the real binary.
//!
//! `cargo test` tries a few evenly spread calls of each scenario; the `exhaustive_` tests try all.

mod collection;
mod continuation;
mod hold;
#[cfg(target_arch = "x86_64")]
mod io_errors;
mod launch;
mod maintenance;
mod migration;
mod replacement;
mod stop;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use agentctl_journal::internal::{Entry, Progress, verify};
use agentctl_journal::{Error, ExecutionId, Journal};

use crate::support::tracer::{Fate, Kind, Syscall};
use crate::support::{Call, Ran, Sandbox};

const A_FEW_CALLS: usize = 6;
const EVERY_CALL: usize = usize::MAX;

trait Scenario: Sized {
    /// Whether the command removes records on purpose.
    const REMOVES: bool = false;

    /// Sets the scene, and returns the command to interrupt.
    fn prepare(sandbox: &Sandbox) -> (Self, Call);

    fn is_victim(_: &Syscall) -> bool {
        true
    }

    /// Checks what is left, once every process has gone, and recovers as a user would.
    fn check(self, sandbox: &Sandbox, ran: &Ran);
}

fn sweep<S: Scenario>(at_most: usize) {
    let mut calls = Vec::new();
    trial::<S>(|call| {
        calls.extend(S::is_victim(call).then(|| call.clone()));
        false
    });
    let stride = calls.len().div_ceil(at_most);
    let chosen: Vec<_> = (calls.iter().enumerate())
        .filter(|(n, call)| n % stride == stride / 2 || is_delivery(call))
        .map(|(_, call)| (call.process, call.ordinal))
        .collect();
    let is_killed = |&&place: &&_| trial::<S>(|call| (call.process, call.ordinal) == place);
    let kills = chosen.iter().filter(is_killed).count();
    println!("killed at {kills} of {} calls", calls.len());
    // Timing can save a run some calls, so that it never reaches the last ones.
    assert!(kills > chosen.len() / 2);
}

/// A sweep for a trial that sets its own scene. The trial asks `is_struck` at each call that it
/// could interfere with, and is told yes at most once.
fn sweep_with(at_most: usize, trial: impl Fn(&mut dyn FnMut() -> bool)) {
    let calls_made = |struck: Option<usize>| {
        let mut calls = 0;
        trial(&mut || {
            calls += 1;
            struck == Some(calls - 1)
        });
        calls
    };
    let calls = calls_made(None);
    let stride = calls.div_ceil(at_most);
    let chosen = (stride / 2..calls).step_by(stride);
    let strikes = chosen.clone().filter(|&call| calls_made(Some(call)) > call).count();
    println!("struck at {strikes} of {calls} calls");
    assert!(strikes > chosen.count() / 2);
}

/// A write to a file outside the state directory. No sample leaves one out.
fn is_delivery(call: &Syscall) -> bool {
    let is_outside =
        |file: &PathBuf| file.is_absolute() && !file.iter().any(|name| name == ".local");
    call.kind == Kind::Write && call.file.as_ref().is_some_and(is_outside)
}

/// Returns whether a process was killed.
fn trial<S: Scenario>(mut is_fatal: impl FnMut(&Syscall) -> bool) -> bool {
    let sandbox = Sandbox::new();
    let (scenario, command) = S::prepare(&sandbox);
    let (mut confirmed, mut killed) = (visible(&sandbox.journal()).unwrap(), false);
    let ran = command.trace(|call| {
        if !is_fatal(call) {
            return Fate::Proceed;
        }
        println!("killing at {call:?}");
        confirmed.extend(visible(&sandbox.journal()).unwrap_or_default());
        killed = true;
        Fate::Kill
    });
    if S::REMOVES {
        confirmed.retain(|_, entry| entry.acknowledgement.is_none());
    }

    let state = sandbox.state();
    assert_eq!(sandbox.ok(["inbox"])["complete"], true);
    assert!(state == sandbox.state(), "a read repaired something");
    assert_kept(&confirmed, &visible(&sandbox.journal()).unwrap());
    scenario.check(&sandbox, &ran);
    assert_kept(&confirmed, &visible(&sandbox.journal()).unwrap());
    assert_eq!(verify(&sandbox.journal(), &Progress::default()).unwrap().problems, []);
    killed
}

type Visible = BTreeMap<ExecutionId, Entry>;

/// Everything that a reader is told. `None` if a frozen process is in the middle of the header.
fn visible(journal: &Journal) -> Option<Visible> {
    let mut entries = Visible::new();
    let read = journal.read(Instant::now() + Duration::from_millis(10), |snapshot| {
        snapshot.newest_first()?.try_for_each(|execution| {
            let entry = snapshot.entry(execution?)?;
            entries.insert(entry.execution.id, entry);
            Ok::<_, Error>(())
        })
    });
    match read {
        Err(Error::Busy) => None,
        read => read.map(|()| Some(entries)).unwrap(),
    }
}

/// What a reader has once been told is never taken back.
fn assert_kept(earlier: &Visible, later: &Visible) {
    for (id, Entry { execution, acknowledgement }) in earlier {
        let now = later.get(id).unwrap_or_else(|| panic!("{id} is lost"));
        assert!(now.execution.revision >= execution.revision, "{id} went back");
        assert!(!execution.state.is_terminal() || now.execution == *execution, "{id} changed");
        assert!(
            acknowledgement.is_none() || now.acknowledgement == *acknowledgement,
            "{id} reopened"
        );
    }
}

/// Returns the ID of uncollected work whose owner has gone.
fn run_to_the_end(sandbox: &Sandbox, script: &str) -> String {
    sandbox.agentctl(["run", "--detach", "--", "sh", "-c", script]).trace(|_| Fate::Proceed).id()
}
