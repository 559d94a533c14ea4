//! May this work start, and whose child is it? Decided in the transaction that records it.

use std::io;
use std::time::{Duration, Instant};

use agentctl_journal::internal::{
    Continuation, EventKind, Execution, ExecutionId, HostId, Label, MAX_LABELS, OwnerLock,
    RequestKey, Scope, SessionIdentity, Snapshot, StoredPhase, Table, Timestamp, Tombstone,
    Transaction, milliseconds, now,
};
use agentctl_journal::{Error, Journal};
use serde::{Deserialize, Serialize};

use crate::continuation::mark_started;
use crate::resumption;

/// Stops an agent that launches itself long before it exhausts the machine.
pub const DEFAULT_MAX_DEPTH: u32 = 16;

/// A request to start work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The record to store. Its `parent` or `caller` says who is asking, and admission fills in
    /// the scope, the depth and the times.
    pub draft: Execution,
    pub timeout: Option<Duration>,
    /// The turn whose session it goes on with.
    pub continues: Option<ExecutionId>,
    /// If it resumes an automatic turn, how long it may wait for the children.
    pub hold: Duration,
    pub max_depth: u32,
    /// The config file whose `notify.command` is to hear of the work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notify_config: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Admission {
    New(Execution),
    /// The request key had already started this. Nothing more is to run.
    Reused(Execution),
}

/// Why work may not start.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the request key already started {0} with other inputs")]
    KeyConflict(ExecutionId),
    #[error("the request key started {0}, whose record has expired")]
    KeyExpired(ExecutionId),
    #[error("{0} is already in use")]
    IdInUse(ExecutionId),
    #[error("{0} labels are too many")]
    TooManyLabels(usize),
    #[error("the calling execution {0} is not in this journal")]
    UnknownParent(ExecutionId),
    #[error("the calling execution {0} was cancelled, and starts no more work")]
    ParentCancelled(ExecutionId),
    #[error("launches already nest {0} deep")]
    TooDeep(u32),
    #[error("{0} is no longer in this journal")]
    UnknownSource(ExecutionId),
    #[error("{0} has not ended")]
    SourceRunning(ExecutionId),
    #[error("its session has a later turn, {0}")]
    NotLatest(ExecutionId),
    #[error("its session is busy with a later turn, {0}")]
    InProgress(ExecutionId),
    #[error("the caller is the session of {0}, or was launched by it")]
    Cycle(ExecutionId),
    #[error("{0} is no longer interrupted")]
    NotInterrupted(ExecutionId),
    #[error(transparent)]
    Journal(#[from] Error),
}

impl Request {
    pub fn new(draft: Execution) -> Self {
        Self {
            draft,
            timeout: None,
            continues: None,
            hold: Duration::ZERO,
            max_depth: DEFAULT_MAX_DEPTH,
            notify_config: None,
        }
    }

    /// Sets the labels, in an order that does not depend on the order in which they were given.
    pub fn with_labels(mut self, labels: Vec<Label>) -> Result<Self, Refusal> {
        self.draft.labels = label_set(labels)?;
        Ok(self)
    }

    /// What [`Self::admit`] would do now. Another writer can still change the answer.
    pub fn vet(&self, snapshot: &Snapshot<'_>, now: Timestamp) -> Result<Admission, Refusal> {
        if let Some(key) = &self.draft.request_key
            && let Some(first) = self.replay(snapshot, key)?
        {
            return Ok(Admission::Reused(first));
        }
        let id = self.draft.id;
        if snapshot.get::<Execution>(&id.key())?.is_some()
            || snapshot.get::<Tombstone>(&id.key())?.is_some()
        {
            return Err(Refusal::IdInUse(id));
        }
        if let Some(interrupted) = self.draft.resumed_from() {
            return self.vet_resumption(snapshot, interrupted, now);
        }
        let mut execution = Execution {
            created_at: now,
            updated_at: now,
            deadline_at: self.timeout.map(|timeout| now.after(timeout)).or(self.draft.deadline_at),
            scope: self.draft.caller.as_ref().map_or(Scope::Unattributed, SessionIdentity::scope),
            ..self.draft.clone()
        };
        if let Some(schedule) = execution.schedule.as_mut().filter(|it| it.needs_slot()) {
            schedule.timeout_ms = self.timeout.map(milliseconds);
            execution.deadline_at = None;
            // Only its host can say whether remote work has to wait.
            if execution.remote.is_none() {
                execution.enter(StoredPhase::waiting_for_slot(now));
            }
        }
        if let Some(parent) = execution.parent {
            let parent = snapshot.find(parent)?.ok_or(Refusal::UnknownParent(parent))?;
            if parent.cancel_requested_at.is_some() {
                return Err(Refusal::ParentCancelled(parent.id));
            }
            if parent.depth >= self.max_depth {
                return Err(Refusal::TooDeep(parent.depth));
            }
            execution.scope = parent.children_scope();
            execution.depth = parent.depth + 1;
            execution.parent_created_at = Some(parent.created_at);
        }
        if let Some(source) = self.continues {
            let source = snapshot.find(source)?.ok_or(Refusal::UnknownSource(source))?;
            check_continuable(snapshot, &source, &execution)?;
            execution.continues = Some(Continuation {
                first_turn: source.first_turn(),
                previous_turn: source.id,
                automatic: false,
            });
            execution.omit_result |= source.omit_result;
            execution.labels = label_set([&source.labels[..], &execution.labels].concat())?;
            if execution.directory().is_none() {
                execution.repository.clone_from(&source.repository);
            }
            execution.cwd = execution.cwd.or(source.directory().map(Into::into));
            let inherited =
                source.workspace.and_then(|it| it.for_next_turn(execution.cwd.as_deref()));
            execution.workspace = execution.workspace.or(inherited);
            // A draft has a recipe of its own only if the turn overrides some of its session's.
            execution.recipe = execution.recipe.or(source.recipe);
            execution.session = source.session;
        }
        execution.check_admissible()?;
        Ok(Admission::New(execution))
    }

