//! Carries out the effects of the wait for a CLI's background commands.

use agentctl_harness::BackgroundCommand;
use agentctl_journal::internal::Execution;

use super::Executor;
use super::effects::Finished;
use crate::owner::background;
use crate::owner::machine::{Event, Sighting};
use crate::owner::process::Process;

impl Executor {
    pub(super) fn look_at_background(
        &mut self,
        work: &Execution,
        commands: Vec<BackgroundCommand>,
    ) {
        let cli_pid = self.process.as_ref().and_then(Process::spawned_id);
        let cli_pid = cli_pid.expect("only a spawned CLI has background commands");
        let call = &self.owner.call;
        let harness = work.adapter.clone();
        self.jobs.start(move || {
            let sightings = background::look(cli_pid, &harness, commands);
            // A config that has been broken since the launch must not cost the commands their time.
            let delegation = call.settings().map(|it| it.profile.delegation).unwrap_or_default();
            let limit = delegation.hold_for_adopted();
            Finished::Event(Event::BackgroundSeen { sightings, limit })
        });
    }

    pub(super) fn announce_wait(&mut self, commands: &[BackgroundCommand]) {
        if let Some(sink) = self.process.as_mut().and_then(|process| process.sink.as_mut()) {
            sink.announce_wait(commands);
        }
    }

    pub(super) fn stop_waiting(&mut self, servers: &[Sighting]) {
        let was_asked = self.process.as_mut().is_some_and(|it| it.stop_waiting(servers));
        self.events.push_back(Event::WaitStopped { was_asked });
    }
}
