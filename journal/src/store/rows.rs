//! Unchecked bytes in and out of redb's tables, the same for a read and a write transaction.

use std::cell::OnceCell;
use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{iter, mem};

use redb::{ReadTransaction, ReadableTable, ReadableTableMetadata, WriteTransaction};

use super::Keys;
use crate::Error;
use crate::value::Table;

/// A key, and its value with the seal.
pub type StoredRow = (Vec<u8>, Vec<u8>);
type Bytes = &'static [u8];
/// Each table is opened when it is first used.
type Tables<T> = Box<[OnceCell<T>; Table::ALL.len()]>;

pub(super) enum Rows<'t> {
    /// There is no journal yet.
    Absent,
    Read(&'t ReadTransaction, Tables<redb::ReadOnlyTable<Bytes, Bytes>>),
    Write(&'t WriteTransaction, Tables<redb::Table<'t, Bytes, Bytes>>),
}

impl Table {
    pub(super) fn definition(self) -> redb::TableDefinition<'static, Bytes, Bytes> {
        redb::TableDefinition::new(self.as_str())
    }
}

/// Reports a panic as damage, because redb panics on some damaged pages. Wrap only calls of redb
/// in it, so that a bug of ours is never blamed on the journal.
pub(super) fn catch_panic<T>(call: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|_| Err(Error::damaged_file("a page of the file cannot be read")))
}

fn opened<T>(
    slot: &OnceCell<T>,
    open: impl FnOnce() -> Result<T, redb::TableError>,
) -> Result<&T, Error> {
    if let Some(table) = slot.get() {
        return Ok(table);
    }
    let table = open().map_err(Error::from_redb)?;
    Ok(slot.get_or_init(|| table))
}

/// Evaluates `$body` on the open table, whichever type it has, or gives `$absent`.
macro_rules! with_table {
    ($rows:expr, $table:expr, $absent:expr, |$open:ident| $body:expr) => {
        catch_panic(|| match $rows {
            Rows::Absent => Ok($absent),
            Rows::Read(from, tables) => {
                let slot = &tables[$table as usize];
                let $open = opened(slot, || from.open_table($table.definition()))?;
                $body.map_err(Error::from_redb)
            }
            Rows::Write(from, tables) => {
                let slot = &tables[$table as usize];
                let $open = opened(slot, || from.open_table($table.definition()))?;
                $body.map_err(Error::from_redb)
            }
        })
    };
}

impl<'t> Rows<'t> {
    pub(super) fn reading(from: &'t ReadTransaction) -> Self {
        Self::Read(from, Box::default())
    }

    pub(super) fn writing(to: &'t WriteTransaction) -> Self {
        Self::Write(to, Box::default())
    }

    /// After one panic in a write, closing any table panics too. Each table's panic is caught
    /// separately, because a second panic during unwinding would abort the process.
    pub(super) fn close(self) -> Result<(), Error> {
        let Self::Write(_, tables) = self else { return Ok(()) };
        let mut closed = Ok(());
        for table in *tables {
            closed = closed.and(catch_panic(|| {
                drop(table);
                Ok(())
            }));
        }
        closed
    }

    /// Whether this is some other program's redb file.
    pub(super) fn is_foreign(&self) -> bool {
        let Self::Read(from, _) = self else { return false };
        let ours = |table: &Table| catch_panic(|| Ok(from.open_table(table.definition()).is_ok()));
        !Table::ALL.iter().any(|table| ours(table).unwrap_or(true))
    }

    pub(super) fn len(&self, table: Table) -> Result<u64, Error> {
        with_table!(self, table, 0, |open| open.len())
    }

    pub(super) fn get<T>(
        &self,
        table: Table,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let found = with_table!(self, table, None, |open| open.get(key))?;
        catch_panic(|| Ok(found.as_ref().map(|value| value.value())))?.map(read).transpose()
    }

    /// The rows are copied out, because even a look at redb's own bytes can panic.
    pub(super) fn scan<'a>(
        &'a self,
        table: Table,
        keys: &Keys,
    ) -> impl Iterator<Item = Result<StoredRow, Error>> + use<'a, 't> {
        let bounds: (Bound<&[u8]>, Bound<&[u8]>) =
            (keys.start.as_ref().map(Vec::as_slice), keys.end.as_ref().map(Vec::as_slice));
        let mut rest = with_table!(self, table, None, |open| open.range(bounds).map(Some));
        let descending = keys.descending;
        let mut next = move || {
            // The range is put back only after a good row, so an error ends the scan.
            let Some(mut rows) = mem::replace(&mut rest, Ok(None))? else { return Ok(None) };
            let row = if descending { rows.next_back() } else { rows.next() };
            let row = row.transpose().map_err(Error::from_redb)?;
            let row = row.map(|(key, value)| (key.value().into(), value.value().into()));
            rest = Ok(Some(rows));
            Ok(row)
        };
        iter::from_fn(move || catch_panic(&mut next).transpose())
    }

    /// Stores `value`, or removes the row for `None`. Returns whether there was a row before.
    pub(super) fn set(
        &mut self,
        table: Table,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<bool, Error> {
        self.len(table)?;
        let Self::Write(_, tables) = self else { return Err(Error::Missing) };
        let open = tables[table as usize].get_mut().ok_or(Error::Missing)?;
        catch_panic(|| {
            let before = match value {
                Some(value) => open.insert(key, value),
                None => open.remove(key),
            };
            Ok(before.map_err(Error::from_redb)?.is_some())
        })
    }
}