    /// Records the work. The owner of local work must already hold its lock.
    pub fn admit(
        &self,
        transaction: &mut Transaction<'_>,
        now: Timestamp,
    ) -> Result<Admission, Refusal> {
        let mut admission = self.vet(transaction, now)?;
        if let Admission::New(execution) = &mut admission {
            transaction.require_current_format()?;
            transaction.insert(execution)?;
            // An embedded turn runs in the process that admits it, and adopted work was running
            // before that, so both have already started.
            if execution.embedded || execution.adopted {
                mark_started(execution, now);
                transaction.update(execution, Some(EventKind::Started), now)?;
            }
            transaction.mark_host_of(execution)?;
            if let Some(config) = &self.notify_config {
                transaction.subscribe_notify_command(execution, config)?;
            }
            if let Some(source) = self.continues {
                let mut source = transaction.execution(source)?;
                resumption::supersede(transaction, &mut source, execution, now)?;
            }
        }
        Ok(admission)
    }

    /// Records the work with this process as its owner, creating the journal if there is none.
    /// The lock is taken first, so the record is never without an owner. It is returned, after
    /// the ID of the journal's host, only if there is new work to run.
    pub fn admit_as_owner(
        &self,
        journal: &Journal,
        on_lock: impl FnOnce(&OwnerLock),
    ) -> Result<(Admission, HostId, Option<OwnerLock>), Refusal> {
        self.admit_with_order(journal, None, on_lock)
    }

