//! Whether a person would see a turn that began in a session now.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use agentctl_harness::{AgentCli, Unloading};

use super::Session;
use super::note::Note;
use crate::call::Call;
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
    since: SystemTime,
    doubt_until: Instant,
}

impl Session {
    /// Whether it is what a terminal UI shows, and not a headless run or one that was replaced.
    pub fn is_attended(&self, call: &Call) -> bool {
        let is_set = |name| call.environment.variable(name).is_some_and(|value| value == "1");
        self.is_on_terminal()
            && self.facts.is_some_and(|facts| facts.attended_variable.is_none_or(is_set))
            && Note::read(call, self.identity.digest).is_none_or(|note| !note.is_replaced)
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
        let note = Note::read(call, session.identity.digest);
        Self {
            session,
            terminals: note.map(|note| note.processes).unwrap_or_default(),
            unloading: unloading(),
            since: SystemTime::now(),
            doubt_until: Instant::now(),
        }
    }

    pub(super) fn check(&mut self, call: &Call) -> Presence {
        let before = self.terminals.len();
        self.terminals.retain(|terminal| !terminal.has_ended());
        let has_closed_one = self.terminals.len() < before;
        let note = Note::read(call, self.session.identity.digest);
        if self.terminals.is_empty() || note.is_none_or(|note| note.is_replaced) {
            return Presence::Gone;
        }
        let Some((unloading, locks)) = &self.unloading else {
            return if has_closed_one { Presence::Gone } else { Presence::Present };
        };
        // No hook tells of a new session before its first prompt, but its lock file does.
        let files = fs::read_dir(locks).into_iter().flatten().flatten();
        let newest = files.filter_map(|file| file.metadata().ok()?.modified().ok()).max();
        let newer = newest.filter(|&newest| newest > self.since);
        if has_closed_one || newer.is_some() {
            self.since = newer.unwrap_or(self.since);
            self.doubt_until = Instant::now() + unloading.after + UNLOADING_SLACK;
        }
        if Instant::now() < self.doubt_until { Presence::InDoubt } else { Presence::Present }
    }
}
