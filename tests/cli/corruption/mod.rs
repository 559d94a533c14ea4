//! Rows that are wrong, most of them under a good seal. None may pass for "nothing outstanding".

mod fixture;
mod flips;
mod rows;

use std::fs;

use agentctl_journal::internal::{
    Acknowledgement, AcknowledgementSource, Digest, Member, OpenWork, ScopeCount, State, Table,
    Table::*,
};
use serde_json::{Value, json};

use self::fixture::{Fixture, Inbox::*, Work};
use self::rows::{Place, Rows, tamper};

const NOON: &str = "2026-01-31T12:00:00Z";

fn acknowledgement(of: Work) -> Acknowledgement {
    let (source, acknowledged_at) = (AcknowledgementSource::Await, NOON.parse().unwrap());
    Acknowledgement { execution_id: of.id, source, acknowledged_at }
}

fn tombstone(of: Work) -> Value {
    json!({"execution_id": of.id, "input_digest": Digest::of(b""), "expired_at": NOON})
}

#[test]
fn valid_tombstones_and_unknown_members_pass() {
    let f = Fixture::new();
    f.sound(|rows| {
        let [compact, full] = [f.compact, f.full].map(|work| rows.json(&work.row(Tombstones)));
        assert_eq!((compact.get("scope"), compact.get("key")), (None, None));
        assert_eq!((&full["scope"], &full["key"]), (&json!(f.full.scope), &json!("k")));
    });
    f.sound(|rows| {
        for (work, tables) in [
            (f.compact, &[Tombstones][..]),
            (f.full, &[Tombstones]),
            (f.uncollected, &[Executions, Outcomes]),
        ] {
            let later = r#""later":{"scope":null,"list":[{"a":1},{"a":2}]}"#;
            tables.iter().for_each(|&table| rows.append(&work.row(table), later));
        }
    });
}

#[test]
fn a_wrong_acknowledgement_is_damage() {
    let f = Fixture::new();
    // A body is a time, in eight bytes, and a source.
    let edits: [fn(&Rows, &Place); 5] = [
        |rows, row| rows.forge(row, "\0\x06\0\0\0\0\0\0guessed"),
        |rows, row| rows.forge(row, "\0\x06\0\0\0\0\0\0await "),
        |rows, row| rows.forge(row, "\0\0\0\0\0\0\0\0await"),
        |rows, row| rows.forge(row, "await"),
        |rows, row| rows.break_seal(row),
    ];
    f.sound(|rows| rows.forge(&f.retained.row(Acknowledgements), "\0\x06\0\0\0\0\0\0await"));
    for edit in edits {
        let on = |work: Work| move |rows: &Rows| edit(rows, &work.row(Acknowledgements));
        f.damaged(f.collected_sibling, BlamesTheParent, on(f.collected_sibling));
        f.damaged(f.retained, AcknowledgementCorrupt, on(f.retained));
    }
    let row = f.collected.row(Acknowledgements);
    f.damaged(f.collected, Unchanged, |rows| rows.break_seal(&row));
    f.miscounted(f.collected, BlamesTheParent, |rows| rows.remove(&row));
    let row = f.lone_collected.row(Acknowledgements);
    f.miscounted(f.lone_collected, AcknowledgementCorrupt, |rows| rows.remove(&row));
}

#[test]
fn a_forged_acknowledgement_closes_nothing() {
    let f = Fixture::new();
    for (work, inbox) in [
        (f.uncollected, BlamesTheParent),
        (f.covered, BlamesTheParent),
        (f.pending, AcknowledgementCorrupt),
        (f.lone, AcknowledgementCorrupt),
    ] {
        let row = work.row(Acknowledgements);
        f.miscounted(work, inbox, |rows| rows.put(&acknowledgement(work)));
        f.damaged(work, inbox, |rows| rows.copy(&f.collected.row(Acknowledgements), &row));
    }
    // With its open row gone too, only the counts are left to tell.
    f.damaged(f.lone, AcknowledgementCorrupt, |rows| {
        rows.put(&acknowledgement(f.lone));
        rows.remove(&f.lone.row(Open));
    });
}

