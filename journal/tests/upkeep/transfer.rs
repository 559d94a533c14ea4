use std::fs;

use agentctl_journal::internal::*;
use agentctl_journal::{Error, Journal};

use crate::fixture::*;

fn exported(journal: &Journal) -> String {
    let mut lines = Vec::new();
    export(journal, &mut lines, &Progress::default()).unwrap();
    String::from_utf8(lines).unwrap()
}

fn import_as(fixture: &Fixture, name: &str, text: &str) -> Result<Journal, CopyError> {
    import(text.as_bytes(), &fixture.path(name), &Progress::default())?;
    Ok(Journal::at(fixture.path(name)))
}

#[test]
fn every_byte_of_every_row_survives_export_and_import() {
    let (fixture, open) = Fixture::varied();
    write(&fixture.journal, |transaction| {
        let key = open.first().unwrap().key();
        let record = transaction.body(Table::Executions, &key).unwrap().unwrap();
        let later =
            [br#"{"later": [1.50, 123456789012345678901234567890, "\u00e9"],"#, &record[1..]];
        transaction.put_body(Table::Executions, &key, &later.concat()).unwrap();
        transaction.put_body(Table::Meta, b"later", br#"{"a":1}"#).unwrap();
    });
    fixture.on(3, |history| {
        let id = history.launch(alone);
        history.finish(id, &vec![1; MAX_ANSWER_BYTES]);
    });
    let text = exported(&fixture.journal);
    let copy = import_as(&fixture, "copy", &text).unwrap();
    assert!(rows(&copy) == rows(&fixture.journal));
    assert!(exported(&copy) == text);
}

#[test]
fn blank_lines_and_other_line_ends_are_forgiven() {
    let (fixture, _) = Fixture::varied();
    let text = format!("\u{feff}{}", exported(&fixture.journal).replace('\n', "\r\n \r\n"));
    assert_eq!(rows(&import_as(&fixture, "copy", &text).unwrap()), rows(&fixture.journal));
}

#[test]
fn a_journal_that_does_not_exist_exports_as_an_empty_one() {
    let fixture = Fixture::new();
    let text = exported(&Journal::at(fixture.path("none")));
    assert!(ids(&import_as(&fixture, "copy", &text).unwrap()).is_empty());
    assert!(!fixture.path("none").exists());
}

#[test]
fn a_bad_export_leaves_no_file_behind() {
    let (fixture, _) = Fixture::varied();
    let text = exported(&fixture.journal);
    let lines: Vec<&str> = text.lines().collect();
    let (rows, files) = (&lines[..lines.len() - 1], fixture.files());
    let unsigned =
        |rows: &[&str]| format!("{}\n{{\"end\":{{\"rows\":{}}}}}", rows.join("\n"), rows.len() - 1);
    let without = |table: &str| {
        let table = format!("\"table\":\"{table}\"");
        unsigned(&rows.iter().copied().filter(|line| !line.contains(&table)).collect::<Vec<_>>())
    };
    for (bad, expected) in [
        (String::new(), "begins with"),
        ("not json".into(), "line 1: "),
        (rows.join("\n"), "cut short"),
        (text[..text.len() / 2].into(), "line "),
        (text.replacen("\"work\"", "\"fork\"", 1), "have changed"),
        (text.replacen("\"completed\"", "\"done\"", 1), "unknown variant"),
        (text.replacen("\"events\",", "\"happenings\",", 1), "no table"),
        (text.replacen(&format!("{}\n", lines[9]), "", 1), "rows were exported"),
        (text.replacen("\"format_version\":2", "\"format_version\":3", 1), "newer"),
        (text.repeat(2), "after the end"),
        (unsigned(&[rows, &[lines[9]]].concat()), "same row"),
        (without("open"), "neither open nor acknowledged"),
        (without("hook_claims"), "found 0 rows where 1 were recorded"),
        (without("meta"), "the host or the counts"),
        (" ".repeat(9 << 20), "longer than 8 MiB"),
    ] {
        let error = import_as(&fixture, "copy", &bad).unwrap_err().to_string();
        assert!(error.contains(expected), "{expected}: {error}");
        assert_eq!(fixture.files(), files, "{expected}");
    }
    import_as(&fixture, "edited", &unsigned(rows).replacen("\"work\"", "\"fork\"", 1)).unwrap();
}

#[test]
fn import_never_replaces_a_file_even_one_that_appears_meanwhile() {
    struct Intruder(std::path::PathBuf);
    impl std::io::Read for Intruder {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            fs::write(&self.0, "mine").map(|()| 0)
        }
    }
    let (fixture, _) = Fixture::varied();
    let (text, path) = (exported(&fixture.journal), fixture.path("taken"));
    for _ in ["during the import", "before it"] {
        let input = std::io::Read::chain(text.as_bytes(), Intruder(path.clone()));
        let refused = import(std::io::BufReader::new(input), &path, &Progress::default());
        assert!(matches!(refused, Err(CopyError::Exists(_))), "{refused:?}");
        assert_eq!(fs::read(&path).unwrap(), b"mine");
    }
}

#[test]
fn a_damaged_journal_exports_nothing() {
    let (fixture, open) = Fixture::varied();
    write(&fixture.journal, |t| t.remove(Table::Executions, &open.first().unwrap().key()).unwrap());
    let mut lines = Vec::new();
    let refused = export(&fixture.journal, &mut lines, &Progress::default());
    assert!(matches!(refused, Err(CopyError::Journal(Error::Damaged(_)))), "{refused:?}");
    assert!(lines.is_empty());
}
