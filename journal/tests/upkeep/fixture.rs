use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use agentctl_journal::internal::*;
use agentctl_journal::{Error, Journal};
use tempfile::TempDir;

pub type Rows = BTreeMap<(Table, Vec<u8>), Vec<u8>>;

pub fn day(n: u64) -> Timestamp {
    Timestamp::from(SystemTime::UNIX_EPOCH + Duration::from_secs((20_000 + n) * 24 * 60 * 60))
}

pub struct Fixture {
    pub journal: Journal,
    directory: TempDir,
}

/// Records work at a clock that ticks a microsecond for each step.
pub struct History<'a, 't> {
    pub transaction: &'a mut Transaction<'t>,
    now: Timestamp,
}

impl Fixture {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let journal = Journal::at(directory.path().join("journal.redb"));
        journal.create().unwrap();
        Self { journal, directory }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn files(&self) -> BTreeSet<String> {
        let files = fs::read_dir(self.directory.path()).unwrap();
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
    }

    pub fn on<T>(&self, n: u64, record: impl FnOnce(&mut History<'_, '_>) -> T) -> T {
        write(&self.journal, |transaction| record(&mut History { transaction, now: day(n) }))
    }

    /// Closes the file, so that its bytes stay as they are.
    pub fn settle(&mut self) -> Vec<u8> {
        self.journal = Journal::at(self.journal.path());
        self.bytes()
    }

    pub fn bytes(&self) -> Vec<u8> {
        fs::read(self.journal.path()).unwrap()
    }

    /// A journal with rows in every table, and the IDs of its open work.
    pub fn varied() -> (Self, BTreeSet<ExecutionId>) {
        let fixture = Self::new();
        fixture.on(0, |history| {
            history.closed(in_session);
            history.closed(keyed("spent"));
        });
        let plan = CleanupPlan::read(&fixture.journal, day(1), day(1)).unwrap();
        plan.apply(&fixture.journal, |_| {}).unwrap();
        let open = fixture.on(2, |history| {
            let parent = history.closed(in_session);
            let turn = history.closed(continuing(parent));
            history.closed(child_of(parent));
            let running = history.launch(child_of(turn));
            let uncollected = history.launch(keyed("live"));
            history.subscribe(uncollected);
            history.finish(uncollected, b"\xff\x00binary");
            let claim = HookClaim { execution_id: uncollected, claimed_at: day(2) };
            history.transaction.put(&claim).unwrap();
            BTreeSet::from([running, uncollected])
        });
        (fixture, open)
    }
}

pub fn write<T>(journal: &Journal, change: impl FnOnce(&mut Transaction<'_>) -> T) -> T {
    journal.write(|transaction| Ok::<_, Error>(change(transaction))).unwrap()
}

pub fn read<T>(journal: &Journal, query: impl FnOnce(&Snapshot<'_>) -> Result<T, Error>) -> T {
    journal.read(journal.busy_deadline(), query).unwrap()
}

pub fn rows(journal: &Journal) -> Rows {
    let mut rows = Rows::new();
    for &table in Table::ALL {
        read(journal, |snapshot| {
            snapshot.scan_stored(table, &Keys::ALL).try_for_each(|row| {
                let (key, stored) = row?;
                rows.insert((table, key.clone()), unseal(table, &key, &stored)?.into());
                Ok(())
            })
        });
    }
    rows
}

pub fn ids(journal: &Journal) -> BTreeSet<ExecutionId> {
    read(journal, |snapshot| snapshot.list::<Execution>(&[])).iter().map(|e| e.id).collect()
}

pub fn open_ids(journal: &Journal) -> BTreeSet<ExecutionId> {
    read(journal, |snapshot| snapshot.list::<OpenWork>(&[]))
        .iter()
        .map(|o| o.execution_id)
        .collect()
}

pub fn problems(journal: &Journal) -> Vec<String> {
    let verdict = verify(journal, &Progress::default()).unwrap();
    verdict.problems.iter().map(ToString::to_string).collect()
}

#[track_caller]
pub fn assert_sound(journal: &Journal) {
    assert_eq!(problems(journal), [""; 0]);
}

pub fn alone(_: &mut Execution) {}

pub fn session() -> SessionIdentity {
    SessionIdentity::new(Name::builtin("claude"), "session")
}

pub fn in_session(execution: &mut Execution) {
    (execution.scope, execution.caller) = (session().scope(), Some(session()));
}

pub fn keyed(key: &str) -> impl Fn(&mut Execution) {
    move |execution| execution.request_key = Some(key.parse().unwrap())
}

pub fn child_of(parent: ExecutionId) -> impl Fn(&mut Execution) + Copy {
    move |execution| execution.parent = Some(parent)
}

pub fn continuing(turn: ExecutionId) -> impl Fn(&mut Execution) + Copy {
    let link = Continuation { first_turn: turn, previous_turn: turn, automatic: false };
    move |execution| execution.continues = Some(link)
}

pub fn both(a: impl Fn(&mut Execution), b: impl Fn(&mut Execution)) -> impl Fn(&mut Execution) {
    move |execution| {
        a(execution);
        b(execution);
    }
}

impl History<'_, '_> {
    fn tick(&mut self) -> Timestamp {
        self.now = self.now.after(Duration::from_micros(1));
        self.now
    }

    fn get(&self, id: ExecutionId) -> Execution {
        self.transaction.execution(id).unwrap()
    }

    pub fn launch(&mut self, shape: impl Fn(&mut Execution)) -> ExecutionId {
        let (id, now) = (ExecutionId::generate().unwrap(), self.tick());
        let mut execution =
            Execution::new(id, "work".into(), Name::builtin("process"), Digest::of(b"in"), now);
        shape(&mut execution);
        if let Some(parent) = execution.parent {
            execution.scope = self.get(parent).children_scope();
        }
        if let Some(link) = &mut execution.continues {
            let mut previous = self.get(link.previous_turn);
            (link.first_turn, previous.superseded_by) = (previous.first_turn(), Some(id));
            self.transaction.update(&mut previous, None, now).unwrap();
        }
        self.transaction.insert(&mut execution).unwrap();
        id
    }

    pub fn finish(&mut self, id: ExecutionId, answer: &[u8]) {
        let answer = Some(Answer::new(answer, ContentSource::Stdout));
        let (mut execution, now) = (self.get(id), self.tick());
        self.transaction
            .finish(&mut execution, &Ending { answer, ..Ending::default() }, now)
            .unwrap();
    }

    pub fn collect(&mut self, id: ExecutionId) {
        let (execution, now) = (self.get(id), self.tick());
        self.transaction.acknowledge(&execution, AcknowledgementSource::Await, now).unwrap();
    }

    pub fn ended(&mut self, shape: impl Fn(&mut Execution)) -> ExecutionId {
        let id = self.launch(shape);
        self.finish(id, "an answer\n\u{1f980}".as_bytes());
        id
    }

    pub fn closed(&mut self, shape: impl Fn(&mut Execution)) -> ExecutionId {
        let id = self.ended(shape);
        self.collect(id);
        id
    }

    pub fn subscribe(&mut self, id: ExecutionId) {
        let subscription = Subscription {
            id: SubscriptionId::generate().unwrap(),
            execution_id: id,
            destination: Destination::File,
            target: "/nowhere".into(),
            args: Vec::new(),
            kinds: vec![EventKind::Terminal],
            created_at: self.now,
            expires_at: day(1000),
            cancelled_at: None,
            configured: false,
            inherited: false,
        };
        let mut execution = self.get(id);
        self.transaction.subscribe(&mut execution, &subscription).unwrap();
    }
}
