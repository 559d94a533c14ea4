//! Adopts what a process leaves running.
//!
//! A stray is an orphan of the work that is still there a second after the work has ended. Servers
//! and daemons are only listed. Every other stray becomes a child execution, which this owner then
//! runs like any other.

mod origin;
mod pipes;
mod reports;
mod stray;
mod survey;

use std::collections::HashSet;
use std::mem;
use std::os::unix::process::ExitStatusExt;

use agentctl_harness::ProcessExit;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Ending, Execution, LeftRunning, OwnerLock};

pub(super) use self::origin::Origin;
pub(super) use self::pipes::{HeldPipe, HeldPipes};
pub(super) use self::stray::Stray;
pub(super) use self::survey::{CommandSurvey, Findings, Survey};
use super::background::is_server;
use super::signals::Signals;
use crate::call::Call;
use crate::call::environment::EXECUTION_VARIABLE;
use crate::control::owner_note::is_agentctl;
use crate::platform::strays::ProcessTrees;
use crate::platform::{Description, strays};

/// The most children that one launch adopts. Any others are counted in a warning.
pub(super) const MAX_ADOPTED: usize = 32;
/// If the list of orphans is still growing after this many readings, they fork without end.
const MAX_LISTINGS: usize = 8;
/// So that orphans which fork without end cannot keep the loop from its other work.
const MAX_REAPED_AT_ONCE: usize = 1024;
/// The value of the execution variable in the owner's own helpers, which no turn's ID equals.
const NOBODY: &str = "";

/// A child that has just been recorded, with this process as its owner.
pub(super) struct Adopted {
    pub execution: Execution,
    pub lock: OwnerLock,
    pub origin: Origin,
    pub stray: Stray,
}

/// What the executions of one owner have to share, because all their orphans come to one process.
pub(super) struct Orphanage {
    /// The children of this process that are no strays, or have been dealt with.
    accounted_for: HashSet<u32>,
    /// Each execution whose process has not ended, after the turn from which that process comes.
    running: Vec<(ExecutionId, ExecutionId)>,
    adopted_count: usize,
    newly_adopted: Vec<Adopted>,
    /// How many surveys are under way.
    surveys: usize,
    pub pipes: HeldPipes,
}

impl Orphanage {
    pub(super) fn open() -> Self {
        strays::inherit_orphans();
        Self {
            accounted_for: HashSet::new(),
            running: Vec::new(),
            adopted_count: 0,
            newly_adopted: Vec::new(),
            surveys: 0,
            pipes: HeldPipes::default(),
        }
    }

    /// Call this before work is spawned. What is there by then, such as a daemon of Git's, is not
    /// that work's.
    pub(super) fn disown_earlier_orphans(&mut self) {
        self.accounted_for.extend(strays::orphans(EXECUTION_VARIABLE, NOBODY.into()));
    }

    pub(super) fn note_spawned(&mut self, pid: u32) {
        self.accounted_for.insert(pid);
    }

    pub(super) fn set_running(&mut self, all: impl Iterator<Item = (ExecutionId, ExecutionId)>) {
        self.running.clear();
        self.running.extend(all);
    }

    pub(super) fn take_adopted(&mut self) -> Vec<Adopted> {
        mem::take(&mut self.newly_adopted)
    }

    /// The children that have ended. During a survey they are left as zombies, so that no status is
    /// lost before it is known whose it is, and no id is used again.
    pub(super) fn reap(
        &mut self,
        own_child: Option<u32>,
        signals: &Signals,
    ) -> Vec<(u32, ProcessExit)> {
        let mut ended = Vec::new();
        while self.surveys == 0
            && let Some((pid, status)) = strays::reap(own_child)
        {
            self.accounted_for.remove(&pid);
            let signal = status.signal().map(ProcessExit::Signal);
            ended.extend(status.code().map(ProcessExit::Code).or(signal).map(|exit| (pid, exit)));
            if ended.len() == MAX_REAPED_AT_ONCE {
                signals.wake();
                break;
            }
        }
        ended
    }

