//! Flipped bits under the real binary, for reads and for a write.

use std::fs;
use std::path::PathBuf;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::fixture::Fixture;
use crate::support::{Ran, column};

const PAGE: usize = 4096;

fn damaged_copy(f: &Fixture, damage: impl FnOnce(&mut [u8])) -> PathBuf {
    let journal = f.copy();
    let mut bytes = fs::read(&journal).unwrap();
    damage(&mut bytes);
    fs::write(&journal, bytes).unwrap();
    journal
}

/// Whether the command refused. It may do that only by naming what is wrong with the journal.
#[track_caller]
fn refused(ran: &Ran) -> bool {
    let cause = ran.json["error"]["details"]["diagnostic_code"].as_str().unwrap_or_default();
    let named = cause.ends_with("_corrupt") || cause == "journal_foreign";
    assert!((ran.code == 0 || named) && !ran.stderr.contains("panicked"), "{ran:?}");
    named
}

fn flip(count: usize, seed: u8) {
    let f = Fixture::new();
    // Otherwise most flips would land in pages that have been freed.
    f.sandbox.ok(["data", "compact"]);
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let (lone, mut noticed) = (f.lone.id.to_string(), 0);
    for _ in 0..count {
        let journal = damaged_copy(&f, |bytes| {
            // Where a page has its structure and its first rows.
            let near_the_start = |&at: &usize| bytes[at] != 0 && at % PAGE < 256;
            let places: Vec<_> = (0..bytes.len()).filter(near_the_start).collect();
            let (at, bit) =
                (places[random.random_range(0..places.len())], random.random_range(0..8));
            println!("bit {bit} of byte {} of page {}", at % PAGE, at / PAGE);
            bytes[at] ^= 1 << bit;
        });
        let inbox = f.on(&journal, &["inbox"]).run();
        let loud = refused(&inbox) || inbox.result()["complete"] == false;
        assert!(loud || f.is_whole(&inbox), "{inbox:?}");

        let answer = f.on(&journal, &["await", &lone]).run();
        assert!(refused(&answer) || answer.result()["outcome"]["content"]["text"] == "answer\n");
        let children = f.children(&journal, f.uncollected.scope);
        let owed = [f.uncollected.id.to_string()];
        assert!(refused(&children) || column(&children.result()["executions"], "id") == owed);
        noticed += usize::from(loud || refused(&f.on(&journal, &["data", "verify"]).run()));
        fs::remove_file(journal).unwrap();
    }
    assert!(noticed > 0);
}

#[test]
fn a_flipped_bit_is_harmless_or_named() {
    flip(24, 1);
}

#[test]
#[ignore = "slow"]
fn exhaustive_flipped_bits_are_harmless_or_named() {
    flip(200, 2);
}

#[test]
fn damage_to_the_list_of_free_pages_is_an_error_and_no_abort() {
    let f = Fixture::new();
    // A leaf of that list has 16-byte keys: a commit's number and a zero. Its values count pages.
    let damage = |page: &mut [u8]| {
        let rows = usize::from(page[2]);
        let (key, value) = (4 + 4 * rows, 4 + 20 * rows);
        if page[0] == 1 && (1..9).contains(&rows) && page[key + 2..key + 16] == [0; 14] {
            page[value + 3] ^= 0x40;
        }
    };
    let journal = || damaged_copy(&f, |bytes| bytes.chunks_mut(PAGE).for_each(damage));
    let lone = f.lone.id.to_string();

    let error = f.on(&journal(), &["dismiss", &lone]).run().error(70, "journal_corrupt");
    assert!(error["message"].as_str().unwrap().contains("too damaged to be written"), "{error}");
    let delivered = f.on(&journal(), &["await", &lone, "--content"]).run();
    assert_eq!(delivered.success().text(), "answer\n");
    assert!(delivered.stderr.contains("not marked collected"), "{delivered:?}");

    let damaged = journal();
    let error = f.on(&damaged, &["data", "verify"]).run().error(70, "journal_corrupt");
    assert!(error["message"].as_str().unwrap().contains("record of free pages"), "{error}");
    f.on(&damaged, &["data", "export"]).run().success();
    let repair = f.sandbox.run_argv(&error["next_actions"][0]["argv"]).result();
    assert_eq!(repair["repaired"], serde_json::json!([]));
    fs::rename(damaged.with_added_extension("salvaged"), &damaged).unwrap();
    f.on(&damaged, &["dismiss", &lone]).run().success();
    f.on(&damaged, &["data", "verify"]).run().success();
}
