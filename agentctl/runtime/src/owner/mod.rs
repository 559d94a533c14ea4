//! The owner: the detached process that records one execution, runs it and commits its outcome.
//! It does the same for whatever that execution leaves running.
//!
//! The launcher only hands it an order. The owner records the work itself, so after that only
//! the owner's own death can lose it. Its rules are a pure state machine, in `machine`. One loop,
//! in `event_loop`, gives each execution's machine its events, and an `executor` carries out its
//! effects.

mod adoption;
mod background;
mod check;
mod commit;
mod environment;
mod event_loop;
mod executor;
mod gate;
mod interruption;
mod jobs;
mod machine;
mod output;
mod parent_watch;
mod process;
mod record;
mod reminder;
mod repair;
mod signals;
mod spawn;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use agentctl_guard::internal::Interrupt;
use agentctl_journal::internal::{
    MAX_DETAIL_BYTES, OwnerLock, State, WaitingFor, now, open_private,
};

use self::event_loop::EventLoop;
use self::executor::{Executor, Owner};
use self::machine::Event;
use self::parent_watch::ParentWatch;
use self::signals::Signals;
use self::spawn::Input;
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::control::owner_note;
use crate::control::slots::{Account, Pauses, Reservation};
use crate::platform;
use crate::platform::ProcessIdentity;
use crate::task::handoff::{LaunchReceipt, Launcher, Order};
use crate::task::kept_order::KeptInput;

/// Work that this process has just recorded, and is to run.
struct NewWork {
    lock: OwnerLock,
    input: Input,
    ends_with: Vec<ProcessIdentity>,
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

    let (mut receipt, NewWork { lock, input, ends_with }) = match admit(call, &mut launcher) {
        Ok((receipt, Some(work))) => (receipt, work),
        not_new => {
            let answer = not_new.map(|(receipt, _)| receipt);
            launcher.answer(&answer.map_err(|error| call.explain(&error)));
            return Ok(());
        }
    };
    let first_event = if launcher.has_cancelled() { Event::Unwanted } else { Event::Timer };
    let mut call = call.clone();
    // The queue wakes this when an owner that it watches has gone.
    call.interrupt = Interrupt::calling(signals::ask_to_look);
    // It is never freed, so that the process can end while a job is stuck.
    let owner: &Owner = Box::leak(Box::new(Owner { call, signals }));

    // It joins the queue before the launch returns, so that a later launch is behind it. If that
    // fails, the loop tries again and reports why.
    let work = receipt.execution.clone();
    let argv = input.command.as_ref().map_or(&[][..], |line| &line.argv);
    let account = Account::of(&work, argv, &owner.call.environment);
    if account.is_some() && work.schedule().needs_slot() && machine::is_new_launch(&work) {
        // If this fails, the work waits for the pause like the rest, and says so.
        let _ = Pauses::of(&owner.call).let_through(&[work.id]);
    }
    let is_held = work.waiting_for() == Some(WaitingFor::Children);
    let reservation = if is_held {
        None
    } else {
        Reservation::join(&owner.call, &work, account.as_ref()).ok().flatten()
    };
    if reservation.as_ref().is_some_and(Reservation::has_slot) {
        receipt.execution.state = State::Starting;
    }
    launcher.answer(&Ok(receipt));
    let input = if is_held { input } else { interruption::explain(&owner.call, &work, input) };
    let mut executor = Executor::new(owner, ParentWatch::new(ends_with), lock, input, reservation);
    executor.account = account;
    if is_held {
        executor.hold_again(work.clone());
    }
    executor.tell(first_event);
    EventLoop::new(owner, machine::State::new(work), executor).run();
    Ok(())
}

/// Keeps the message of an owner's panic for `doctor`, since an owner has no stderr.
pub fn keep_panic(call: &Call, message: &str) {
    let text = format!("{} {}", now(), &message[..message.floor_char_boundary(MAX_DETAIL_BYTES)]);
    let _ = open_private(&call.journal().side_files().owner_panic())
        .and_then(|mut file| file.set_len(0).and_then(|()| file.write_all(text.as_bytes())));
}

/// Takes over the socket on stdin.
fn take_launcher() -> io::Result<Launcher> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    Ok(Launcher::new(socket.into()))
}

/// Takes the launcher's order and records it. There is a turn to run only if the work is new.
fn admit(call: &Call, launcher: &mut Launcher) -> Result<(LaunchReceipt, Option<NewWork>)> {
    let Order { request, command, command_to_keep, prompt, ends_with } = launcher.receive()?;
    launcher.send_heartbeats_during(|| {
        let kept_command = command_to_keep.as_ref().or(command.as_ref());
        let encode = || KeptInput::encode(kept_command, &prompt, &call.environment);
        let kept = (!request.draft.omit_result).then(encode);
        let write_note = |lock: &OwnerLock| owner_note::write(lock, None);
        let (admission, host, lock) =
            request.admit_with_order(call.journal(), kept.as_deref(), write_note)?;
        let input = Input { command, prompt, ..Input::default() };
        let work = lock.map(|lock| NewWork { lock, input, ends_with });
        Ok((LaunchReceipt::new(admission, host), work))
    })
}
