//! What the journal takes of the disk.

use std::path::Path;
use std::time::SystemTime;

use agentctl_benches::{ANSWER, DAY, Launcher, Recorder, Result, Shape};
use agentctl_journal::Journal;
use agentctl_journal::internal::{AcknowledgementSource, Table, Timestamp};

use crate::home::disk_bytes;
use crate::table::{self, MB};
use crate::{Bench, MILLION};

const KEPT_DAYS: u32 = 30;
const HISTORIES_A_DAY: usize = 50;

pub fn measure(bench: &Bench) -> Result<()> {
    table::begin(&["Journal", "Disk space for each execution (≤ 4 KB)"]);
    let shapes = [
        ("1,200 histories", Shape::histories(1_200)),
        ("A million executions", MILLION),
        ("Lived-in", Shape::LivedIn(14_000)),
        ("10,000 collected", Shape::Wide(10_000)),
    ];
    for (name, shape) in shapes {
        report(name, &bench.fixture(shape)?.journal)?;
    }
    let home = bench.home()?;
    report("5,000, grown one commit at a time", &grow(&home.path("grown.redb"), 5_000)?)?;

    let journal = Journal::at(home.path("journal.redb"));
    journal.create()?;
    let (start, mut sizes) = (Timestamp::from(SystemTime::now()), Vec::new());
    for day in 0..365 {
        live_one_day(&journal, day, start.after(day * DAY))?;
        sizes.push(disk_bytes(journal.path())? / MB);
    }
    // By then, tombstones have begun to expire as well.
    let (settled, last) = (sizes[3 * KEPT_DAYS as usize], sizes[364]);
    table::begin(&["Steady use", "Day 90", "Day 365 (≤ 5% more)"]);
    let last = table::judged(format!("{last:.1} MB"), last <= 1.05 * settled);
    table::row("100 executions a day, kept for 30 days", &[format!("{settled:.1} MB"), last]);
    Ok(())
}

fn report(name: &str, journal: &Journal) -> Result<()> {
    let executions =
        journal.read(journal.busy_deadline(), |now| now.sealed_count(Table::Executions))?;
    let each = disk_bytes(journal.path())? / executions as f64 - ANSWER.len() as f64;
    table::row(name, &[table::judged(format!("{:.2} KB", each / 1e3), each <= 4e3)]);
    Ok(())
}

/// Admission, exit and acknowledgement each have a transaction, as they do in use.
fn grow(path: &Path, executions: usize) -> Result<Journal> {
    let (journal, now) = (Journal::at(path), || Timestamp::from(SystemTime::now()));
    journal.create()?;
    for n in 0..executions {
        let id =
            Recorder::write(&journal, now(), |record| record.launch(Launcher::Session(n / 10)))?;
        let ended = Recorder::write(&journal, now(), |record| record.finish(id))?;
        journal.write(|change| change.acknowledge(&ended, AcknowledgementSource::Await, now()))?;
    }
    Ok(journal)
}

/// One session's work, and the steps of retention that its owners would take.
fn live_one_day(journal: &Journal, day: u32, now: Timestamp) -> Result<()> {
    let session = Launcher::Session(day as usize);
    Recorder::write(journal, now, |record| {
        (0..HISTORIES_A_DAY).try_for_each(|_| record.history(session, false))
    })?;
    for _ in 0..HISTORIES_A_DAY {
        journal.retention_step(now.before(KEPT_DAYS * DAY), now)?;
    }
    Ok(())
}
