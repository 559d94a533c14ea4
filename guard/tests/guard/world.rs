//! A journal in a temporary directory, with this process as every owner.

use std::collections::HashMap;
use std::time::Duration;

use agentctl_guard::internal::*;
use agentctl_journal::internal::*;
use agentctl_journal::{Error, Journal};
use tempfile::TempDir;

pub struct World {
    pub journal: Journal,
    pub owners: HashMap<ExecutionId, OwnerLock>,
    pub now: Timestamp,
    _directory: TempDir,
}

pub fn noon() -> Timestamp {
    "2026-01-31T12:00:00Z".parse().unwrap()
}

pub fn new_id() -> ExecutionId {
    ExecutionId::generate().unwrap()
}

pub fn draft(parent: Option<ExecutionId>) -> Execution {
    let (name, adapter) = ("work".to_owned(), Name::builtin("process"));
    Execution { parent, ..Execution::new(new_id(), name, adapter, Digest::of(b""), noon()) }
}

pub fn session(name: &str) -> SessionIdentity {
    SessionIdentity::new(Name::builtin("claude"), name)
}

pub fn failure(code: FailureCode) -> Ending {
    Ending::failed(Failure::new(code, "it went wrong"))
}

pub fn alarm(of: &Execution) -> Option<&Alarm> {
    of.exit.as_ref()?.alarm.as_ref()
}

/// The usual bounds, but for time, which a busy machine could use up.
pub fn unhurried() -> Limits {
    Limits { time: Limits::none().time, ..Limits::default() }
}

impl World {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let journal = Journal::at(directory.path().join("journal.redb"));
        journal.create().unwrap();
        Self { journal, owners: HashMap::new(), now: noon(), _directory: directory }
    }

    pub fn tick(&mut self) -> Timestamp {
        self.now = self.now.after(Duration::from_secs(1));
        self.now
    }

    pub fn read<T>(&self, query: impl FnOnce(&Snapshot<'_>) -> Result<T, Error>) -> T {
        self.journal.read(self.journal.busy_deadline(), query).unwrap()
    }

    pub fn write<T>(&self, change: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>) -> T {
        self.journal.write(change).unwrap()
    }

    pub fn execution(&self, id: ExecutionId) -> Execution {
        self.read(|snapshot| snapshot.execution(id))
    }

    pub fn lock(&self, id: ExecutionId) -> OwnerLock {
        self.journal.side_files().lock_owner(id).unwrap().unwrap()
    }

    pub fn admit(&mut self, request: &Request) -> Result<ExecutionId, Refusal> {
        let (lock, now) = (self.lock(request.draft.id), self.tick());
        self.journal.write(|transaction| request.admit(transaction, now))?;
        self.owners.insert(lock.id(), lock);
        Ok(request.draft.id)
    }

    pub fn launch(&mut self, parent: Option<ExecutionId>) -> ExecutionId {
        self.admit(&Request::new(draft(parent))).unwrap()
    }

    /// Records work that has ended and is not collected, oldest first, in one transaction.
    pub fn results(&mut self, drafts: impl IntoIterator<Item = Execution>) -> Vec<ExecutionId> {
        let drafts: Vec<_> = drafts.into_iter().map(|draft| (draft, self.tick())).collect();
        self.write(|transaction| {
            let record = |(draft, now)| {
                let admission = Request::new(draft).admit(transaction, now).unwrap();
                let Admission::New(mut execution) = admission else { panic!("{admission:?}") };
                transaction.finish(&mut execution, &Ending::default(), now)?;
                Ok(execution.id)
            };
            drafts.into_iter().map(record).collect()
        })
    }

    pub fn acknowledge(&self, ids: &[ExecutionId]) {
        self.write(|transaction| {
            for &id in ids {
                let execution = transaction.execution(id)?;
                transaction.acknowledge(&execution, AcknowledgementSource::Await, self.now)?;
            }
            Ok(())
        });
    }

    /// An exit whose owner is ready to continue.
    pub fn exit(&self, id: ExecutionId, ending: Ending) -> Exit {
        let offer = Offer::Successor(self.lock(new_id()));
        Exit { offer, limits: unhurried(), ..Exit::new(id, ending) }
    }

    pub fn commit(&mut self, exit: &mut Exit) -> Committed {
        let now = self.tick();
        let committed = exit.commit(&self.journal, || now).unwrap();
        if let Some(lock) = self.owners.remove(&exit.id) {
            lock.release();
        }
        committed
    }

    /// Does what an owner does whose work has completed, and whose commit has failed.
    pub fn keep_outcome(&mut self, id: ExecutionId) {
        let (execution, ended_at) = (self.execution(id), self.now);
        let lock = self.owners.get_mut(&id).unwrap();
        lock.keep(&execution, &TurnResult::default()).unwrap();
        let [diagnostic_code, cause, remedy] =
            ["journal_full", "no room", "make some"].map(Into::into);
        let (execution_id, state) = (id, State::Completed);
        let why = FailedCommit { execution_id, state, ended_at, diagnostic_code, cause, remedy };
        lock.write_commit_error(&why).unwrap();
    }

    /// Launches work, and then puts back the journal as it was before.
    pub fn launch_and_lose(&mut self, parent: Option<ExecutionId>) -> ExecutionId {
        let older = self.journal.path().with_extension("older");
        std::fs::copy(self.journal.path(), &older).unwrap();
        let id = self.launch(parent);
        let execution = self.execution(id);
        let lock = self.owners.get_mut(&id).unwrap();
        lock.reserve_spare().unwrap();
        lock.copy_record(&execution).unwrap();
        std::fs::rename(older, self.journal.path()).unwrap();
        id
    }

    pub fn complete(&mut self, id: ExecutionId) -> Committed {
        self.commit(&mut self.exit(id, Ending::default()))
    }

    pub fn watch(&self, watch: Watch) -> WaiterLock {
        let waiter = Waiter { watch, started_by: Scope::Unattributed };
        self.journal.side_files().register_waiter(waiter).unwrap()
    }

    /// Leaves the waiter's file behind, unlocked, as SIGKILL does.
    pub fn kill_waiter(&self, waiter: WaiterLock) {
        let listing = std::fs::read_dir(self.journal.side_files().waiters()).unwrap();
        let files: Vec<_> = listing.map(|file| file.unwrap().path()).collect();
        drop(waiter);
        files.iter().for_each(|file| drop(open_private(file).unwrap()));
    }

    pub fn subscribe(&self, id: ExecutionId, kind: EventKind, expires_at: Timestamp) {
        let subscription = Subscription {
            id: SubscriptionId::generate().unwrap(),
            execution_id: id,
            destination: Destination::File,
            target: "/dev/null".into(),
            args: Vec::new(),
            kinds: vec![kind],
            created_at: self.now,
            expires_at,
            cancelled_at: None,
            configured: false,
            inherited: false,
        };
        self.write(|transaction| {
            transaction.subscribe(&mut transaction.execution(id)?, &subscription)
        });
    }

    pub fn cancel(&self, id: ExecutionId, recursive: bool) {
        self.journal.write(|write| request_cancel(write, id, recursive, self.now)).unwrap();
    }

    pub fn children(&self, scope: Scope, limits: Limits) -> Result<Vec<Child>, QueryError> {
        ChildQuery { limits, ..ChildQuery::new(scope, self.now) }.read(&self.journal)
    }

    pub fn inbox(&self, limits: Limits) -> Result<Inbox, QueryError> {
        InboxQuery { limits, limit: 200, ..InboxQuery::new(self.now) }.read(&self.journal)
    }
}
