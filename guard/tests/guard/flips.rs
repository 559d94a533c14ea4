//! One bit of the file is flipped. Each answer must then be the same, or no answer.
//!
//! Writes to a damaged file are tried on the binary, since redb can abort the process in one.

use std::fmt::Debug;
use std::fs;

use agentctl_guard::internal::*;
use agentctl_journal::internal::*;
use agentctl_journal::{Error, Journal};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::world::*;

const PAGE: usize = 4096;

struct Specimen {
    world: World,
    bytes: Vec<u8>,
    parent: ExecutionId,
    /// The child that the last commit recorded.
    last: ExecutionId,
}

impl Specimen {
    /// Has enough rows for branch pages, and is left as a command that exits leaves it.
    fn new() -> Self {
        let mut world = World::new();
        let parent = world.launch(None);
        let keyed = |n: u32| Execution {
            request_key: Some(n.to_string().parse().unwrap()),
            caller: Some(session("a")),
            ..draft(n.is_multiple_of(2).then_some(parent))
        };
        let results = world.results((0..24).map(keyed));
        world.acknowledge(&results[3..]);
        // Otherwise most flips would land in pages that have been freed.
        compact(&world.journal, &Progress::default()).unwrap();
        let last = world.launch(Some(parent));
        let bytes = fs::read(world.journal.path()).unwrap();
        world.journal = Journal::at(world.journal.path());
        Self { world, bytes, parent, last }
    }

    fn restore(&mut self, flipped_bit: Option<usize>) {
        self.world.journal = Journal::at(self.world.journal.path());
        let mut bytes = self.bytes.clone();
        flipped_bit.inspect(|bit| bytes[bit / 8] ^= 1 << (bit % 8));
        fs::remove_file(self.world.journal.path()).unwrap();
        fs::write(self.world.journal.path(), bytes).unwrap();
    }

    fn answers(&self) -> Vec<Option<String>> {
        fn shown<T: Debug, E>(answer: Result<T, E>) -> Option<String> {
            answer.ok().map(|answer| format!("{answer:?}"))
        }
        let (world, journal) = (&self.world, &self.world.journal);
        let by = journal.busy_deadline();
        let newest_first = |snapshot: &Snapshot<'_>| {
            snapshot.newest_first()?.map(|found| Ok(found?.id)).collect::<Result<Vec<_>, Error>>()
        };
        vec![
            shown(world.children(Scope::Execution(self.parent), unhurried())),
            shown(world.children(session("a").scope(), unhurried())),
            shown(world.inbox(unhurried()).ok().filter(|inbox| inbox.complete).ok_or(())),
            shown(journal.read(by, |snapshot| snapshot.find(self.last))),
            shown(journal.read(by, |snapshot| snapshot.keyed_request(&"7".parse().unwrap()))),
            shown(journal.read(by, newest_first)),
        ]
    }

    /// Returns how many of the flips were noticed.
    fn survive(&mut self, bits: impl IntoIterator<Item = usize>) -> usize {
        self.restore(None);
        let truth = self.answers();
        assert!(truth.iter().all(Option::is_some));
        let noticed = |&bit: &usize| {
            self.restore(Some(bit));
            let found = self.answers();
            for (found, truth) in found.iter().zip(&truth) {
                assert!(found.is_none() || found == truth, "bit {bit}: {found:?}, not {truth:?}");
            }
            found != truth
        };
        bits.into_iter().filter(noticed).count()
    }

    /// Bits of pages that hold something. Half are near the start, where a page has its structure.
    fn random_bits(&self, count: usize, seed: u8) -> Vec<usize> {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let used =
            |(page, bytes): (usize, &[u8])| Some((page, bytes.iter().rposition(|&b| b != 0)? + 1));
        let pages: Vec<_> = self.bytes.chunks(PAGE).enumerate().filter_map(used).collect();
        let bit = |n: usize| {
            let (page, used) = pages[random.random_range(0..pages.len())];
            let span = if n.is_multiple_of(2) { used } else { 96 };
            page * PAGE * 8 + random.random_range(0..span * 8)
        };
        (0..count).map(bit).collect()
    }
}

#[test]
fn no_flip_in_the_headers_flags_undoes_the_last_commit() {
    const FLAGS: usize = 9;
    let mut specimen = Specimen::new();
    for bit in FLAGS * 8..(FLAGS + 1) * 8 {
        assert_eq!(specimen.survive([bit]), 0);
        let parent = specimen.parent;
        let mut exit = Exit { limits: unhurried(), ..Exit::new(parent, Ending::default()) };
        let ended = specimen.world.commit(&mut exit).execution;
        assert_eq!(alarm(&ended).unwrap().children.last().unwrap().id, specimen.last);
    }
}

#[test]
fn a_flipped_bit_never_changes_an_answer() {
    let mut specimen = Specimen::new();
    assert!(specimen.survive(specimen.random_bits(80, 1)) > 0);
}

#[test]
#[ignore = "slow"]
fn exhaustive_flips_never_change_an_answer() {
    let mut specimen = Specimen::new();
    assert!(specimen.survive(specimen.random_bits(1500, 2).into_iter().chain(0..64 * 8)) > 0);
}

/// On some of these redb panics, and then again for each table that the write has open.
#[test]
fn a_damaged_catalog_fails_a_write_without_aborting_it() {
    let mut specimen = Specimen::new();
    let sound = specimen.bytes.clone();
    // In a page of the catalog, the last name of a type ends the entry of the last table.
    let end = |(page, bytes): (usize, &[u8])| {
        Some(page * PAGE + bytes.windows(5).rposition(|name| name == b"&[u8]")?)
    };
    let ends: Vec<_> = sound.chunks(PAGE).enumerate().filter_map(end).collect();
    let is_refused = |back: &usize| {
        specimen.bytes.clone_from(&sound);
        ends.iter().for_each(|end| specimen.bytes[end - back] ^= 0x80);
        specimen.restore(None);
        let written = specimen.world.journal.write(|transaction| {
            transaction.entry(transaction.execution(specimen.last)?)?;
            transaction.check_count(Table::Tombstones)
        });
        matches!(written, Err(Error::Damaged(_)))
    };
    // The byte that says what kind of table it is lies about this far back.
    assert!((66..76).filter(is_refused).count() > 0);
}
