//! A process that does nothing but have an environment, until the MCP server has read it.
//!
//! A hook or a plugin can see the shell's variables, but reaches the server only through the call's
//! arguments, which the CLI stores and may show to the model. So it starts a holder with those
//! variables, and adds only the holder's ticket to the call. The kernel shows a process's
//! environment to no other user.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{io, thread};

use agentctl_journal::internal::Digest;
use nix::sys::signal::Signal;

use super::{parse_variables, probe, unavailable};
use crate::call::Call;
use crate::call::environment::Variables;
use crate::call::error::Result;
use crate::platform::helper::Setup;
use crate::platform::{Description, ProcessIdentity};
use crate::{platform, sessions};

pub const SUBCOMMAND: &str = "__hold-variables";
/// What stands for a ticket when no holder could be started. The server refuses the launch.
pub const NO_TICKET: &str = "none";
/// A call reaches the server only once the person has approved it, and a denied one never does.
const LONGEST_HOLD: Duration = Duration::from_secs(24 * 3600);
const TICK: Duration = Duration::from_secs(1);

/// Starts a holder of the call's own variables, for a hook of `cli`. Returns its ticket.
pub fn start(call: &Call, cli: &str) -> Option<String> {
    let mut command = call.environment.command(call.programs().own());
    command.args([SUBCOMMAND, cli]);
    // The holder prints its ticket once it has detached.
    let setup = Setup { answers_after_exit: true, ..Setup::within(probe::TIMEOUT) };
    let printed = String::from_utf8(setup.run(command).ok()?.stdout).ok()?;
    printed.lines().find(|line| pid_in(line).is_some()).map(String::from)
}

/// This process, once it has become a holder.
#[derive(Debug)]
pub struct Holder {
    pub ticket: String,
    cli: Option<ProcessIdentity>,
    directory: PathBuf,
}

impl Holder {
    /// Call it before starting a thread.
    pub fn detach(call: &Call, cli: &str) -> io::Result<Self> {
        let cli = sessions::nearest_process(cli).map(|process| ProcessIdentity::named(process.pid));
        let directory = call.environment.directory.join(".").canonicalize()?;
        platform::detach()?;
        let ticket = ticket_of(std::process::id()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { ticket, cli, directory })
    }

    /// Returns once no launch can come any more. If one does, the server kills this process.
    pub fn hold(self) {
        let deadline = Instant::now() + LONGEST_HOLD;
        while Instant::now() < deadline
            && self.directory.exists()
            && !self.cli.as_ref().is_some_and(ProcessIdentity::has_ended)
        {
            thread::sleep(TICK);
        }
    }
}

/// Reads a holder's variables, and ends it. A ticket that names any other process is refused.
pub(super) fn claim(ticket: &str) -> Result<Variables> {
    let gone = || unavailable("the process that was to hand them over is not running");
    let pid = pid_in(ticket).ok_or_else(gone)?;
    let identity = ProcessIdentity::of(pid).ok_or_else(gone)?;
    let process = Description::of(pid).ok_or_else(gone)?;
    let block = platform::environment_block(pid).ok_or_else(gone)?;
    // This comes after the reads, so that they cannot have been of a process that got the id later.
    let is_holder = process.argv.get(1).is_some_and(|word| word == SUBCOMMAND)
        && ticket_of(pid).is_some_and(|expected| expected == ticket)
        && identity.is_running();
    if !is_holder {
        return Err(gone());
    }
    identity.signal(Signal::SIGKILL);
    Ok(parse_variables(&block))
}

/// A process's id, and a hash of its start time.
fn ticket_of(pid: u32) -> Option<String> {
    let digest = Digest::of(&serde_json::to_vec(&ProcessIdentity::of(pid)?).ok()?).to_string();
    Some(format!("{pid}-{:.12}", digest.strip_prefix("sha256:")?))
}

fn pid_in(ticket: &str) -> Option<u32> {
    ticket.split_once('-')?.0.parse().ok()
}