#[test]
fn a_member_without_a_sound_record_is_damage() {
    let f = Fixture::new();
    for (work, inbox) in [
        (f.uncollected, BlamesTheParent),
        (f.collected, BlamesTheParent),
        (f.covered, BlamesTheParent),
        (f.retained, Corrupt),
        (f.lone, Corrupt),
    ] {
        f.miscounted(work, inbox, |rows| rows.remove(&work.row(Executions)));
    }
    let (work, row) = (f.uncollected, &f.uncollected.row(Executions));
    f.damaged(work, BlamesTheParent, |rows| rows.break_seal(row));
    f.damaged(work, BlamesTheParent, |rows| rows.set(row, "id", work.stranger().id));
    f.damaged(work, BlamesTheParent, |rows| rows.set(row, "scope", f.collected.scope));
    f.damaged(work, BlamesTheParent, |rows| rows.set(row, "state", "paused"));
    f.damaged(work, BlamesTheParent, |rows| rows.unset(row, "terminal_at"));
    f.damaged(work, BlamesTheParent, |rows| rows.forge(row, format!("{} x", rows.json(row))));
    f.damaged(work, BlamesTheParent, |rows| rows.set(row, "name", "n".repeat(1 << 20)));
}

#[test]
fn a_tombstone_that_does_not_account_for_its_member_is_damage() {
    let f = Fixture::new();
    let (compact, full) = (&f.compact.row(Tombstones), &f.full.row(Tombstones));
    let damaged = |edit: &dyn Fn(&Rows)| f.damaged(f.full, Corrupt, edit);

    damaged(&|rows| rows.set(compact, "execution_id", f.full.id));
    damaged(&|rows| rows.set(full, "scope", f.collected.scope));
    damaged(&|rows| rows.set(full, "key", "another"));
    damaged(&|rows| rows.set(full, "input_digest", Digest::of(b"other inputs")));
    damaged(&|rows| rows.break_seal(compact));
    for half in ["scope", "key"] {
        damaged(&|rows| rows.unset(full, half));
        for nothing in [json!(null), json!("")] {
            damaged(&|rows| rows.set(full, half, &nothing));
            damaged(&|rows| rows.set(compact, half, &nothing));
        }
    }
    damaged(&|rows| ["scope", "key"].iter().for_each(|half| rows.set(full, half, json!(null))));
    f.miscounted(f.compact, Corrupt, |rows| rows.remove(compact));
    f.miscounted(f.full, Corrupt, |rows| rows.remove(&Place(RequestKeys, b"k".into())));
}

