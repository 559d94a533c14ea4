//! Checked reads of rows.

use std::cell::{Cell, OnceCell};
use std::cmp::Ordering;
use std::fmt;
use std::ops::Bound;

use super::rows::{Rows, StoredRow};
use super::{decode, unseal};
use crate::Error;
use crate::record::{Counts, FORMAT_VERSION, Format, Record};
use crate::value::{HostId, Table};

/// The journal as it was at one moment.
#[derive(derive_more::Debug)]
pub struct Snapshot<'t> {
    #[debug(skip)]
    pub(super) rows: Rows<'t>,
    /// The counts at the start of the transaction, and what it has added to each table since.
    counts: OnceCell<Counts>,
    pub(super) added: [i64; Table::ALL.len()],
    pub(super) host: Cell<Option<HostId>>,
    pub(super) format: Cell<u32>,
    cost: Cell<Cost>,
}

/// The work that a snapshot has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cost {
    /// Rows looked up or scanned.
    pub rows: u64,
    /// The size of the rows that were scanned.
    pub scanned_bytes: u64,
}

/// Which rows a scan visits, and in which order.
#[derive(Debug, Clone)]
pub struct Keys {
    pub start: Bound<Vec<u8>>,
    pub end: Bound<Vec<u8>>,
    pub descending: bool,
}

impl Keys {
    pub const ALL: Self = Self::between(Bound::Unbounded, Bound::Unbounded);

    pub const fn between(start: Bound<Vec<u8>>, end: Bound<Vec<u8>>) -> Self {
        Self { start, end, descending: false }
    }

    pub fn with_prefix(prefix: &[u8]) -> Self {
        let end =
            prefix.iter().rposition(|&byte| byte < u8::MAX).map_or(Bound::Unbounded, |last| {
                Bound::Excluded([&prefix[..last], &[prefix[last] + 1]].concat())
            });
        Self::between(Bound::Included(prefix.into()), end)
    }

    pub fn descending(self) -> Self {
        Self { descending: true, ..self }
    }
}

impl<'t> Snapshot<'t> {
    pub(super) fn new(rows: Rows<'t>) -> Self {
        let (counts, added, host, cost) = Default::default();
        Self { rows, counts, added, host, format: Cell::new(FORMAT_VERSION), cost }
    }

    pub(super) fn check_format(&self) -> Result<(), Error> {
        match self.get(Format::KEY) {
            Ok(Some(Format { version })) if version <= FORMAT_VERSION => {
                self.format.set(version);
                Ok(())
            }
            Ok(Some(Format { version })) => Err(Error::NewerFormat(version)),
            _ if self.rows.is_foreign() => Err(Error::Foreign),
            Ok(None) => Err(Table::Meta.damaged("the format version is missing")),
            Err(error) => Err(error),
        }
    }

    /// The journal's format. It is below `FORMAT_VERSION` until the journal has been migrated.
    pub fn format_version(&self) -> u32 {
        self.format.get()
    }

    /// Whether there is a journal at all.
    pub fn exists(&self) -> bool {
        !matches!(self.rows, Rows::Absent)
    }

    pub fn cost(&self) -> Cost {
        self.cost.get()
    }

    fn count_row(&self, scanned_bytes: usize) {
        self.cost.update(|cost| Cost {
            rows: cost.rows + 1,
            scanned_bytes: cost.scanned_bytes + scanned_bytes as u64,
        });
    }

    /// The record under `key`. Damage can hide a row: see [`Self::prove_absent`].
    pub fn get<R: Record>(&self, key: &[u8]) -> Result<Option<R>, Error> {
        self.count_row(0);
        self.rows.get(R::TABLE, key, |stored| decode(key, stored))
    }

    /// The record under `key`, which another row refers to. If it is missing, that is damage.
    pub fn require<R: Record>(&self, key: &[u8], what: impl fmt::Display) -> Result<R, Error> {
        self.get(key)?.ok_or_else(|| R::TABLE.damaged(format_args!("the row of {what} is missing")))
    }

    /// The unsealed value under `key`.
    pub fn body(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.count_row(0);
        self.rows.get(table, key, |stored| unseal(table, key, stored).map(Vec::from))
    }

