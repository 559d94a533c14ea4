//! Carries out the effects that run a check.

use agentctl_guard::Child;
use agentctl_journal::internal::{Ending, Execution};

use super::Executor;
use super::effects::Finished;
use crate::control::owner_note;
use crate::owner::adoption::Orphanage;
use crate::owner::commit::children_that_get_a_turn;
use crate::owner::machine::{AttemptEnd, Event, Role, VerifyEffect, VerifyEvent};
use crate::owner::output::OutputSink;
use crate::owner::{check, repair};
use crate::workspace::{CheckedFiles, FilesAfterCheck};

/// What one step of verifying leaves for a later one.
#[derive(Default)]
pub(super) struct Findings {
    /// The children for whose sake the check is left to an automatic turn.
    pub deferred_for: Vec<Child>,
    files: Option<CheckedFiles>,
}

impl Executor {
    pub(super) fn verify(
        &mut self,
        effect: VerifyEffect,
        work: &Execution,
        orphanage: &mut Orphanage,
    ) {
        let call = &self.owner.call;
        let work = work.clone();
        match effect {
            VerifyEffect::LookAhead(result) => self.jobs.start(move || {
                let deferred_for = children_that_get_a_turn(call, &work, &result);
                let event = VerifyEvent::LookedAhead { is_last_turn: deferred_for.is_empty() };
                Finished::Verification(event, Findings { deferred_for, files: None })
            }),
            VerifyEffect::NoteFiles => {
                let interrupt = self.new_job_interrupt();
                self.jobs.start(move || {
                    let files = CheckedFiles::note(call, &work, &|| interrupt.raised().is_some());
                    let event = VerifyEvent::FilesNoted(files.as_ref().map(|it| it.tree().clone()));
                    Finished::Verification(event, Findings { files, ..Findings::default() })
                });
            }
            VerifyEffect::SpawnCheck => self.spawn_check(&work, orphanage),
            VerifyEffect::CompareFiles => {
                let before = self.verification.files.take();
                self.jobs.start(move || {
                    let files = before.map_or(FilesAfterCheck::Same, |it| it.compare(call, &work));
                    Finished::Event(Event::Verify(VerifyEvent::FilesCompared(files)))
                });
            }
            VerifyEffect::AskForRepair { how } => self.input = repair::input(call, &work, &how),
        }
    }

    fn spawn_check(&mut self, work: &Execution, orphanage: &mut Orphanage) {
        let call = &self.owner.call;
        self.leave_collectors_behind(work);
        // A repair is sent to this log, so it must hold no failure that has been mended since.
        check::remove_log(call, work);
        orphanage.disown_earlier_orphans();
        let mut process = match check::spawn(call, work) {
            Ok(process) => process,
            Err(failure) => {
                let end = AttemptEnd { ending: Ending::failed(failure), ..AttemptEnd::default() };
                return self.events.push_back(Event::AttemptEnded(Box::new(end)));
            }
        };
        owner_note::write(self.lock(), process.spawned_id());
        process.spawned_id().into_iter().for_each(|pid| orphanage.note_spawned(pid));
        process.sink = Some(OutputSink::for_check(call, work, self.take_logs(work)));
        process.is_check = true;
        self.process = Some(process);
        self.events.push_back(Event::Spawned(Role::Check));
    }
}
