use std::collections::BTreeSet;
use std::fs;

use agentctl_journal::internal::*;
use agentctl_journal::{Error, Journal};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::fixture::*;

fn salvaged(fixture: &Fixture, source: &Journal) -> (Journal, Salvage) {
    let to = fixture.path("salvaged");
    let _ = fs::remove_file(&to);
    let report = salvage(source, &to, day(9), &Progress::default()).unwrap();
    (Journal::at(to), report)
}

fn salvaged_bytes(fixture: &Fixture, bytes: &[u8]) -> (Journal, Salvage) {
    fs::write(fixture.path("damaged"), bytes).unwrap();
    let result = salvaged(fixture, &Journal::at(fixture.path("damaged")));
    assert!(fs::read(fixture.path("damaged")).unwrap() == bytes, "the source was written to");
    result
}

fn repairs(report: &Salvage, of: ExecutionId) -> Vec<RepairKind> {
    report.repairs.iter().filter(|repair| repair.execution_id == of).map(|r| r.kind).collect()
}

#[test]
fn a_sound_journal_is_copied_as_it_is() {
    let (fixture, _) = Fixture::varied();
    let (copy, report) = salvaged(&fixture, &fixture.journal);
    assert_eq!(rows(&copy), rows(&fixture.journal));
    assert_eq!(report, Salvage { executions: 5, open: 2, host_kept: true, ..Salvage::default() });
}

#[test]
fn whichever_row_is_ruined_no_execution_is_dropped_and_no_open_one_closed() {
    let (fixture, open) = Fixture::varied();
    let (all, sound) = (ids(&fixture.journal), rows(&fixture.journal));
    let indexes =
        [Table::Members, Table::Scopes, Table::Open, Table::ByTime, Table::SubscriptionIds];
    for ((table, key), body) in sound.iter().filter(|((table, _), _)| *table != Table::Meta) {
        write(&fixture.journal, |transaction| transaction.put_body(*table, key, b"{").unwrap());
        let (copy, report) = salvaged(&fixture, &fixture.journal);
        write(&fixture.journal, |transaction| transaction.put_body(*table, key, body).unwrap());

        assert_eq!(ids(&copy), all, "{table:?}");
        assert!(open_ids(&copy).is_superset(&open), "{table:?}");
        assert!(!report.unreadable.is_empty() || !report.repairs.is_empty(), "{table:?}");
        for key in ["spent", "live"].map(|key| key.parse().unwrap()) {
            assert!(read(&copy, |snapshot| snapshot.keyed_request(&key)).is_some(), "{table:?}");
        }
        if indexes.contains(table) {
            assert_eq!(rows(&copy), sound, "{table:?}");
        }
    }
}

#[test]
fn whichever_page_is_zeroed_open_work_stays_open() {
    let (mut fixture, open) = Fixture::varied();
    compact(&fixture.journal, &Progress::default()).unwrap();
    let sound = fixture.settle();
    let mut harmful = 0;
    for page in (0..sound.len()).step_by(4096) {
        let mut bytes = sound.clone();
        bytes[page..][..4096].fill(0);
        if bytes != sound {
            let (copy, report) = salvaged_bytes(&fixture, &bytes);
            assert!(open_ids(&copy).is_superset(&open), "page at {page}: {report:?}");
            harmful += usize::from(!report.unreadable.is_empty());
        }
    }
    assert!(harmful >= Table::ALL.len(), "{harmful}");
}

#[test]
fn records_are_found_without_the_header_and_expired_ones_stay_expired() {
    let (mut fixture, open) = Fixture::varied();
    let host = read(&fixture.journal, |snapshot| snapshot.host());
    let (all, mut bytes) = (ids(&fixture.journal), fixture.settle());
    bytes[..4096].fill(0);
    let (copy, report) = salvaged_bytes(&fixture, &bytes);
    assert_eq!((ids(&copy), open_ids(&copy)), (all, open));
    assert_eq!(read(&copy, |snapshot| snapshot.host()), host);
    assert!(report.unreadable[0].to_string().contains("header"));
}

#[test]
fn a_truncated_file_gives_what_it_still_holds() {
    let mut fixture = Fixture::new();
    fixture.on(0, |history| (0..100).for_each(|_| _ = history.ended(in_session)));
    compact(&fixture.journal, &Progress::default()).unwrap();
    let bytes = fixture.settle();
    let (copy, report) = salvaged_bytes(&fixture, &bytes[..bytes.len() / 2 + 100]);
    assert!(!report.unreadable.is_empty() && report.executions > 0);
    assert_eq!(open_ids(&copy), ids(&copy));
}

