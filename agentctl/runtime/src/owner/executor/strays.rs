//! What an execution does about the processes that it leaves, and how an adopted one begins.

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Execution;

use super::effects::Finished;
use super::{Executor, Owner};
use crate::owner::adoption::{Adopted, HeldPipe, Orphanage};
use crate::owner::machine::{AttemptEnd, Event, Sighting};
use crate::owner::output::{Logs, OutputSink};
use crate::owner::parent_watch::ParentWatch;
use crate::owner::process::Process;
use crate::owner::spawn::Input;

impl Executor {
    pub(in crate::owner) fn adopting(owner: &'static Owner, adopted: Adopted) -> Self {
        let Adopted { execution, lock, origin, stray } = adopted;
        let mut process = Process::adopt(stray, origin);
        let logs = Logs::new(&owner.call, &execution);
        process.sink = Some(OutputSink::new(&owner.call, &execution, process.stdout_kind(), logs));
        let mut executor =
            Self::new(owner, ParentWatch::new(Vec::new()), lock, Input::default(), None);
        executor.process = Some(process);
        executor
    }

    /// While its process runs: the turn from which that comes, and the execution's own ID.
    pub(in crate::owner) fn running(
        &mut self,
        work: &Execution,
    ) -> Option<(ExecutionId, ExecutionId)> {
        let process = self.process.as_mut()?;
        (!process.has_exited()).then_some((process.origin.turn, work.id))
    }

    /// What a probe leaves is not the work's doing.
    pub(super) fn has_strays(&self, work: &Execution, orphanage: &Orphanage) -> bool {
        let Some(process @ Process { sink: Some(_), .. }) = &self.process else { return false };
        orphanage.strays(&self.owner.call, work, &process.origin).next().is_some()
    }

    /// The work may make new orphans while it is being stopped, so this is repeated.
    pub(super) fn add_strays_to_stop(&mut self, work: &Execution, orphanage: &Orphanage) {
        let call = &self.owner.call;
        let Some(Process { groups: Some(groups), stops_strays, is_check, origin, .. }) =
            &mut self.process
        else {
            return;
        };
        if *stops_strays {
            groups.add_trees(orphanage.strays_to_stop(call, work, origin));
        } else if *is_check {
            groups.add_trees(orphanage.strays_of_check(call, work, origin));
        }
    }

    pub(super) fn adopt_commands(&mut self, commands: Vec<Sighting>, orphanage: &mut Orphanage) {
        let call = &self.owner.call;
        let Some(process) = &self.process else { return };
        let survey = orphanage.begin_command_survey(&process.origin);
        self.jobs.start(move || Finished::CommandSurvey(survey.carry_out(call, commands)));
    }

    /// The children are recorded before the attempt ends, so that the exit check finds them.
    pub(super) fn adopt_strays(
        &mut self,
        work: &Execution,
        mut process: Process,
        mut end: Box<AttemptEnd>,
        orphanage: &mut Orphanage,
    ) {
        let call = &self.owner.call;
        process.unadopted.drain(..).for_each(|it| it.add_to(&mut end.ending));
        let held_pipes = process.take_held_pipes();
        let Some(survey) = orphanage.begin_survey(call, work, &process.origin) else {
            held_pipes.into_iter().for_each(HeldPipe::discard_the_rest);
            return self.events.push_back(Event::AttemptEnded(end));
        };
        self.jobs.start(move || Finished::Survey(survey.carry_out(call), held_pipes, end));
    }
}
