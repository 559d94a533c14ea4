//! Sessions that people start: where each runs, who takes its place, and when to wake it.

mod attendance;
mod audience;
pub mod caller_shell;
mod handover;
mod host;
mod rollout;
mod succession;
mod wake;

use std::path::{Path, PathBuf};

use agentctl_harness::{AgentCli, Processes};
use agentctl_journal::internal::SessionIdentity;

pub use self::handover::{check_handover, finish_handover};
use self::host::HostProcess;
pub(crate) use self::host::{nearest_process, runs};
use self::rollout::Origin;
pub use self::succession::Beginning;
pub use self::wake::News;
use crate::call::Call;
use crate::call::session_note::{self, SessionNote};
use crate::platform::ProcessIdentity;

/// A session, as seen from a hook or a command that its CLI has started.
#[derive(Debug)]
pub struct Session {
    identity: SessionIdentity,
    directory: PathBuf,
    facts: Option<&'static Processes>,
    host: Option<HostProcess>,
    origin: Option<Origin>,
}

impl Session {
    /// `directory` and `transcript` are what the CLI has told a hook.
    pub fn find(
        call: &Call,
        identity: &SessionIdentity,
        directory: Option<&Path>,
        transcript: Option<&Path>,
    ) -> Self {
        let directory = call.environment.directory.join(directory.unwrap_or(".".as_ref()));
        let directory = directory.canonicalize().unwrap_or(directory);
        let cli = identity.provider.as_str();
        let facts = AgentCli::named(cli).and_then(|cli| Some(&cli.integration.as_ref()?.processes));
        let mut host = facts.and_then(|facts| HostProcess::find(call, cli, facts, &directory));
        let writes_rollout = facts.is_some_and(|facts| facts.writes_rollout);
        let origin = if writes_rollout { transcript.and_then(Origin::read) } else { None };
        // A server also runs sessions for editors, which have nothing to do with any terminal.
        if origin.as_ref().is_some_and(|origin| !origin.is_terminal()) {
            host.iter_mut().for_each(HostProcess::rule_out_terminals);
        }
        Self { identity: identity.clone(), directory, facts, host, origin }
    }

    /// Records where the session runs, if it has open children. With `is_current`, it is known to
    /// be the session that its process shows.
    pub fn note(&self, call: &Call, is_current: bool) {
        let before = SessionNote::read(call, self.identity.digest);
        let mut note = before.clone().unwrap_or_else(|| SessionNote::new(self.identity.clone()));
        note.add_directory(&self.directory);
        note.is_replaced &= !is_current;
        match &self.host {
            // With no client in sight, the session lasts as long as its server.
            Some(HostProcess { clients, process: Some(server), .. })
                if clients.is_empty() && note.processes.iter().all(ProcessIdentity::has_ended) =>
            {
                note.add_processes(&[ProcessIdentity::named(server.pid)]);
            }
            Some(host) => note.add_processes(&host.clients),
            None => {}
        }
        if before.as_ref() != Some(&note)
            && session_note::has_open_work(call, self.identity.digest).unwrap_or(false)
        {
            note.write(call);
        }
    }

    /// The program that runs it.
    pub fn executable(&self) -> Option<PathBuf> {
        self.host.as_ref()?.process.as_ref()?.executable()
    }

    /// Whether its processes show that a terminal UI is using it.
    fn is_on_terminal(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.is_on_terminal)
    }
}

/// A process that a session cannot outlive.
#[derive(Debug)]
pub(crate) struct Lifeline {
    pub process: ProcessIdentity,
    /// Whether it is a server, and so may well outlive the session.
    pub is_server: bool,
}

/// `None` if the process that runs the session cannot be seen.
///
/// Work may be stopped when this process ends. So it is never one of a server's clients: which of
/// those shows the session is only a guess.
pub(crate) fn lifeline(call: &Call, session: &SessionIdentity) -> Option<Lifeline> {
    let host = Session::find(call, session, None, None).host?;
    Some(Lifeline { process: ProcessIdentity::of(host.process?.pid)?, is_server: host.is_server })
}

/// Records where a session runs that has just launched work. Its turn may be interrupted, and then
/// no hook would do so.
pub(crate) fn note_launch(call: &Call, session: &SessionIdentity) {
    match SessionNote::read(call, session.digest) {
        Some(note) if !note.has_ended() => return,
        Some(_) => {}
        None => session_note::sweep(call),
    }
    Session::find(call, session, None, None).note(call, true);
}
