//! Signals other processes, and only the ones that are meant.

use std::collections::HashSet;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getsid};
use serde::{Deserialize, Serialize};

use super::description::{Description, variable};
use super::os;

/// One line of the system's process table.
#[derive(Debug, Clone, Copy)]
pub(super) struct ProcessRow {
    pub(super) pid: Pid,
    pub(super) parent: Pid,
    pub(super) group: Pid,
    pub(super) is_zombie: bool,
}

/// A process id, with what tells it from any other process that has had or will have that id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessIdentity {
    pid: u32,
    #[serde(rename = "birth")]
    started: String,
    /// The boot to which it belongs, on a system whose start times do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    boot: Option<String>,
}

impl ProcessIdentity {
    pub fn of(pid: u32) -> Option<Self> {
        Some(Self { pid, started: os::start_time(pid)?, boot: os::boot() })
    }

    /// As [`Self::of`], but also names a process that has already ended.
    pub fn named(pid: u32) -> Self {
        Self { pid, started: os::start_time(pid).unwrap_or_default(), boot: os::boot() }
    }

    /// Whether the process is certainly there, and more than a zombie.
    pub fn is_running(&self) -> bool {
        os::start_time(self.pid).is_some_and(|started| started == self.started)
            && os::describe(self.pid).is_some()
    }

    /// Whether the process is certainly gone, or a zombie.
    pub fn has_ended(&self) -> bool {
        !self.is_running() && !os::is_out_of_sight(&self.started)
    }

    /// The id, unless it has been given to another process or belongs to another namespace.
    fn verified_pid(&self) -> Option<Pid> {
        let pid = i32::try_from(self.pid).ok().filter(|&pid| pid > 1)?;
        (os::start_time(self.pid)? == self.started).then(|| Pid::from_raw(pid))
    }

    pub fn signal(&self, signal: Signal) {
        let _ = self.verified_pid().map(|pid| kill(pid, signal));
    }

    /// The groups of the work that this process led, if they are certainly that work's.
    ///
    /// The leader often dies soon after its owner, at its next write. The group can then still be
    /// recognised, because it is in the owner's session, and the kernel reuses neither id while
    /// any process has it.
    pub fn groups_in_session_of(&self, owner: &Self) -> Option<Groups> {
        let pid = |identity: &Self| Pid::from_raw(identity.pid as i32);
        let not_reused = |identity: &Self| {
            os::is_of_this_boot(&identity.started, identity.boot.as_deref())
                && os::start_time(identity.pid).is_none_or(|started| started == identity.started)
        };
        let is_member = |process: &ProcessRow| {
            process.group == pid(self) && getsid(Some(process.pid)) == Ok(pid(owner))
        };
        let certain = self.verified_pid().is_some()
            || (not_reused(self) && not_reused(owner) && os::processes()?.iter().any(is_member));
        certain.then(|| Groups::under(self.pid))
    }

    /// The groups of the processes in the session that this process led, of those that were started
    /// with this value of a variable.
    pub fn groups_of_session_with(&self, name: &str, value: &str) -> Option<Groups> {
        let processes = os::processes()?;
        let session = Pid::from_raw(self.pid as i32);
        let is_member = |process: &&ProcessRow| {
            getsid(Some(process.pid)) == Ok(session)
                && variable(process.pid.as_raw() as u32, name).is_some_and(|it| it == value)
        };
        let whole = processes.iter().filter(is_member).map(|it| it.group).collect();
        let mut groups = Groups { whole, loners: HashSet::new() };
        groups.add_descendants(&processes);
        (!groups.whole.is_empty()).then_some(groups)
    }

    /// The id, if the process is certainly the same one.
    pub fn pid(&self) -> Option<u32> {
        self.verified_pid().map(|_| self.pid)
    }
}

