use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Record, require};
use crate::value::{HostId, Table};

/// The format that this program writes. It reads every earlier one too.
pub const FORMAT_VERSION: u32 = 2;

/// The one row whose key, seal and shape no format may change: it is how a program learns that a
/// journal is too new for it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Format {
    pub version: u32,
}

impl Format {
    pub const KEY: &[u8] = b"format";
}

impl Record for Format {
    const TABLE: Table = Table::Meta;

    fn key(&self) -> Vec<u8> {
        Self::KEY.into()
    }

    fn validate(&self) -> Result<(), &'static str> {
        require(self.version > 0, "format version 0")
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    pub id: HostId,
}

impl Host {
    pub const KEY: &[u8] = b"host";
}

impl Record for Host {
    const TABLE: Table = Table::Meta;

    fn key(&self) -> Vec<u8> {
        Self::KEY.into()
    }
}

/// How many rows each table should have, by its name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub rows: BTreeMap<String, u64>,
}

impl Counts {
    pub const KEY: &[u8] = b"counts";

    pub fn of(&self, table: Table) -> u64 {
        self.rows.get(table.as_str()).copied().unwrap_or(0)
    }
}

impl Record for Counts {
    const TABLE: Table = Table::Meta;

    fn key(&self) -> Vec<u8> {
        Self::KEY.into()
    }

    fn validate(&self) -> Result<(), &'static str> {
        let whole = Table::counted().all(|table| self.rows.contains_key(table.as_str()));
        require(whole, "a table has no count")
    }
}
