//! The fixed binary form of the small rows that every execution has.
//!
//! Most of such a row's data is already in its key. JSON would repeat it, at several times the size
//! and decoding time.

use std::str::FromStr;

use crate::value::{Digest, ExecutionId, Scope, Timestamp};

/// How a record is stored instead of as JSON.
#[derive(Debug)]
pub struct Packing<R> {
    /// The fields that are not in the key.
    pub(crate) body: fn(&R) -> Vec<u8>,
    /// Decodes the record from its key and its body.
    pub(crate) read: fn(&mut Fields<'_>, &mut Fields<'_>) -> Option<R>,
}

impl<R> Packing<R> {
    /// `None` if a field is missing or malformed, or if any byte is left over.
    pub(crate) fn unpack(&self, key: &[u8], body: &[u8]) -> Option<R> {
        let mut key = Fields(key);
        let mut body = Fields(body);
        let record = (self.read)(&mut key, &mut body)?;
        (key.0.is_empty() && body.0.is_empty()).then_some(record)
    }
}

/// Bytes that are read from the front.
#[derive(Debug)]
pub(crate) struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    pub(super) fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub(super) fn flag(&mut self) -> Option<bool> {
        match self.bytes()? {
            [0] => Some(false),
            [1] => Some(true),
            _ => None,
        }
    }

    pub(super) fn number(&mut self) -> Option<u64> {
        self.bytes().map(u64::from_be_bytes)
    }

    pub(super) fn id(&mut self) -> Option<ExecutionId> {
        ExecutionId::leading(&self.bytes::<8>()?)
    }

    pub(super) fn time(&mut self) -> Option<Timestamp> {
        Timestamp::from_micros(self.number()?)
    }

    pub(super) fn scope(&mut self) -> Option<Scope> {
        match self.bytes()? {
            [Scope::UNATTRIBUTED] => Some(Scope::Unattributed),
            [Scope::EXECUTION] => self.id().map(Scope::Execution),
            [Scope::SESSION] => self.bytes().map(Digest::from_bytes).map(Scope::Session),
            _ => None,
        }
    }

    /// The name of a variant, and a space.
    pub(super) fn keyword<K: FromStr>(&mut self) -> Option<K> {
        let (name, rest) = self.0.split_at(self.0.iter().position(|&byte| byte == b' ')?);
        self.0 = &rest[1..];
        Fields(name).last_keyword()
    }

    /// The name of a variant, which runs to the end.
    pub(super) fn last_keyword<K: FromStr>(&mut self) -> Option<K> {
        str::from_utf8(std::mem::take(&mut self.0)).ok()?.parse().ok()
    }
}