#[test]
fn a_malformed_tombstone_is_damage() {
    let f = Fixture::new();
    let (compact, full) = (&f.compact.row(Tombstones), &f.full.row(Tombstones));
    let damaged = |edit: &dyn Fn(&Rows)| f.damaged(f.full, Corrupt, edit);

    for row in [compact, full] {
        damaged(&|rows| rows.unset(row, "input_digest"));
        damaged(&|rows| rows.repeat(row, "execution_id"));
        damaged(&|rows| rows.repeat(row, "Input_Digest"));
        damaged(&|rows| rows.append(row, r#""later":[{"a":1,"a":1}]"#));
    }
    damaged(&|rows| rows.append(full, r#""later":{"deep":{"name":1,"NAME":2}}"#));
    damaged(&|rows| rows.repeat(full, "SCOPE"));
    let (hex, upper) = ("a".repeat(64), "A".repeat(64));
    let (short, not_hex) = (format!("sha256:{}", &hex[1..]), format!("sha256:{}g", &hex[1..]));
    for digest in [
        json!(null),
        json!(""),
        json!(hex),
        json!(format!("sha256:{upper}")),
        json!(short),
        json!(not_hex),
    ] {
        damaged(&|rows| rows.set(compact, "input_digest", &digest));
    }
}

#[test]
fn a_tombstone_cannot_hide_work() {
    let f = Fixture::new();
    for (work, inbox) in [
        (f.uncollected, BlamesTheParent),
        (f.collected, BlamesTheParent),
        (f.covered, BlamesTheParent),
        (f.pending, Corrupt),
    ] {
        f.miscounted(work, inbox, |rows| rows.forge(&work.row(Tombstones), tombstone(work)));
    }
    f.miscounted(f.uncollected, BlamesTheParent, |rows| {
        rows.forge(&f.uncollected.row(Tombstones), tombstone(f.uncollected));
        rows.remove(&f.uncollected.row(Executions));
    });
}

#[test]
fn an_index_row_that_is_dropped_is_damage() {
    let f = Fixture::new();
    for (work, inbox) in
        [(f.uncollected, BlamesTheParent), (f.covered, BlamesTheParent), (f.pending, Corrupt)]
    {
        for tables in [&[Members][..], &[Open], &[Scopes], &[Members, Open]] {
            f.miscounted(work, inbox, |rows| {
                tables.iter().for_each(|&t| rows.remove(&work.row(t)))
            });
        }
    }
    f.miscounted(f.collected, BlamesTheParent, |rows| rows.remove(&f.collected.row(Members)));
    f.miscounted(f.lone, Corrupt, |rows| rows.remove(&f.lone.row(Open)));
    // A whole scope, so that no row of it is left to disagree with another.
    let forget =
        |rows: &Rows| [Members, Open, Scopes].iter().for_each(|&t| rows.remove(&f.covered.row(t)));
    f.damaged(f.covered, Corrupt, forget);
    // Nor may a launch start that scope's count afresh, and so make it look whole.
    let journal = f.copy();
    tamper(&journal, forget);
    let launch = f.on(&journal, &["run", "--detach", "--", "true"]);
    let launched = launch.env("AGENTCTL_EXECUTION_ID", f.covered.scope.to_string()).run();
    f.children(&journal, f.covered.scope).error(70, "journal_corrupt");
    launched.error(70, "journal_corrupt");
}

#[test]
fn an_index_row_that_is_added_or_altered_is_damage() {
    let f = Fixture::new();
    let index = |rows: &Rows, table: Table, Work { id: execution_id, scope }| {
        let (state, created_at) = (State::Completed, NOON.parse().unwrap());
        match table {
            Members => rows.put(&Member { scope, execution_id }),
            _ => rows.put(&OpenWork { scope, execution_id, state, created_at, parent: None }),
        }
    };
    let misfiled = Work { scope: f.collected.scope, ..f.lone };
    for table in [Members, Open] {
        for work in [f.collected.stranger(), misfiled] {
            f.miscounted(work, BlamesTheParent, |rows| index(rows, table, work));
        }
    }
    f.miscounted(f.collected, BlamesTheParent, |rows| index(rows, Open, f.collected));
    f.miscounted(f.lone, Corrupt, |rows| index(rows, Open, f.lone.stranger()));
    let alterations: [fn(&mut OpenWork); 2] = [
        |row| row.state = State::Failed,
        |row| row.parent.as_mut().unwrap().created_at = NOON.parse().unwrap(),
    ];
    for alter in alterations {
        f.damaged(f.covered, BlamesTheParent, |rows| {
            let mut row = rows.record(&f.covered.row(Open));
            alter(&mut row);
            rows.put(&row);
        });
    }
    let miscount = ScopeCount { scope: f.covered.scope, members: 2 };
    f.damaged(f.covered, BlamesTheParent, |rows| rows.put(&miscount));
    for table in [Members, Open, Scopes] {
        f.damaged(f.covered, BlamesTheParent, |rows| rows.break_seal(&f.covered.row(table)));
    }
    f.damaged(f.lone, Corrupt, |rows| rows.break_seal(&f.lone.row(Open)));
    f.damaged(f.lone, Corrupt, |rows| rows.break_seal(&Place(Meta, b"counts".into())));
}

#[test]
fn nothing_is_deleted_or_delivered_on_the_word_of_damage() {
    let f = Fixture::new();
    let journal = f.copy();
    tamper(&journal, |rows| {
        rows.break_seal(&f.collected.row(Acknowledgements));
        rows.forge(&f.lone.row(Answers), "another answer");
    });
    let bytes = fs::read(&journal).unwrap();
    let (lone, scope) = (f.lone.id.to_string(), f.collected.scope.to_string());
    for words in [
        &["data", "cleanup", "--before", "9000-01-01T00:00:00Z", "--plan"][..],
        &["data", "compact"],
        &["await", &lone],
        &["result", &lone],
        &["await", "--children", "--execution", &scope],
    ] {
        f.on(&journal, words).run().error(70, "journal_corrupt");
    }
    assert!(bytes == fs::read(&journal).unwrap());
}

#[test]
fn a_later_format_is_refused_by_name_and_left_alone() {
    let f = Fixture::new();
    let journal = f.copy();
    tamper(&journal, |rows| rows.set(&Place(Meta, b"format".into()), "version", 3));
    let bytes = fs::read(&journal).unwrap();
    for words in [&["inbox"][..], &["run", "--", "true"], &["data", "verify"]] {
        f.on(&journal, words).run().error(2, "journal_format_newer");
    }
    assert!(bytes == fs::read(&journal).unwrap());
}