#[test]
fn an_acknowledgement_that_the_open_index_contradicts_is_dropped() {
    let fixture = Fixture::new();
    let execution_id = fixture.on(0, |history| history.ended(alone));
    let source = AcknowledgementSource::Await;
    let forged = Acknowledgement { execution_id, source, acknowledged_at: day(1) };
    write(&fixture.journal, |transaction| transaction.put(&forged).unwrap());
    let (copy, report) = salvaged(&fixture, &fixture.journal);
    assert_eq!(open_ids(&copy), BTreeSet::from([execution_id]));
    assert_eq!(repairs(&report, execution_id), [RepairKind::Reopened]);
}

#[test]
fn a_lost_answer_does_not_pass_for_an_empty_one() {
    let fixture = Fixture::new();
    let [no_answer, no_outcome] = fixture.on(0, |history| [(); 2].map(|()| history.ended(alone)));
    write(&fixture.journal, |transaction| {
        transaction.remove(Table::Answers, &no_answer.key()).unwrap();
        transaction.remove(Table::Outcomes, &no_outcome.key()).unwrap();
    });
    let (copy, report) = salvaged(&fixture, &fixture.journal);
    let outcome = |id| read(&copy, |snapshot| snapshot.outcome(&snapshot.execution(id)?));
    assert_eq!(repairs(&report, no_answer), [RepairKind::OutcomeLost]);
    assert_eq!(outcome(no_answer).failure.unwrap().code, FailureCode::ResultExtractionFailed);
    assert_eq!(repairs(&report, no_outcome), [RepairKind::OutcomeRebuilt]);
    let kept = outcome(no_outcome);
    assert!(read(&copy, |snapshot| snapshot.answer(&kept)).starts_with(b"an answer"));
}

#[test]
fn a_stand_in_keeps_a_lost_turn_in_its_session_and_its_children_attached() {
    let fixture = Fixture::new();
    let (first, lost, last, child) = fixture.on(0, |history| {
        let first = history.closed(alone);
        let lost = history.ended(both(continuing(first), in_session));
        (first, lost, history.closed(continuing(lost)), history.launch(child_of(lost)))
    });
    write(&fixture.journal, |transaction| {
        transaction.remove(Table::Executions, &lost.key()).unwrap()
    });
    let (copy, report) = salvaged(&fixture, &fixture.journal);
    let stand_in = read(&copy, |snapshot| snapshot.execution(lost));
    assert_eq!((stand_in.first_turn(), stand_in.superseded_by), (first, Some(last)));
    assert_eq!((stand_in.scope, stand_in.state), (session().scope(), State::Completed));
    assert!(repairs(&report, lost).contains(&RepairKind::RecordLost));
    assert_eq!(repairs(&report, child), []);
    assert_eq!(open_ids(&copy), BTreeSet::from([lost, child]));
}

#[test]
fn what_is_not_a_damaged_journal_is_refused() {
    let fixture = Fixture::new();
    fs::write(fixture.path("foreign"), "x".repeat(10_000)).unwrap();
    write(&fixture.journal, |transaction| transaction.put(&Format { version: 3 }).unwrap());
    let files = fixture.files();
    let attempt = |from: &str, to: &str| {
        salvage(&Journal::at(fixture.path(from)), &fixture.path(to), day(0), &Progress::default())
    };
    assert!(matches!(attempt("foreign", "new"), Err(CopyError::Journal(Error::Foreign))));
    assert!(matches!(attempt("none", "new"), Err(CopyError::Journal(Error::Missing))));
    assert!(matches!(
        attempt("journal.redb", "new"),
        Err(CopyError::Journal(Error::NewerFormat(3)))
    ));
    assert!(matches!(attempt("journal.redb", "journal.redb"), Err(CopyError::Exists(_))));
    assert_eq!(fixture.files(), files);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Default::default()
    })]

    /// Most flips go near the start of a page, where its structure is.
    #[test]
    fn open_work_stays_open_whichever_bits_flip(
        flips in vec((any::<Index>(), prop_oneof![3 => 0..64usize, 1 => 0..4096usize], 0..8u8), 1..4),
    ) {
        let (mut fixture, mut open) = Fixture::varied();
        fixture.on(3, |history| (0..20).for_each(|_| _ = history.closed(in_session)));
        open.insert(fixture.on(3, |history| history.ended(in_session)));
        let mut bytes = fixture.settle();
        let used: Vec<usize> = (0..bytes.len()).step_by(4096).filter(|&at| bytes[at] != 0).collect();
        for (page, at, bit) in flips {
            bytes[used[page.index(used.len())] + at] ^= 1u8 << bit;
        }
        let (copy, report) = salvaged_bytes(&fixture, &bytes);
        prop_assert!(open_ids(&copy).is_superset(&open), "{report:?}");
        prop_assert_eq!(ids(&copy), ids(&fixture.journal), "{:?}", report);
    }
}
