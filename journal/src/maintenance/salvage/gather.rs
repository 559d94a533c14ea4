//! Reads whatever can still be read.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::super::Phase;
use super::super::any_row::valid_body;
use super::{Job, RepairKind};
use crate::record::*;
use crate::store::{Keys, Snapshot, decode, unseal};
use crate::value::{ExecutionId, Scope, Table, Timestamp};
use crate::{Error, Journal};

/// The tables whose rows may be recovered from unreachable pages, where a row can be out of date.
/// Subscriptions are left out, because an old one may have been cancelled since.
const RECOVERABLE: [Table; 6] = [
    Table::Executions,
    Table::Outcomes,
    Table::Answers,
    Table::Acknowledgements,
    Table::Events,
    Table::Tombstones,
];

/// What was learned from the index rows, which are not copied.
#[derive(Default)]
pub(super) struct Evidence {
    /// For each ID that a row names and that had no record when the row was read.
    pub(super) clues: BTreeMap<ExecutionId, Clues>,
    pub(super) open: HashMap<ExecutionId, State>,
    pub(super) recovered: HashSet<ExecutionId>,
}

#[derive(Default)]
pub(super) struct Clues {
    pub(super) scope: Option<Scope>,
    pub(super) created_at: Option<Timestamp>,
    pub(super) request: Option<KeyedRequest>,
    /// The index of tombstones names it.
    pub(super) expired: bool,
}

impl Job<'_, '_> {
    pub(super) fn gather(&mut self, source: &Journal) -> Result<Evidence, Error> {
        let mut evidence = Evidence::default();
        let mut incomplete: HashSet<Table> = Table::ALL.iter().copied().collect();
        self.progress.begin(Phase::Copying, None);
        let opened = source.read_unchecked(|snapshot| {
            for &table in Table::ALL {
                if self.copy_table(snapshot, table, &mut evidence)? {
                    incomplete.remove(&table);
                }
            }
            Ok(())
        });
        match opened {
            Err(Error::Foreign) => self.note(Error::damaged_file("its header cannot be read"))?,
            Err(error) => self.note(error)?,
            Ok(()) => {}
        }
        if !self.report.host_kept || RECOVERABLE.iter().any(|table| incomplete.contains(table)) {
            self.progress.begin(Phase::Searching, None);
            self.search_all_pages(source, &incomplete, &mut evidence)?;
        }
        if !self.report.host_kept && self.target.sealed_count(Table::Executions)? == 0 {
            // No journal row was found, so let an ordinary read report what kind of file this is.
            source.read(source.busy_deadline(), |_| Ok::<_, Error>(()))?;
        }
        Ok(evidence)
    }

    fn note(&mut self, error: Error) -> Result<(), Error> {
        let Error::Damaged(damage) = error else { return Err(error) };
        if self.report.unreadable.last() != Some(&damage) {
            self.report.unreadable.push(damage);
        }
        Ok(())
    }

