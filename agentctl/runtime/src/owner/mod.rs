//! The owner: the detached process that records one execution, runs it and commits its outcome.
//!
//! The launcher only hands it an [`Order`]. The owner records the work itself, so after that only
//! the owner's own death can lose it. It is one loop: wait at the gate, run the turn, commit the
//! outcome, and take the next turn if the commit granted one.

mod commit;
mod environment;
mod gate;
mod handoff;
mod housekeeping;
mod note;
mod recorder;
mod signals;
mod supervisor;
mod turn;

use std::thread;

use agentctl_guard::internal::{Successor, reminder_that};
use agentctl_harness::{AgentCli, Capacity};
use agentctl_journal::internal::{Execution, OwnerLock};

use self::handoff::Launcher;
pub(crate) use self::handoff::{CommandLine, Order, hand_off};
pub use self::handoff::{LaunchReceipt, SUBCOMMAND};
pub(crate) use self::note::{clean_up_after, settle_if_lost, wake, work_has_exited};
use self::signals::Signals;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::platform;

/// An execution that this process owns and has yet to run.
struct NextTurn {
    execution: Execution,
    lock: OwnerLock,
    command: Option<CommandLine>,
    prompt: Vec<u8>,
}

/// The whole life of an owner process.
pub fn serve(call: &Call) -> Result<()> {
    platform::detach().map_err(|error| Error::system("detach the owner", error))?;
    let mut launcher = Launcher::connect()?;
    // It must not keep the launcher's directory from being unmounted.
    let _ = std::env::set_current_dir("/");
    let signals = Signals::install().map_err(|error| Error::system("handle signals", error))?;

    let (receipt, mut next) = match admit(call, &mut launcher) {
        Ok((receipt, turn)) => (Ok(receipt), turn),
        Err(error) => (Err(call.explain(&error)), None),
    };
    if launcher.has_cancelled() {
        signals.cancel();
    }
    launcher.answer(&receipt);

    thread::scope(|scope| {
        while let Some(NextTurn { execution, lock, command, prompt }) = next.take() {
            gate::wait(call, &signals, &execution);
            let exit = turn::run(call, &signals, &execution, &lock, command, prompt);
            let committed = commit::persist(call, &execution, exit);
            // This is the moment at which waiters wake.
            lock.release();
            let Some(committed) = committed else { return };
            next = committed.claim.map(|successor| automatic_turn(call, successor));
            // Housekeeping may wait for other programs, and must not delay the next turn.
            let tidy = move || housekeeping::after_commit(call, execution.id);
            if next.is_none() || thread::Builder::new().spawn_scoped(scope, tidy).is_err() {
                tidy();
            }
        }
    });
    Ok(())
}

/// Takes the launcher's order and records it. There is a turn to run only if the work is new.
fn admit(call: &Call, launcher: &mut Launcher) -> Result<(LaunchReceipt, Option<NextTurn>)> {
    let Order { request, command, prompt } = launcher.receive()?;
    launcher.send_heartbeats_during(|| {
        let (admission, host, lock) =
            request.admit_as_owner(call.journal(), |lock| note::write(lock, None))?;
        let receipt = LaunchReceipt::new(admission, host);
        let turn = lock.map(|lock| NextTurn {
            execution: receipt.execution.clone(),
            lock,
            command,
            prompt,
        });
        Ok((receipt, turn))
    })
}

fn automatic_turn(call: &Call, successor: Successor) -> NextTurn {
    let Successor { execution, lock, children, outstanding } = successor;
    // A harness that the config declares reads its prompt on stdin.
    let route = AgentCli::named(execution.adapter.as_str()).map_or(Capacity::UNCUT, |it| it.prompt);
    let fits = |text: &str| route.holds(text);
    let prompt = reminder_that(&fits, call.suggest().agentctl(), &children, outstanding).into();
    NextTurn { execution, lock, command: None, prompt }
}
