//! Whether a person would see a turn that began in a session now.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agentctl_harness::{AgentCli, Unloading};

use super::Session;
use crate::call::Call;
use crate::call::session_note::SessionNote;
use crate::platform::ProcessIdentity;

/// Added to the time after which a CLI unloads a session, in case the machine is busy.
const UNLOADING_SLACK: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Present,
    /// The person may have left. If so, the CLI will soon unload the session and kill its waiter.
    InDoubt,
    Gone,
}

/// Follows one session, from a moment at which it was on the screen.
#[derive(Debug)]
pub(super) struct Attendance<'a> {
    session: &'a Session,
    /// Any of these may be the one that shows it.
    terminals: Vec<ProcessIdentity>,
    unloading: Option<(&'static Unloading, PathBuf)>,
    known_locks: HashSet<PathBuf>,
    doubt_until: Instant,
}

impl Session {
    /// Whether it is what a terminal UI shows, and not a headless run or one that was replaced.
    pub fn is_attended(&self, call: &Call) -> bool {
        let is_set = |name| call.environment.variable(name).is_some_and(|value| value == "1");
        self.is_on_terminal()
            && !self.hides_further_turns(call)
            && self.facts.is_some_and(|facts| facts.attended_variable.is_none_or(is_set))
            && SessionNote::read(call, self.identity.digest).is_none_or(|note| !note.is_replaced)
    }
}

impl<'a> Attendance<'a> {
    pub(super) fn watch(call: &Call, session: &'a Session) -> Self {
        let unloading = || {
            let cli = AgentCli::named(session.identity.provider.as_str())?.integration.as_ref()?;
            let unloading = cli.processes.unloading.as_ref()?;
            let home = (cli.directory)(&|name| call.environment.get(name))?;
            Some((unloading, home.join(unloading.locks)))
        };
        let note = SessionNote::read(call, session.identity.digest);
        let unloading = unloading();
        Self {
            session,
            terminals: note.map(|note| note.processes).unwrap_or_default(),
            known_locks: unloading.as_ref().map(|(_, locks)| files_in(locks)).unwrap_or_default(),
            unloading,
            doubt_until: Instant::now(),
        }
    }

    pub(super) fn check(&mut self, call: &Call) -> Presence {
        let before = self.terminals.len();
        self.terminals.retain(|terminal| !terminal.has_ended());
        let has_closed_one = self.terminals.len() < before;
        let note = SessionNote::read(call, self.session.identity.digest);
        // A note that cannot be read says nothing: the state directory may be away.
        if self.terminals.is_empty() || note.is_some_and(|note| note.is_replaced) {
            return Presence::Gone;
        }
        let Some((unloading, locks)) = &self.unloading else {
            return if has_closed_one { Presence::Gone } else { Presence::Present };
        };
        // No hook tells of a new session before its first prompt, but its lock file does. Headless
        // runs make such files too, in processes of their own.
        let before = std::mem::replace(&mut self.known_locks, files_in(locks));
        let mut new = self.known_locks.difference(&before);
        let host = self.session.host.as_ref().and_then(|host| host.process.as_ref());
        let has_loaded_another = new.any(|file| host.is_some_and(|it| it.has_open(file)));
        if has_closed_one || has_loaded_another {
            self.doubt_until = Instant::now() + unloading.after + UNLOADING_SLACK;
        }
        if Instant::now() < self.doubt_until { Presence::InDoubt } else { Presence::Present }
    }
}

fn files_in(directory: &Path) -> HashSet<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|file| file.path()).collect()
}
