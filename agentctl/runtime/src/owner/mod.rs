//! The owner: the detached process that records one execution, runs it and commits its outcome.
//!
//! The launcher only hands it an order. The owner records the work itself, so after that only
//! the owner's own death can lose it. It is one loop: wait at the gate, run the turn, commit the
//! outcome, and take the next turn if the commit granted one.

mod attempts;
mod commit;
mod environment;
mod gate;
mod output;
mod parent_watch;
mod recorder;
mod retry;
mod signals;
mod supervisor;
mod turn;

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::{io, thread};

use agentctl_guard::internal::{Exit, Release, Successor, offer_tool, reminder_that};
use agentctl_harness::{AgentCli, Capacity, needs_mcp_server};
use agentctl_journal::internal::{
    Execution, MAX_DETAIL_BYTES, OwnerLock, State, now, open_private,
};

use self::attempts::Input;
use self::parent_watch::ParentWatch;
use self::signals::Signals;
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::control::slots::Reservation;
use crate::control::{housekeeping, owner_note};
use crate::platform;
use crate::platform::ProcessIdentity;
use crate::task::handoff::{LaunchReceipt, Launcher, Order};

/// What lasts through all the turns of one owner.
#[derive(Clone, Copy)]
struct Owner<'a> {
    call: &'a Call,
    signals: &'a Signals,
    parent: &'a ParentWatch,
}

/// An execution that this process owns and has yet to run.
enum NextTurn {
    Launched { execution: Execution, lock: OwnerLock, input: Input },
    Automatic(Successor),
}

impl Owner<'_> {
    /// Cancels `work` if it is to end with a parent that has ended.
    fn check_parent(&self, work: &Execution) {
        if !self.signals.is_cancelled() && self.parent.has_closed(self.call, work) {
            // The record also keeps the work from launching more while it is being stopped.
            let _ = agentctl_guard::cancel(self.call.journal(), work.id, false);
            self.signals.cancel();
        }
    }
}

/// The whole life of an owner process.
pub fn serve(call: &Call) -> Result<()> {
    platform::use_one_heap();
    platform::detach().map_err(|error| Error::system("detach the owner", error))?;
    let mut launcher =
        take_launcher().map_err(|error| Error::system("reach the launcher", error))?;
    // It must not keep the launcher's directory from being unmounted.
    let _ = std::env::set_current_dir("/");
    let signals = Signals::install().map_err(|error| Error::system("handle signals", error))?;

    let (mut receipt, mut next, ends_with) = match admit(call, &mut launcher) {
        Ok((receipt, turn, ends_with)) => (Ok(receipt), turn, ends_with),
        Err(error) => (Err(call.explain(&error)), None, Vec::new()),
    };
    if launcher.has_cancelled() {
        signals.cancel();
    }
    let parent = ParentWatch::new(ends_with);
    let owner = &Owner { call, signals: &signals, parent: &parent };
    // It joins the queue before the launch returns, so that a later launch is behind it. If that
    // fails, the gate tries again and reports why.
    let mut reservation = None;
    if let (Ok(LaunchReceipt { execution, .. }), Some(_)) = (&mut receipt, &next) {
        reservation = Reservation::join(call, execution).ok().flatten();
        if reservation.as_ref().is_some_and(Reservation::has_slot) {
            execution.state = State::Starting;
        }
    }
    launcher.answer(&receipt);

    thread::scope(|scope| {
        let mut baseline = None;
        while let Some(turn) = next.take() {
            let (release, execution, lock, input) = match turn {
                NextTurn::Launched { execution, lock, input } => {
                    (Release::Start, execution, lock, input)
                }
                NextTurn::Automatic(mut successor) => {
                    let release = gate::hold(owner, &mut successor);
                    let input = Input { command: None, prompt: reminder(call, &successor) };
                    (release, successor.execution, successor.lock, input)
                }
            };
            let exit = match release {
                Release::Start => attempts::run(
                    owner,
                    execution.clone(),
                    &lock,
                    input,
                    &mut reservation,
                    &mut baseline,
                ),
                Release::Skip => Exit::skipped(execution.id),
            };
            let committed = commit::persist(call, &signals, &execution, lock, exit);
            // Only now, so that the journal never shows more work running than there are slots.
            reservation = None;
            let Some(committed) = committed else { return };
            next = committed.claim.map(NextTurn::Automatic);
            baseline = baseline.filter(|_| next.is_some());
            // Housekeeping may wait for other programs, and must not delay the next turn.
            let had_open_children = committed.execution.exit.is_some();
            let tidy = move || {
                if had_open_children {
                    owner_note::pass_on_cancels(call, execution.id);
                }
                housekeeping::after_commit(call, execution.id);
            };
            if next.is_none() || thread::Builder::new().spawn_scoped(scope, tidy).is_err() {
                tidy();
            }
        }
    });
    Ok(())
}

/// Keeps the message of an owner's panic for `doctor`, since an owner has no stderr.
pub fn keep_panic(call: &Call, message: &str) {
    let text = format!("{} {}", now(), &message[..message.floor_char_boundary(MAX_DETAIL_BYTES)]);
    let _ = open_private(&call.journal().side_files().owner_panic())
        .and_then(|mut file| file.set_len(0).and_then(|()| file.write_all(text.as_bytes())));
}

/// Ends a scoped thread even after a panic. The scope would otherwise wait for that thread for
/// ever, and the owner would look alive.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Takes over the socket on stdin.
fn take_launcher() -> io::Result<Launcher> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    Ok(Launcher::new(socket.into()))
}

/// Takes the launcher's order and records it. There is a turn to run only if the work is new.
fn admit(
    call: &Call,
    launcher: &mut Launcher,
) -> Result<(LaunchReceipt, Option<NextTurn>, Vec<ProcessIdentity>)> {
    let Order { request, command, prompt, ends_with } = launcher.receive()?;
    launcher.send_heartbeats_during(|| {
        let (admission, host, lock) =
            request.admit_as_owner(call.journal(), |lock| owner_note::write(lock, None))?;
        let receipt = LaunchReceipt::new(admission, host);
        let turn = lock.map(|lock| NextTurn::Launched {
            execution: receipt.execution.clone(),
            lock,
            input: Input { command, prompt },
        });
        Ok((receipt, turn, ends_with))
    })
}

/// The prompt of an automatic turn. It is written after the gate, so it says how each child ended.
fn reminder(
    call: &Call,
    Successor { execution, children, outstanding, .. }: &Successor,
) -> Vec<u8> {
    // A harness that the config declares reads its prompt on stdin.
    let route = AgentCli::named(execution.adapter.as_str()).map_or(Capacity::UNCUT, |it| it.prompt);
    let fits = |text: &str| route.holds(text);
    let has_tools = execution.recipe.as_deref().is_some_and(needs_mcp_server);
    let advice = if has_tools { offer_tool(false) } else { String::new() };
    reminder_that(&fits, call.suggest().agentctl(), &advice, children, *outstanding).into()
}