    /// Rows as they are stored, seal and all.
    pub fn scan_stored<'a>(
        &'a self,
        table: Table,
        keys: &Keys,
    ) -> impl Iterator<Item = Result<StoredRow, Error>> + use<'a, 't> {
        let count = |(key, stored): &StoredRow| self.count_row(key.len() + stored.len());
        self.rows.scan(table, keys).map(move |row| row.inspect(count))
    }

    pub fn scan<'a, R: Record>(
        &'a self,
        keys: &Keys,
    ) -> impl Iterator<Item = Result<R, Error>> + use<'a, 't, R> {
        let rows = self.scan_stored(R::TABLE, keys);
        rows.map(|row| row.and_then(|(key, stored)| decode(&key, &stored)))
    }

    /// The first `limit` records among `keys`.
    pub fn first<R: Record>(&self, keys: &Keys, limit: usize) -> Result<Vec<R>, Error> {
        self.scan(keys).take(limit).collect()
    }

    /// Every record whose key begins with `prefix`.
    pub fn list<R: Record>(&self, prefix: &[u8]) -> Result<Vec<R>, Error> {
        self.scan(&Keys::with_prefix(prefix)).collect()
    }

    /// Every record of a table, checked against its count.
    pub fn list_all<R: Record>(&self) -> Result<Vec<R>, Error> {
        let records = self.list(&[])?;
        R::TABLE.expect_rows(records.len() as u64, self.sealed_count(R::TABLE)?)?;
        Ok(records)
    }

    /// As [`Self::get`], but `None` is checked with [`Self::prove_absent`].
    pub fn get_or_prove_absent<R: Record>(&self, key: &[u8]) -> Result<Option<R>, Error> {
        match self.get(key)? {
            None => self.prove_absent(R::TABLE, key).map(|()| None),
            found => Ok(found),
        }
    }

    /// Proves that a lookup found nothing because there is no such row, and not because of damage.
    ///
    /// A failed search ends between two rows. If both have valid seals and lie on either side of
    /// the key, the search went to the right place. If the count is right too, no row was lost.
    pub fn prove_absent(&self, table: Table, key: &[u8]) -> Result<(), Error> {
        let below = Keys::between(Bound::Unbounded, Bound::Excluded(key.into())).descending();
        let above = Keys::between(Bound::Included(key.into()), Bound::Unbounded);
        for (side, order) in [(below, Ordering::Less), (above, Ordering::Greater)] {
            if let Some((neighbour, stored)) = self.scan_stored(table, &side).next().transpose()? {
                unseal(table, &neighbour, &stored)?;
                if neighbour[..].cmp(key) != order {
                    return Err(table.damaged("its rows are out of order"));
                }
            }
        }
        self.check_count(table)
    }

    pub(super) fn counts(&self) -> Result<&Counts, Error> {
        if let Some(counts) = self.counts.get() {
            return Ok(counts);
        }
        let counts = self.require(Counts::KEY, "the counts")?;
        Ok(self.counts.get_or_init(|| counts))
    }

    /// How many rows the table should have.
    pub fn sealed_count(&self, table: Table) -> Result<u64, Error> {
        if !self.exists() {
            return Ok(0);
        }
        Ok(self.counts()?.of(table).saturating_add_signed(self.added[table as usize]))
    }

    /// How many rows redb says that the table has. Takes constant time.
    pub fn stored_count(&self, table: Table) -> Result<u64, Error> {
        self.rows.len(table)
    }

    pub fn check_count(&self, table: Table) -> Result<(), Error> {
        table.expect_rows(self.stored_count(table)?, self.sealed_count(table)?)
    }

    /// Detects, in constant time, a row that was lost or added in any table.
    pub fn check_counts(&self) -> Result<(), Error> {
        Table::counted().try_for_each(|table| self.check_count(table))?;
        let executions = self.sealed_count(Table::Executions)?;
        let acknowledged = self.sealed_count(Table::Acknowledgements)?;
        // Every execution is either open or acknowledged.
        Table::Open
            .expect_rows(self.sealed_count(Table::Open)?, executions.wrapping_sub(acknowledged))?;
        Table::ByTime.expect_rows(self.sealed_count(Table::ByTime)?, executions)
    }
}

impl Table {
    /// Reports damage unless the number of rows found is the number recorded.
    pub fn expect_rows(self, found: u64, recorded: u64) -> Result<(), Error> {
        if found == recorded {
            return Ok(());
        }
        Err(self.damaged(format_args!("found {found} rows where {recorded} were recorded")))
    }
}
