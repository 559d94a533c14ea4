//! Results on their way to a reader, and the acknowledgement that closes them.

use agentctl_journal::internal::{
    AcknowledgementSource, Entry, Execution, Outcome, Snapshot, State, WaiterLock, now,
};
use agentctl_journal::{Error as JournalError, ExecutionId, Journal};

use crate::error::Error;

/// Results that have been read from the journal and are not yet marked as collected.
///
/// Show them to whoever asked, and only then call [`acknowledge`](Self::acknowledge). If a
/// delivery is dropped, the work stays open and can be collected again.
#[derive(Debug)]
#[must_use = "the work stays open until the delivery is acknowledged"]
pub struct Delivery {
    journal: Journal,
    results: Vec<Finished>,
    source: AcknowledgementSource,
    /// Held until the acknowledgement, so that the guard sees a collector throughout.
    waiter: Option<WaiterLock>,
}

/// One execution that has ended, with its result.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finished {
    #[doc(hidden)]
    pub entry: Entry,
    #[doc(hidden)]
    pub outcome: Outcome,
    answer: Vec<u8>,
}

impl Delivery {
    #[doc(hidden)]
    pub fn new(journal: &Journal, results: Vec<Finished>, source: AcknowledgementSource) -> Self {
        Self { journal: journal.clone(), results, source, waiter: None }
    }

    #[doc(hidden)]
    pub fn source(&self) -> AcknowledgementSource {
        self.source
    }

    /// The results that are not acknowledged yet.
    #[doc(hidden)]
    pub fn open(&self) -> impl Iterator<Item = &Finished> {
        self.results.iter().filter(|result| result.entry.acknowledgement.is_none())
    }

    /// Whether the session that ran the wait has ended its turn since.
    #[doc(hidden)]
    pub fn was_left_behind(&self) -> bool {
        self.waiter.as_ref().is_some_and(WaiterLock::was_left_behind)
    }

    /// Leaves out the results that were not shown, so that they stay open.
    #[doc(hidden)]
    pub fn retain(&mut self, was_shown: impl FnMut(&Finished) -> bool) {
        self.results.retain(was_shown);
    }

    pub(crate) fn holding(self, waiter: Option<WaiterLock>) -> Self {
        Self { waiter, ..self }
    }

    /// Holds `waiter` until the acknowledgement, unless the wait has registered one of its own.
    #[doc(hidden)]
    pub fn or_holding(self, waiter: Option<WaiterLock>) -> Self {
        Self { waiter: self.waiter.or(waiter), ..self }
    }

    /// The results, oldest first. A turn that was continued comes before its extra turn.
    pub fn results(&self) -> &[Finished] {
        &self.results
    }

    /// Records that every result reached its reader. If this fails, the work only stays open.
    pub fn acknowledge(self) -> Result<(), Error> {
        acknowledge(&self.journal, self.source, &Vec::from_iter(self.open().map(Finished::id)))?;
        Ok(())
    }
}

impl Finished {
    #[doc(hidden)]
    pub fn read(snapshot: &Snapshot<'_>, execution: Execution) -> Result<Self, JournalError> {
        let outcome = snapshot.outcome(&execution)?;
        Ok(Self { answer: snapshot.answer(&outcome)?, outcome, entry: snapshot.entry(execution)? })
    }

    /// The ID by which `agentctl` knows it.
    pub fn id(&self) -> ExecutionId {
        self.entry.execution.id
    }

    /// The name under which it was launched.
    pub fn name(&self) -> &str {
        &self.entry.execution.name
    }

    /// How it ended.
    pub fn state(&self) -> State {
        self.outcome.state
    }

    /// The first 1 MiB of an agent's answer, or of a command's stdout.
    pub fn answer(&self) -> &[u8] {
        &self.answer
    }

    /// Why it did not complete, if it did not.
    pub fn failure(&self) -> Option<&str> {
        self.outcome.failure.as_ref().map(|failure| failure.message.as_str())
    }
}

/// Closes terminal executions in one transaction. Returns those that were still open. Work that is
/// dismissed can no longer be resumed, and counts as open if it could.
pub fn acknowledge(
    journal: &Journal,
    source: AcknowledgementSource,
    ids: &[ExecutionId],
) -> Result<Vec<Execution>, JournalError> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let closed = journal.write(|transaction| {
        let mut closed = Vec::new();
        for &id in ids {
            // If another collector was first, retention may have removed the record since.
            let Some(mut execution) = transaction.find(id)? else { continue };
            let was_open = transaction.acknowledge(&execution, source, now())?;
            let is_given_up = source == AcknowledgementSource::Dismissed
                && transaction.drop_interruption(&mut execution)?;
            if was_open || is_given_up {
                closed.push(execution);
            }
        }
        Ok::<_, JournalError>(closed)
    })?;
    if source == AcknowledgementSource::Dismissed {
        closed.iter().for_each(|work| journal.side_files().remove_order(work.id));
    }
    Ok(closed)
}
