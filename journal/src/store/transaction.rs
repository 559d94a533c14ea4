//! Sealed, counted writes of rows.

use redb::{Database, WriteTransaction};

use super::Snapshot;
use super::codec::{encode, reencode, seal};
use super::rows::Rows;
use crate::Error;
use crate::record::{Counts, FORMAT_VERSION, Format, Host, Record};
use crate::side_files::SideFiles;
use crate::value::{ExecutionId, HostId, Table};

/// A change to the journal. It reads as a [`Snapshot`] that includes its own writes.
#[derive(Debug, derive_more::Deref)]
pub struct Transaction<'t> {
    #[deref]
    view: Snapshot<'t>,
    changed: bool,
    /// The work for which the migration is postponed. Empty if the format is the present one.
    pub(super) older_owners: Vec<(ExecutionId, String)>,
}

impl<'t> Transaction<'t> {
    fn new(write: &'t WriteTransaction) -> Self {
        Self { view: Snapshot::new(Rows::writing(write)), changed: false, older_owners: Vec::new() }
    }

    /// Returns what `change` did, and whether there is anything to commit.
    pub(super) fn run<T, E: From<Error>>(
        write: &'t WriteTransaction,
        files: &SideFiles,
        change: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<(T, bool), E> {
        let mut transaction = Self::new(write);
        let result = (|| {
            // A later release may have upgraded the file since this handle was opened.
            transaction.check_format()?;
            transaction.migrate(files)?;
            let value = change(&mut transaction)?;
            transaction.seal_counts()?;
            Ok((value, transaction.changed))
        })();
        transaction.view.rows.close()?;
        result
    }

    /// Stores a record. A record that it replaces must be undamaged; its unknown members are kept.
    pub fn put<R: Record>(&mut self, record: &R) -> Result<(), Error> {
        if !record.fits_format_1() {
            self.require_current_format()?;
        }
        let key = record.key();
        let rewritten = self.rows.get(R::TABLE, &key, |stored| reencode(record, &key, stored))?;
        let body = rewritten.map_or_else(|| encode(record), Ok)?;
        self.put_body(R::TABLE, &key, &body)
    }

    /// Seals and stores bytes without looking at them.
    pub fn put_body(&mut self, table: Table, key: &[u8], body: &[u8]) -> Result<(), Error> {
        let replaced = self.view.rows.set(table, key, Some(&seal(table, key, body)))?;
        self.view.added[table as usize] += i64::from(!replaced);
        self.changed = true;
        Ok(())
    }

    /// Returns whether there was such a row.
    pub fn remove(&mut self, table: Table, key: &[u8]) -> Result<bool, Error> {
        let removed = self.view.rows.set(table, key, None)?;
        self.view.added[table as usize] -= i64::from(removed);
        self.changed |= removed;
        Ok(removed)
    }

    /// Adjusts each count by what this transaction did. A recount would hide rows lost earlier.
    fn seal_counts(&mut self) -> Result<(), Error> {
        if Table::counted().all(|table| self.added[table as usize] == 0) {
            return Ok(());
        }
        let mut counts = self.counts()?.clone();
        for table in Table::counted() {
            counts.rows.insert(table.as_str().into(), self.sealed_count(table)?);
        }
        self.put(&counts)
    }
}

/// Gives a new database every table and the rows that make it a journal.
pub(super) fn initialise(database: &Database, host: HostId) -> Result<(), Error> {
    let write = database.begin_write().map_err(Error::from_redb)?;
    for table in Table::ALL {
        write.open_table(table.definition()).map_err(Error::from_redb)?;
    }
    let mut transaction = Transaction::new(&write);
    transaction.put(&Format { version: FORMAT_VERSION })?;
    transaction.put(&Host { id: host })?;
    transaction
        .put(&Counts { rows: Table::counted().map(|t| (t.as_str().into(), 0)).collect() })?;
    drop(transaction);
    write.commit().map_err(Error::from_redb)
}