    /// Scans forwards, then backwards if a damaged page ended the scan. Returns whether the table
    /// was undamaged.
    fn copy_table(
        &mut self,
        source: &Snapshot<'_>,
        table: Table,
        evidence: &mut Evidence,
    ) -> Result<bool, Error> {
        let problems_before = self.report.unreadable.len();
        let mut found = 0;
        'scans: for keys in [Keys::ALL, Keys::ALL.descending()] {
            let mut rows = source.scan_stored(table, &keys);
            let mut previous = None;
            let obstacle = loop {
                let (key, stored) = match rows.next() {
                    Some(Ok(row)) => row,
                    Some(Err(error)) => break format!("part cannot be read: {error}"),
                    None => break 'scans,
                };
                self.progress.tick();
                let is_passed = |last| if keys.descending { &key >= last } else { &key <= last };
                match valid_body(table, &key, &stored) {
                    // A damaged branch page could make the scan loop for ever.
                    Ok(_) if previous.as_ref().is_some_and(is_passed) => {
                        break "its rows are out of order".into();
                    }
                    Ok(body) => {
                        self.take(table, &key, &stored, body, evidence)?;
                        previous = Some(key);
                        found += 1;
                    }
                    Err(damage) => self.note(damage)?,
                }
            };
            self.note(table.damaged(obstacle))?;
        }
        if table != Table::Meta && self.report.unreadable.len() == problems_before {
            let recorded = source.sealed_count(table).or_else(|_| source.stored_count(table));
            if let Err(damage) = recorded.and_then(|recorded| table.expect_rows(found, recorded)) {
                self.note(damage)?;
                return Ok(false);
            }
        }
        Ok(self.report.unreadable.len() == problems_before)
    }

    /// Copies a record, or keeps what an index row says.
    fn take(
        &mut self,
        table: Table,
        key: &[u8],
        stored: &[u8],
        body: &[u8],
        evidence: &mut Evidence,
    ) -> Result<(), Error> {
        let mut clues = Clues::default();
        let id = match table {
            Table::Meta => return self.take_meta(key, stored, body),
            Table::Executions | Table::Tombstones => return self.target.put_body(table, key, body),
            Table::Scopes | Table::SubscriptionIds => return Ok(()),
            Table::Members => {
                let row: Member = decode(key, stored)?;
                clues.scope = Some(row.scope);
                row.execution_id
            }
            Table::Open => {
                let row: OpenWork = decode(key, stored)?;
                evidence.open.insert(row.execution_id, row.state);
                clues.scope = Some(row.scope);
                clues.created_at = Some(row.created_at);
                row.execution_id
            }
            Table::ByTime => {
                let row: ByTime = decode(key, stored)?;
                clues.created_at = Some(row.created_at);
                row.execution_id
            }
            Table::RequestKeys => {
                let row: KeyedRequest = decode(key, stored)?;
                clues.scope = Some(row.scope);
                clues.request.insert(row).execution_id
            }
            Table::Expiries => {
                let row: Expiry = decode(key, stored)?;
                clues.scope = Some(row.scope);
                clues.expired = true;
                row.execution_id
            }
            Table::Outcomes
            | Table::Answers
            | Table::Acknowledgements
            | Table::Events
            | Table::HookClaims
            | Table::Subscriptions
            | Table::Deliveries => {
                let Some(id) = ExecutionId::leading(key) else { return Ok(()) };
                self.target.put_body(table, key, body)?;
                id
            }
        };
        if self.target.body(Table::Executions, &id.key())?.is_none() {
            let known = evidence.clues.entry(id).or_default();
            known.scope = known.scope.or(clues.scope);
            known.created_at = known.created_at.or(clues.created_at);
            known.request = known.request.take().or(clues.request);
            known.expired |= clues.expired;
        }
        Ok(())
    }

    fn take_meta(&mut self, key: &[u8], stored: &[u8], body: &[u8]) -> Result<(), Error> {
        match key {
            Counts::KEY => Ok(()),
            Format::KEY => match decode(key, stored) {
                Ok(Format { version }) if version > FORMAT_VERSION => {
                    Err(Error::NewerFormat(version))
                }
                _ => Ok(()),
            },
            Host::KEY if decode::<Host>(key, stored).is_err() || self.report.host_kept => Ok(()),
            _ => {
                self.report.host_kept |= key == Host::KEY;
                self.target.put_body(Table::Meta, key, body)
            }
        }
    }

    /// Recovers missing rows from pages that are no longer reachable from any table.
    fn search_all_pages(
        &mut self,
        source: &Journal,
        incomplete: &HashSet<Table>,
        evidence: &mut Evidence,
    ) -> Result<(), Error> {
        let wanted: Vec<Table> =
            RECOVERABLE.into_iter().filter(|t| incomplete.contains(t)).collect();
        // Such pages also hold executions that retention removed. If both of these tables are
        // incomplete, nothing can tell those from lost ones, so all are recovered.
        let recover_all =
            incomplete.contains(&Table::Executions) && incomplete.contains(&Table::ByTime);
        source.scan_all_pages(|key, stored| {
            self.progress.tick();
            if matches!(key, Host::KEY | Format::KEY)
                && let Ok(body) = unseal(Table::Meta, key, stored)
            {
                return self.take_meta(key, stored, body);
            }
            let sound = |&table: &Table| Some((table, valid_body(table, key, stored).ok()?));
            let Some((id, (table, body))) =
                ExecutionId::leading(key).zip(wanted.iter().find_map(sound))
            else {
                return Ok(());
            };
            let record = self.target.get::<Execution>(&id.key())?;
            if !(recover_all || record.is_some() || evidence.clues.contains_key(&id)) {
                return Ok(());
            }
            let better = match (table, record) {
                (Table::Executions, Some(kept)) => {
                    let version = |of: &Execution| (of.created_at, of.revision, of.subscriptions);
                    evidence.recovered.contains(&id)
                        && version(&decode(key, stored)?) > version(&kept)
                }
                _ => self.target.body(table, key)?.is_none(),
            };
            if better {
                if table == Table::Executions {
                    evidence.recovered.insert(id);
                }
                if table != Table::Tombstones {
                    evidence.clues.entry(id).or_default();
                }
                self.target.put_body(table, key, body)?;
            }
            Ok(())
        })?;
        for &id in &evidence.recovered {
            self.repaired(id, RepairKind::RecordRecovered);
        }
        Ok(())
    }
}