/// The commands that an agent's CLI is running: the topmost of its descendants that lead a group of
/// their own. A process whose program has the `cli`'s name is a server of the CLI's, not a command.
pub fn commands_under(leader: u32, cli: &str) -> Option<Vec<Description>> {
    let processes = os::processes()?;
    let mut commands = Vec::new();
    let mut parents = vec![Pid::from_raw(leader as i32)];
    let mut seen = HashSet::new();
    let is_command = |it: &Description| {
        it.argv
            .first()
            .and_then(|path| path.rsplit('/').next())
            .is_some_and(|it| !it.starts_with(cli))
    };
    while let Some(parent) = parents.pop() {
        // The table is not read at one instant, so a reused id could make a loop.
        for child in processes.iter().filter(|it| it.parent == parent && seen.insert(it.pid)) {
            let leads =
                (child.group == child.pid).then(|| Description::of(child.pid.as_raw() as u32));
            match leads.flatten().filter(is_command) {
                Some(command) => commands.push(command),
                None => parents.push(child.pid),
            }
        }
    }
    Some(commands)
}

/// The process groups of some work and of its descendants.
#[derive(Debug, Default)]
pub struct Groups {
    whole: HashSet<Pid>,
    /// Processes that are signalled one by one, because other work is in their group.
    loners: HashSet<Pid>,
}

impl Groups {
    /// Some agent CLIs give each command a group of its own and leave it running when they are
    /// stopped. The owners of child executions are no descendants of any work, so they are spared.
    pub fn under(leader: u32) -> Self {
        let whole = HashSet::from([Pid::from_raw(leader as i32)]);
        let mut groups = Self { whole, loners: HashSet::new() };
        groups.add_descendants(&os::processes().unwrap_or_default());
        groups
    }

    /// Adds these processes, which need not lead a group, and their descendants.
    pub fn add_trees(&mut self, roots: impl IntoIterator<Item = u32>) {
        let known = self.loners.len();
        self.loners.extend(roots.into_iter().map(|root| Pid::from_raw(root as i32)));
        if self.loners.len() > known
            && let Some(processes) = os::processes()
        {
            self.add_descendants(&processes);
        }
    }

    /// Adds the descendants of all members.
    fn add_descendants(&mut self, processes: &[ProcessRow]) {
        let mut family = std::mem::take(&mut self.loners);
        loop {
            let known = family.len() + self.whole.len();
            for process in processes {
                if self.whole.contains(&process.group)
                    || family.contains(&process.pid)
                    || family.contains(&process.parent)
                {
                    family.insert(process.pid);
                    self.whole.extend((process.group == process.pid).then_some(process.group));
                }
            }
            if family.len() + self.whole.len() == known {
                break;
            }
        }
        let living = processes.iter().filter(|process| !process.is_zombie);
        let (members, others): (Vec<&ProcessRow>, _) =
            living.partition(|process| family.contains(&process.pid));
        let shared: HashSet<Pid> = others.iter().map(|process| process.group).collect();
        for member in members {
            // A signal to a whole group also reaches a process that is being forked just then.
            match shared.contains(&member.group) {
                true => self.loners.insert(member.pid),
                false => self.whole.insert(member.group),
            };
        }
    }

    /// Asks them to end, waking any that are stopped so that they can.
    pub fn terminate(&self) {
        self.signal(Signal::SIGTERM);
        self.signal(Signal::SIGCONT);
    }

    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
    }

    /// Whether all have ended. Forgets those that have, since their ids may be used again.
    pub fn are_gone(&mut self) -> bool {
        self.whole.retain(|&group| killpg(group, None).is_ok());
        self.loners.retain(|&loner| kill(loner, None).is_ok());
        if let Some(processes) = (!self.is_empty()).then(os::processes).flatten() {
            self.add_descendants(&processes);
            // A zombie keeps its group in being for as long as nobody reaps it.
            let living = processes.iter().filter(|process| !process.is_zombie);
            let living: HashSet<Pid> = living.map(|process| process.group).collect();
            self.whole.retain(|group| living.contains(group));
        }
        self.is_empty()
    }

    fn is_empty(&self) -> bool {
        self.whole.is_empty() && self.loners.is_empty()
    }

    fn signal(&self, signal: Signal) {
        for &group in &self.whole {
            let _ = killpg(group, signal);
        }
        for &loner in &self.loners {
            let _ = kill(loner, signal);
        }
    }
}
