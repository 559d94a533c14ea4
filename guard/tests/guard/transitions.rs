//! What an owner records before its exit, and what format 1 had in its place.

use std::fs;
use std::time::Duration;

use agentctl_guard::internal::{TurnProgress, record_progress};
use agentctl_journal::internal::{
    Event, EventKind, Execution, FailureCode, State, StoredPhase, WaitingFor,
};

use crate::world::*;

#[test]
fn each_transition_has_one_event_however_often_it_is_written() {
    let mut world = World::new();
    let request = agentctl_guard::internal::Request::new(draft(None));
    let id = request.draft.id;
    let (_, _, lock) = request.admit_as_owner(&world.journal, |_| {}).unwrap();
    world.owners.insert(id, lock.unwrap());
    let record_twice = |progress: &TurnProgress| {
        record_progress(&world.journal, id, progress).unwrap();
        let first = world.execution(id);
        record_progress(&world.journal, id, progress).unwrap();
        assert_eq!(world.execution(id), first);
        first
    };

    let running = Some(StoredPhase::Running { since: noon() });
    let mut progress = TurnProgress {
        phase: running,
        started_at: Some(noon()),
        attention: Some("May I?".into()),
        ..TurnProgress::default()
    };
    assert_eq!(record_twice(&progress).state, State::Attention);

    let until = Some(noon().after(Duration::from_secs(5)));
    progress.phase = Some(StoredPhase::Waiting { reason: WaitingFor::Retry, since: noon(), until });
    progress.attempts.push(failure(FailureCode::NonzeroExit).attempt(noon(), noon(), 0));
    progress.attention = None;
    let waiting = record_twice(&progress);
    assert_eq!(waiting.waiting_for(), Some(WaitingFor::Retry));
    assert_eq!(waiting.retry_at, until);
    assert_eq!(waiting.attention, None);

    progress.phase = running;
    let again = record_twice(&progress);
    assert_eq!(again.state, State::Running);
    assert_eq!(again.retry_at, None);

    let journal = &world.journal;
    let events = journal.read(journal.busy_deadline(), |it| it.list::<Event>(&id.key())).unwrap();
    let kinds: Vec<_> = events.iter().map(|event| event.kind).collect();
    use EventKind::{Attention, Created, Retry, Started};
    assert_eq!(kinds, [Created, Started, Attention, Retry]);
}

#[test]
fn a_record_without_a_phase_still_says_what_it_waits_for() {
    let waiting = Execution { state: State::Waiting, ..draft(None) };
    assert_eq!(waiting.waiting_for(), Some(WaitingFor::Slot));
    let mut held = Execution { held_until: Some(noon()), ..waiting.clone() };
    assert_eq!(held.waiting_for(), Some(WaitingFor::Children));
    let retried = Execution { retry_at: Some(noon()), ..waiting };
    assert_eq!(retried.waiting_for(), Some(WaitingFor::Retry));

    held.enter(StoredPhase::waiting_for_slot(noon()));
    assert_eq!(held.waiting_for(), Some(WaitingFor::Slot));
}

/// The file was written by the release 7f3b194, and is never regenerated.
#[test]
fn an_outcome_that_was_kept_in_format_1_is_read_whole() {
    let world = World::new();
    let files = world.journal.side_files();
    let id = "exec-detail-tilt-false-ripple-slim-decide".parse().unwrap();
    fs::create_dir_all(files.spares()).unwrap();
    fs::write(files.spare(id), include_bytes!("format-1.spare")).unwrap();

    assert_eq!(files.spare_record(id).unwrap().state, State::Starting);
    assert_eq!(files.uncommitted(id).unwrap().diagnostic_code, "journal_full");
    let kept = files.kept_outcome(id).unwrap().unwrap();
    assert!(kept.is_whole && kept.result.started_at.is_some());
    assert_eq!(kept.result.ending.native_exit_code, Some(3));
    assert_eq!(kept.result.ending.answer.unwrap().bytes, b"kept\n");
}