    /// The orphans that `work` has left and nobody has dealt with. One that has just ended is among
    /// them, because it may have left others.
    ///
    /// All that comes from one turn looks alike. So while that turn's own process runs, an adopted
    /// child leaves the orphans to it.
    pub(super) fn strays<'a>(
        &'a self,
        call: &'a Call,
        work: &Execution,
        origin: &Origin,
    ) -> impl Iterator<Item = u32> + use<'a> {
        let is_left_to_turn = work.adopted && self.running.contains(&(origin.turn, origin.turn));
        let orphans = (!is_left_to_turn)
            .then(|| strays::orphans(EXECUTION_VARIABLE, origin.turn.to_string()));
        let unknown = orphans.into_iter().flatten().filter(|pid| !self.accounted_for.contains(pid));
        unknown.filter(|&pid| !Description::of(pid).is_some_and(|it| is_agentctl(call, &it)))
    }

    /// The strays that a cancel or a deadline of `work` stops: those that are certainly its own. The
    /// others are adopted or listed afterwards.
    pub(super) fn strays_to_stop(
        &self,
        call: &Call,
        work: &Execution,
        origin: &Origin,
    ) -> Vec<u32> {
        if work.adopted && self.has_running_sibling(work, origin) {
            return Vec::new();
        }
        // A daemon that hides its environment, as `ssh-agent` does, may be a nested launch's.
        let may_be_anothers = |pid: u32| {
            Description::of(pid).is_some_and(|it| it.variable(EXECUTION_VARIABLE).is_none())
                && strays::listens(&[pid])
        };
        self.strays(call, work, origin).filter(|&pid| !may_be_anothers(pid)).collect()
    }

    /// The strays that are stopped when the check of `work` has exited. Adopting them would cost an
    /// automatic turn, whose check would leave the same again. Servers, such as a build tool's
    /// daemon, may have other clients, so they are left to be listed.
    pub(super) fn strays_of_check(
        &self,
        call: &Call,
        work: &Execution,
        origin: &Origin,
    ) -> Vec<u32> {
        let mut strays = Vec::from_iter(self.strays(call, work, origin));
        if strays.is_empty() || self.has_running_sibling(work, origin) {
            return Vec::new();
        }
        let trees = ProcessTrees::read();
        strays.retain(|&pid| !is_server(&trees.tree(pid)));
        strays
    }

    /// Whether another execution runs whose orphans look just like those of `work`.
    fn has_running_sibling(&self, work: &Execution, origin: &Origin) -> bool {
        self.running.iter().any(|&(turn, id)| turn == origin.turn && id != work.id)
    }

    /// Takes charge of the strays of `work`, if it has any. Hand what the survey finds to
    /// [`Self::take_in`].
    pub(super) fn begin_survey(
        &mut self,
        call: &Call,
        work: &Execution,
        origin: &Origin,
    ) -> Option<Survey> {
        let mut roots = Vec::new();
        let mut is_growing = true;
        for _ in 0..MAX_LISTINGS {
            let found: Vec<u32> = self.strays(call, work, origin).collect();
            is_growing = !found.is_empty();
            if !is_growing {
                break;
            }
            roots.extend(found.iter().copied().filter_map(Description::of));
            self.accounted_for.extend(found);
        }
        if roots.is_empty() && !is_growing {
            return None;
        }
        self.surveys += 1;
        Some(Survey { origin: origin.clone(), roots, is_growing, room: self.room() })
    }

    /// As [`Self::begin_survey`], for the background commands of a CLI that is still running. Its
    /// exit is not reaped meanwhile, so its turn cannot end before they are recorded.
    pub(super) fn begin_command_survey(&mut self, origin: &Origin) -> CommandSurvey {
        self.surveys += 1;
        CommandSurvey { origin: origin.clone(), room: self.room() }
    }

    fn room(&self) -> usize {
        MAX_ADOPTED.saturating_sub(self.adopted_count)
    }

    /// Passes the adopted children on to the loop, with the pipes that they write to. Returns what
    /// the outcome of the work that left them has to say of the others.
    pub(super) fn take_in(&mut self, findings: Findings, held: Vec<HeldPipe>) -> Unadopted {
        let Findings { adopted, left_running, unadopted } = findings;
        self.surveys -= 1;
        self.adopted_count += adopted.len();
        held.into_iter().for_each(|pipe| self.pipes.add(pipe));
        adopted.iter().for_each(|child| self.pipes.connect(child));
        self.newly_adopted.extend(adopted);
        Unadopted { left_running, named: unadopted }
    }
}

#[derive(Debug, Default)]
pub(super) struct Unadopted {
    left_running: Vec<LeftRunning>,
    named: Vec<String>,
}

impl Unadopted {
    pub(super) fn add_to(self, ending: &mut Ending) {
        ending.left_running.extend(self.left_running);
        // A count comes first, because a record keeps only the first few names.
        ending.shortfalls.abandoned_work.splice(..0, self.named);
    }
}