    /// As [`Self::admit_as_owner`]. `order` is on the disk before the record is, so that recorded
    /// work can always be resumed.
    pub fn admit_with_order(
        &self,
        journal: &Journal,
        order: Option<&[u8]>,
        on_lock: impl FnOnce(&OwnerLock),
    ) -> Result<(Admission, HostId, Option<OwnerLock>), Refusal> {
        let id = self.draft.id;
        let give_up = journal.busy_deadline();
        journal.create()?;
        let mut lock = loop {
            if let Some(lock) = journal.side_files().lock_owner(id).map_err(Error::Io)? {
                break lock;
            }
            // Another launch with the same ID is ahead. What it records decides this one's answer.
            let vet =
                |view: &Snapshot<'_>| Ok::<_, Refusal>((self.vet(view, now())?, view.host()?));
            match journal.read(give_up, vet)? {
                (Admission::New(_), _) if Instant::now() < give_up => {}
                (Admission::New(_), _) => return Err(Refusal::IdInUse(id)),
                (reused, host) => return Ok((reused, host, None)),
            }
        };
        on_lock(&lock);
        let reserved = lock.reserve_spare();
        let files = journal.side_files();
        let keep_order = || order.map_or(Ok(()), |order| files.keep_order(&self.draft, order));
        let kept = keep_order();
        let has_made_order = order.is_some() && kept.is_ok();
        let admitted = journal.write(|transaction| {
            let admission = self.admit(transaction, now())?;
            // Work must not start if there would be nowhere to keep its outcome.
            if let Admission::New(_) = admission {
                reserved.map_err(Error::Io)?;
                match kept {
                    // Only now is it certain that the file belongs to no record.
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                        files.remove_order(id);
                        keep_order()
                    }
                    kept => kept,
                }
                .map_err(Error::Io)?;
            }
            Ok((admission, transaction.host()?))
        });
        // If the ID has a record, or may have one after a failed commit, the lock file must stay:
        // a free lock is the only proof that the record's owner is gone.
        let may_have_record = match &admitted {
            Ok((Admission::New(execution), _)) => {
                // If this fails, it is tried again when there is an outcome to keep.
                let _ = lock.copy_record(execution);
                self.continues.into_iter().for_each(|source| files.remove_order(source));
                return admitted.map(|(new, host)| (new, host, Some(lock)));
            }
            Ok((Admission::Reused(first), _)) => first.id == id,
            Err(Refusal::Journal(Error::TooLarge(_) | Error::Invalid(_))) => false,
            Err(Refusal::Journal(Error::OlderOwners(_))) => false,
            Err(refusal) => matches!(refusal, Refusal::IdInUse(_) | Refusal::Journal(_)),
        };
        lock.discard_spare_draft();
        let may_be_recorded_now = may_have_record && matches!(admitted, Err(Refusal::Journal(_)));
        if has_made_order && !may_be_recorded_now {
            files.remove_order(id);
        }
        if !may_have_record {
            lock.release();
        }
        admitted.map(|(reused, host)| (reused, host, None))
    }

    /// The parent is not asked. It may have been cancelled, and a plain cancel spares the children.
    fn vet_resumption(
        &self,
        snapshot: &Snapshot<'_>,
        interrupted: ExecutionId,
        now: Timestamp,
    ) -> Result<Admission, Refusal> {
        let interrupted = snapshot.find(interrupted)?.ok_or(Refusal::UnknownSource(interrupted))?;
        if let Some(first) = interrupted.resumed_by {
            return Ok(Admission::Reused(snapshot.execution(first)?));
        }
        if !interrupted.state.is_terminal() || interrupted.interrupted.is_none() {
            return Err(Refusal::NotInterrupted(interrupted.id));
        }
        let turn = resumption::as_admitted(snapshot, &self.draft, &interrupted, self.hold, now)?;
        Ok(Admission::New(turn))
    }

    fn replay(
        &self,
        snapshot: &Snapshot<'_>,
        key: &RequestKey,
    ) -> Result<Option<Execution>, Refusal> {
        let Some(first) = snapshot.keyed_request(key)? else { return Ok(None) };
        let id = first.execution_id;
        match snapshot.retained(first.scope, id)? {
            None => Err(Refusal::KeyExpired(id)),
            Some(execution) if execution.request_key.as_ref() != Some(key) => {
                Err(Table::RequestKeys.damaged(format_args!("{id} has another key")).into())
            }
            Some(execution) if execution.input_digest != self.draft.input_digest => {
                Err(Refusal::KeyConflict(id))
            }
            reused => Ok(reused),
        }
    }
}

fn label_set(mut labels: Vec<Label>) -> Result<Vec<Label>, Refusal> {
    labels.sort();
    labels.dedup();
    if labels.len() > MAX_LABELS {
        return Err(Refusal::TooManyLabels(labels.len()));
    }
    Ok(labels)
}

/// The turns that came after `turn` in its session, in order.
pub fn later_turns(snapshot: &Snapshot<'_>, turn: &Execution) -> Result<Vec<Execution>, Error> {
    let mut turns: Vec<Execution> = Vec::new();
    while let Some(next) = turns.last().unwrap_or(turn).superseded_by {
        let previous = turns.last().unwrap_or(turn).id;
        let next = snapshot.execution(next)?;
        // Each turn must name the one before it, so the only possible loop leads back to `turn`.
        if next.continues.map(|link| link.previous_turn) != Some(previous) || next.id == turn.id {
            let problem = format_args!("{} does not continue {previous}", next.id);
            return Err(Table::Executions.damaged(problem));
        }
        turns.push(next);
    }
    Ok(turns)
}

fn check_continuable(
    snapshot: &Snapshot<'_>,
    source: &Execution,
    turn: &Execution,
) -> Result<(), Refusal> {
    if descends_from(snapshot, turn, source)? {
        return Err(Refusal::Cycle(source.id));
    }
    if !source.state.is_terminal() {
        return Err(Refusal::SourceRunning(source.id));
    }
    match later_turns(snapshot, source)?.pop() {
        None => Ok(()),
        Some(latest) if latest.state.is_terminal() => Err(Refusal::NotLatest(latest.id)),
        Some(latest) => Err(Refusal::InProgress(latest.id)),
    }
}

/// Whether `turn` is launched from within the session of `source`. That session would then have to
/// collect itself.
fn descends_from(
    snapshot: &Snapshot<'_>,
    turn: &Execution,
    source: &Execution,
) -> Result<bool, Error> {
    let native = source.session.as_ref().map(|session| session.identity().scope());
    let mut scope = turn.scope;
    let mut parent = turn.parent;
    // The depth bounds the walk, even if damaged records form a loop.
    for _ in 0..turn.depth {
        if scope == source.children_scope() || Some(scope) == native {
            return Ok(true);
        }
        let Some(ancestor) = parent else { break };
        Execution { scope, parent, .. } = snapshot.execution(ancestor)?;
    }
    Ok(false)
}
