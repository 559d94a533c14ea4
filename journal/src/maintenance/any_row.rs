//! Rows whose table, and so whose type, is known only at run time.

use crate::Error;
use crate::record::*;
use crate::store::{decode, decode_json, encode, unseal};
use crate::value::Table;

/// Calls a generic function with the type of a table's records. `None` if it has no one type.
macro_rules! for_record_of {
    ($table:expr, $call:ident $arguments:tt) => {
        match $table {
            Table::Meta | Table::Answers => None,
            Table::Executions => Some($call::<Execution> $arguments),
            Table::Outcomes => Some($call::<Outcome> $arguments),
            Table::Acknowledgements => Some($call::<Acknowledgement> $arguments),
            Table::Events => Some($call::<Event> $arguments),
            Table::Members => Some($call::<Member> $arguments),
            Table::Scopes => Some($call::<ScopeCount> $arguments),
            Table::Open => Some($call::<OpenWork> $arguments),
            Table::ByTime => Some($call::<ByTime> $arguments),
            Table::RequestKeys => Some($call::<KeyedRequest> $arguments),
            Table::Tombstones => Some($call::<Tombstone> $arguments),
            Table::Expiries => Some($call::<Expiry> $arguments),
            Table::HookClaims => Some($call::<HookClaim> $arguments),
            Table::Subscriptions => Some($call::<Subscription> $arguments),
            Table::SubscriptionIds => Some($call::<SubscriptionLink> $arguments),
            Table::Deliveries => Some($call::<QueuedNotification> $arguments),
        }
    };
}

/// The body of a stored value, if it is sealed and holds a record of its table.
pub(super) fn valid_body<'a>(
    table: Table,
    key: &[u8],
    stored: &'a [u8],
) -> Result<&'a [u8], Error> {
    fn check<R: Record>(key: &[u8], stored: &[u8]) -> Result<(), Error> {
        decode::<R>(key, stored).map(drop)
    }
    let body = unseal(table, key, stored)?;
    for_record_of!(table, check(key, stored)).transpose()?;
    Ok(body)
}

/// An answer's bytes, or any other row as JSON on one line, unknown members included.
pub(super) fn exported(table: Table, key: &[u8], stored: &[u8]) -> Result<Vec<u8>, Error> {
    fn unpack<R: Record>(key: &[u8], stored: &[u8]) -> Option<Result<Vec<u8>, Error>> {
        let json = |row: R| serde_json::to_vec(&row).map_err(|error| R::TABLE.damaged(error));
        R::PACKING.map(|_| decode(key, stored).and_then(json))
    }
    if let Some(json) = for_record_of!(table, unpack(key, stored)).flatten() {
        return json;
    }
    let body = unseal(table, key, stored)?;
    Ok(match table {
        Table::Answers => body.into(),
        // In valid JSON a raw line break is only white space, so a space can replace it.
        _ => body.trim_ascii().iter().map(|&byte| byte.max(b' ')).collect(),
    })
}

/// The key and the body under which an exported record is stored.
pub(super) fn imported(table: Table, json: Vec<u8>) -> Result<(Vec<u8>, Vec<u8>), String> {
    fn row<R: Record>(json: Vec<u8>) -> Result<(Vec<u8>, Vec<u8>), String> {
        let record: R = decode_json(&json)?;
        let packed = R::PACKING.map(|_| encode(&record).map_err(|error| error.to_string()));
        Ok((record.key(), packed.transpose()?.unwrap_or(json)))
    }
    for_record_of!(table, row(json)).unwrap_or(Err("such a row does not hold its own key".into()))
}
