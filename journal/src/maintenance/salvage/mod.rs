//! Builds a sound journal from what is left of a damaged one.
//!
//! [`gather`] copies every valid record, and reads the indexes only for clues about lost records.
//! [`relate`] creates a placeholder for each lost record and repairs the links between executions.
//! [`mend`] completes each execution's own rows and rebuilds the indexes.
//!
//! If it is unclear whether work was collected, it is marked uncollected, so the inbox shows it.

mod gather;
mod mend;
mod relate;

use std::collections::BTreeSet;
use std::path::Path;

use super::draft::{CopyError, Draft};
use super::{Phase, Progress};
use crate::record::Format;
use crate::store::Transaction;
use crate::value::{ExecutionId, Table, Timestamp, keywords};
use crate::{Damage, Error, Journal};

/// What a salvage kept, and what it could not.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Salvage {
    pub executions: u64,
    /// How many of them are running or uncollected.
    pub open: u64,
    /// Whether the new journal has the old one's host ID.
    pub host_kept: bool,
    pub unreadable: Vec<Damage>,
    pub repairs: BTreeSet<Repair>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Repair {
    pub execution_id: ExecutionId,
    pub kind: RepairKind,
}

keywords! {
    /// How an execution in a salvaged journal differs from what was recorded.
    RepairKind {
        /// Its record was lost. A stand-in holds what other rows said of it.
        RecordLost = "record_lost",
        /// Its record was found on a page that no table leads to, and may be an earlier version.
        RecordRecovered = "record_recovered",
        /// Its outcome or answer was lost. If it had completed, it now reads as failed.
        OutcomeLost = "outcome_lost",
        /// Its outcome and its record disagreed, or one was rebuilt from the other.
        OutcomeRebuilt = "outcome_rebuilt",
        /// Nothing proves that it was collected, so it is uncollected.
        Reopened = "reopened",
        EventsLost = "events_lost",
        SubscriptionsLost = "subscriptions_lost",
        /// Its parent or its place among the turns of its session had to be worked out again.
        Relinked = "relinked",
        /// Another execution has its request key.
        RequestKeyLost = "request_key_lost",
    }
}

/// Never writes to `source`. The result has been verified before it appears at `to`.
pub fn salvage(
    source: &Journal,
    to: &Path,
    now: Timestamp,
    progress: &Progress,
) -> Result<Salvage, CopyError> {
    let draft = Draft::new_at(to)?;
    let report = draft.journal.write(|target| {
        let mut job = Job { target, now, progress, report: Salvage::default() };
        let mut evidence = job.gather(source)?;
        progress.begin(Phase::Rebuilding, Some(job.target.sealed_count(Table::Executions)?));
        for id in job.relate(&mut evidence)? {
            job.mend(id, &evidence)?;
            progress.tick();
        }
        job.mend_tombstones(&evidence)?;
        job.keep_format_of(source)?;
        job.report.executions = job.target.sealed_count(Table::Executions)?;
        job.report.open = job.target.sealed_count(Table::Open)?;
        Ok::<_, Error>(job.report)
    })?;
    draft.publish(progress)?;
    Ok(report)
}

struct Job<'a, 't> {
    target: &'a mut Transaction<'t>,
    now: Timestamp,
    progress: &'a Progress,
    report: Salvage,
}

impl Job<'_, '_> {
    /// Owners of an older agentctl may still be running, and must be able to commit to the copy.
    /// If the format cannot be read, the copy gets the present one, which can hold any row.
    fn keep_format_of(&mut self, source: &Journal) -> Result<(), Error> {
        match source.read_unchecked(|snapshot| snapshot.get::<Format>(Format::KEY)) {
            Ok(Some(format)) => self.target.put(&format),
            Ok(None) | Err(_) => Ok(()),
        }
    }

    fn repaired(&mut self, execution_id: ExecutionId, kind: RepairKind) {
        self.report.repairs.insert(Repair { execution_id, kind });
    }
}
