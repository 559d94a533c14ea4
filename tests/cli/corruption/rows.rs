//! Changes a journal's rows behind its back, with stock redb.

use std::path::Path;

use agentctl_journal::internal::{Record, Table, decode, encode, seal, unseal};
use redb::{ConcurrencyMode, ReadableTable, ReadableTableMetadata, TableDefinition};
use serde_json::Value;

pub struct Rows(redb::WriteTransaction);

/// A table and a key.
#[derive(Debug, Clone)]
pub struct Place(pub Table, pub Vec<u8>);

/// Runs `edit` on the journal at `path`, which nobody else may be writing.
pub fn tamper(path: &Path, edit: impl FnOnce(&Rows)) {
    let mut builder = redb::Builder::new();
    let database = builder.set_concurrency_mode(ConcurrencyMode::MultiWriter).open(path).unwrap();
    let rows = Rows(database.begin_write().unwrap());
    edit(&rows);
    rows.0.commit().unwrap();
}

impl Rows {
    fn table(&self, table: Table) -> redb::Table<'_, &'static [u8], &'static [u8]> {
        self.0.open_table(TableDefinition::new(table.as_str())).unwrap()
    }

    fn stored(&self, Place(table, key): &Place) -> Vec<u8> {
        self.table(*table).get(&key[..]).unwrap().expect("a row to change").value().to_vec()
    }

    fn store(&self, Place(table, key): &Place, value: &[u8]) {
        self.table(*table).insert(&key[..], value).unwrap();
    }

    pub fn record<R: Record>(&self, at: &Place) -> R {
        decode(&at.1, &self.stored(at)).unwrap()
    }

    /// Stores a sound row, and tells no count and no other row.
    pub fn put<R: Record>(&self, record: &R) {
        let (key, body) = (record.key(), encode(record).unwrap());
        self.store(&Place(R::TABLE, key.clone()), &seal(R::TABLE, &key, &body));
    }

    pub fn json(&self, at: &Place) -> Value {
        serde_json::from_slice(unseal(at.0, &at.1, &self.stored(at)).unwrap()).unwrap()
    }

    /// Stores any text, with a good seal.
    pub fn forge(&self, at: &Place, body: impl ToString) {
        self.store(at, &seal(at.0, &at.1, body.to_string().as_bytes()));
    }

    pub fn set(&self, at: &Place, member: &str, value: impl serde::Serialize) {
        let mut json = self.json(at);
        json[member] = serde_json::to_value(value).unwrap();
        self.forge(at, json);
    }

    pub fn unset(&self, at: &Place, member: &str) {
        let mut json = self.json(at);
        json.as_object_mut().unwrap().remove(member).expect("a member to remove");
        self.forge(at, json);
    }

    /// Adds members as they are written, so that they can repeat a name.
    pub fn append(&self, at: &Place, members: &str) {
        let json = self.json(at).to_string();
        self.forge(at, format!("{},{members}}}", &json[..json.len() - 1]));
    }

    /// Adds a member again, with the same value, under this spelling of its name.
    pub fn repeat(&self, at: &Place, name: &str) {
        self.append(at, &format!("\"{name}\":{}", self.json(at)[name.to_lowercase()]));
    }

    pub fn remove(&self, Place(table, key): &Place) {
        assert!(self.table(*table).remove(&key[..]).unwrap().is_some(), "no row to remove");
    }

    pub fn break_seal(&self, at: &Place) {
        let mut stored = self.stored(at);
        stored[0] ^= 1;
        self.store(at, &stored);
    }

    /// Copies a row, with the seal of its old place.
    pub fn copy(&self, from: &Place, to: &Place) {
        self.store(to, &self.stored(from));
    }

    /// Makes the sealed counts agree with whatever was done, as a faulty writer would.
    pub fn recount(&self) {
        let count = |table: Table| (table.as_str().into(), self.table(table).len().unwrap().into());
        let rows: serde_json::Map<_, _> = Table::counted().map(count).collect();
        self.set(&Place(Table::Meta, b"counts".into()), "rows", rows);
    }
}
