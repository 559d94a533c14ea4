//! Real processes race to commit one parent's exit. Each is this test binary again.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::SystemTime;
use std::{env, iter};

use agentctl_guard::internal::{Exit, Limits, Offer};
use agentctl_guard::{ExecutionId, Journal, Launch};
use agentctl_journal::Error;
use agentctl_journal::internal::{Ending, Table};

const RACERS: usize = 32;

#[test]
fn one_of_32_racing_processes_gets_the_claim() {
    if let (Ok(parent), Ok(journal)) = (env::var("RACE_PARENT"), env::var("RACE_JOURNAL")) {
        return race(parent.parse().unwrap(), &Journal::at(journal));
    }
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("journal.redb");
    let parent = Launch::new("test", "parent").begin(Journal::at(&path)).unwrap();
    let _child = Launch::new("test", "child").child_of(parent.id()).begin(Journal::at(&path));

    let (gate, opener) = io::pipe().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "one_of_32_racing_processes_gets_the_claim", "--nocapture"]);
    command.env_clear().env("RACE_PARENT", parent.id().to_string()).env("RACE_JOURNAL", &path);
    command.stdin(gate).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut racers: Vec<_> = iter::repeat_with(|| command.spawn().unwrap()).take(RACERS).collect();
    let mut voices: Vec<_> = racers
        .iter_mut()
        .map(|racer| BufReader::new(racer.stderr.take().unwrap()).lines())
        .collect();
    let mut hear_all = || voices.iter_mut().map(|v| v.next().unwrap().unwrap()).collect::<Vec<_>>();
    assert_eq!(hear_all(), ["ready"; RACERS]);
    drop(opener);
    let mut reports = hear_all();
    assert!(racers.iter_mut().all(|racer| racer.wait().unwrap().success()), "{reports:?}");

    let journal = Journal::at(&path);
    let (successor, executions) = journal
        .read(journal.busy_deadline(), |snapshot| {
            let successor = snapshot.execution(parent.id())?.automatic_successor().unwrap();
            Ok::<_, Error>((successor, snapshot.stored_count(Table::Executions)?))
        })
        .unwrap();
    reports.retain(|report| *report != format!("saw {successor}"));
    assert_eq!((reports, executions), (vec![format!("claimed {successor}")], 3));
}

fn race(parent: ExecutionId, journal: &Journal) {
    let lock = journal.side_files().lock_owner(ExecutionId::generate().unwrap()).unwrap().unwrap();
    let (offer, limits) = (Offer::Successor(lock), Limits::none());
    let mut exit = Exit { offer, limits, ..Exit::new(parent, Ending::default()) };
    eprintln!("ready");
    io::stdin().read_to_end(&mut Vec::new()).unwrap();

    let committed = exit.commit(journal, || SystemTime::now().into()).unwrap();
    match committed.claim {
        Some(claim) => eprintln!("claimed {}", claim.execution.id),
        None => eprintln!("saw {}", committed.execution.automatic_successor().unwrap()),
    }
}
