//! Turns records into sealed bytes and back. The seal is needed because redb verifies no checksum
//! on a read.

use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::strict_json;
use crate::Error;
use crate::record::Record;
use crate::value::Table;

/// The limit on one row's value, without its seal.
pub const MAX_RECORD_BYTES: usize = 1 << 20;
const SEAL_BYTES: usize = 16;

fn checksum(table: Table, key: &[u8], body: &[u8]) -> [u8; 32] {
    Sha256::new()
        .chain_update(table.as_str())
        .chain_update([0])
        .chain_update((key.len() as u32).to_be_bytes())
        .chain_update(key)
        .chain_update(body)
        .finalize()
        .into()
}

/// The stored form of `body`: a checksum that ties it to its table and key, then the body.
pub fn seal(table: Table, key: &[u8], body: &[u8]) -> Vec<u8> {
    [&checksum(table, key, body)[..SEAL_BYTES], body].concat()
}

/// The body of a stored value, if its seal holds.
pub fn unseal<'a>(table: Table, key: &[u8], stored: &'a [u8]) -> Result<&'a [u8], Error> {
    match stored.split_at_checked(SEAL_BYTES) {
        Some((_, body)) if body.len() > MAX_RECORD_BYTES => Err(bad_row(table, key, "over 1 MiB")),
        Some((seal, body)) if seal == &checksum(table, key, body)[..SEAL_BYTES] => Ok(body),
        _ => Err(bad_row(table, key, "its seal is broken")),
    }
}

/// Reads a stored value. Every reader of every record comes through here.
pub fn decode<R: Record>(key: &[u8], stored: &[u8]) -> Result<R, Error> {
    let body = unseal(R::TABLE, key, stored)?;
    decode_body(key, body).map_err(|problem| bad_row(R::TABLE, key, &problem))
}

fn decode_body<R: Record>(key: &[u8], body: &[u8]) -> Result<R, String> {
    if let Some(packing) = R::PACKING {
        let record = packing.unpack(key, body).ok_or("its fields are malformed")?;
        record.validate()?;
        return Ok(record);
    }
    let record: R = decode_json(body)?;
    if record.key() == key { Ok(record) } else { Err("it belongs under another key".into()) }
}

/// Reads the JSON of a record, or says what is wrong with it.
pub fn decode_json<R: Record>(json: &[u8]) -> Result<R, String> {
    let json = str::from_utf8(json).map_err(|error| error.to_string())?;
    strict_json::check(json).map_err(|error| error.to_string())?;
    let record: R = serde_json::from_str(json).map_err(|error| error.to_string())?;
    record.validate()?;
    Ok(record)
}

/// Encodes a record's body, refusing a record that could not be read back.
pub fn encode<R: Record>(record: &R) -> Result<Vec<u8>, Error> {
    record.validate().map_err(|rule| invalid(R::TABLE, rule))?;
    within_limit(match R::PACKING {
        Some(packing) => (packing.body)(record),
        None => serde_json::to_vec(record).map_err(|error| invalid(R::TABLE, error))?,
    })
}

/// Encodes `record` in place of `stored`, keeping the members that a later release added to it.
pub(super) fn reencode<R: Record>(record: &R, key: &[u8], stored: &[u8]) -> Result<Vec<u8>, Error> {
    let new = encode(record)?;
    let understood = encode(&decode::<R>(key, stored)?)?;
    let old = &stored[SEAL_BYTES..];
    if old == understood {
        return Ok(new);
    }
    let parse = |json| serde_json::from_slice::<Value>(json).map_err(|e| invalid(R::TABLE, e));
    let mut merged = parse(&new)?;
    strict_json::keep_unknown(parse(old)?, &parse(&understood)?, &mut merged);
    within_limit(merged.to_string().into_bytes())
}

fn within_limit(body: Vec<u8>) -> Result<Vec<u8>, Error> {
    if body.len() > MAX_RECORD_BYTES { Err(Error::TooLarge(body.len())) } else { Ok(body) }
}

fn invalid(table: Table, problem: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("refused a row for table {table}: {problem}"))
}

fn bad_row(table: Table, key: &[u8], problem: &str) -> Error {
    table.damaged(format_args!("row {}: {problem:.300}", hex::encode(&key[..key.len().min(48)])))
}
