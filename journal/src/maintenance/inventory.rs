//! What a journal holds, from its counts alone.

use std::fs;

use super::compact::disk_bytes;
use crate::record::ByTime;
use crate::store::{Keys, Snapshot};
use crate::value::{HostId, Table, Timestamp};
use crate::{Error, Journal};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Inventory {
    /// `None` if there is no journal yet.
    pub host: Option<HostId>,
    /// `None` if there is no journal yet.
    pub format_version: Option<u32>,
    pub rows: Vec<(Table, u64)>,
    pub oldest: Option<Timestamp>,
    pub newest: Option<Timestamp>,
    pub journal_bytes: u64,
    pub log_files: u64,
    pub log_bytes: u64,
    pub order_files: u64,
    pub order_bytes: u64,
}

pub fn inventory(journal: &Journal) -> Result<Inventory, Error> {
    let mut inventory = journal.read(journal.busy_deadline(), |snapshot| {
        snapshot.check_counts()?;
        let count = |table| Ok((table, snapshot.sealed_count(table)?));
        Ok::<_, Error>(Inventory {
            host: snapshot.exists().then(|| snapshot.host()).transpose()?,
            format_version: snapshot.exists().then(|| snapshot.format_version()),
            rows: Table::counted().map(count).collect::<Result<_, Error>>()?,
            oldest: first_created(snapshot, &Keys::ALL)?,
            newest: first_created(snapshot, &Keys::ALL.descending())?,
            journal_bytes: if snapshot.exists() { disk_bytes(journal)? } else { 0 },
            ..Inventory::default()
        })
    })?;
    let logs = fs::read_dir(journal.side_files().logs()).into_iter().flatten().flatten();
    for log in logs.filter_map(|log| log.metadata().ok()) {
        inventory.log_files += 1;
        inventory.log_bytes += log.len();
    }
    let orders = fs::read_dir(journal.side_files().orders()).into_iter().flatten().flatten();
    for order in orders.filter_map(|order| order.metadata().ok()).filter(|order| order.len() > 0) {
        inventory.order_files += 1;
        inventory.order_bytes += order.len();
    }
    Ok(inventory)
}

fn first_created(snapshot: &Snapshot<'_>, keys: &Keys) -> Result<Option<Timestamp>, Error> {
    Ok(snapshot.first::<ByTime>(keys, 1)?.pop().map(|row| row.created_at))
}

pub(super) fn total_rows(snapshot: &Snapshot<'_>) -> Result<u64, Error> {
    Table::ALL.iter().try_fold(0, |sum: u64, &t| Ok(sum.saturating_add(snapshot.stored_count(t)?)))
}
