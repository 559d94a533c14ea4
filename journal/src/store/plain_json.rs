//! Reads, in one pass, JSON that is exactly as this release writes it.
//!
//! That means no white space, and only known members, in the order of their struct's fields. No
//! member can then come twice, so the pass of [`super::strict_json::check`] is not needed, and no
//! name has to be searched for. This only ever accepts: whatever else it meets, sound or not, is
//! left to that check and to serde_json.

use std::fmt::Display;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Visitor};

/// `None` says nothing about `json`. `Some` is what the strict decoder would give.
pub(super) fn read<'de, T: Deserialize<'de>>(json: &'de str) -> Option<T> {
    let mut rest = Rest(json);
    T::deserialize(&mut rest).ok().filter(|_| rest.0.is_empty())
}

#[derive(Debug, thiserror::Error)]
#[error("not as this release writes it")]
struct Unusual;

type Result<T> = std::result::Result<T, Unusual>;

impl de::Error for Unusual {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

/// What has not been read yet.
struct Rest<'de>(&'de str);

impl<'de> Rest<'de> {
    fn skip(&mut self, text: &str) -> bool {
        self.0.strip_prefix(text).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.skip(text) { Ok(()) } else { Err(Unusual) }
    }

    /// Takes the next string, if it has no escape.
    fn plain_string(&mut self) -> Option<&'de str> {
        let inside = self.0.strip_prefix('"')?;
        let (text, after) = inside.split_at(memchr::memchr2(b'"', b'\\', inside.as_bytes())?);
        let after = after.strip_prefix('"')?;
        // Without a branch for each byte, so that it is vectorised.
        let has_control = text.bytes().fold(false, |found, byte| found | (byte < b' '));
        (!has_control).then(|| self.0 = after).map(|()| text)
    }

    /// Has serde_json read the next number or string.
    fn scalar<T: Deserialize<'de>>(&mut self) -> Result<T> {
        let mut values = serde_json::Deserializer::from_str(self.0).into_iter();
        let value = values.next().ok_or(Unusual)?.map_err(|_| Unusual)?;
        self.0 = self.0.get(values.byte_offset()..).ok_or(Unusual)?;
        Ok(value)
    }

    /// Visits the array or the object that comes next.
    fn within<T>(
        &mut self,
        [open, close]: [&str; 2],
        names: &'static [&'static str],
        visit: impl FnOnce(Entries<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        self.expect(open)?;
        let value = visit(Entries { rest: self, names: names.iter(), is_first: true })?;
        self.expect(close).map(|()| value)
    }
}

macro_rules! scalars {
    ($($method:ident => $visit:ident,)+) => {
        $(fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.scalar()?)
        })+
    };
}

impl<'de> de::Deserializer<'de> for &mut Rest<'de> {
    type Error = Unusual;

    /// Maps and flattened members come here, and could hide a name that comes twice.
    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        Err(Unusual)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i64 u8 u16 f32 char bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct
        map identifier ignored_any
    }

    scalars! {
        deserialize_bool => visit_bool,
        deserialize_i32 => visit_i32,
        deserialize_u32 => visit_u32,
        deserialize_u64 => visit_u64,
        deserialize_f64 => visit_f64,
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.plain_string() {
            Some(text) => visitor.visit_borrowed_str(text),
            None => visitor.visit_string(self.scalar()?),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.skip("null") { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.plain_string().ok_or(Unusual)?))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.within(["[", "]"], &[], |items| visitor.visit_seq(items))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.within(["{", "}"], fields, |members| visitor.visit_map(members))
    }
}

/// The inside of an array or an object.
struct Entries<'a, 'de> {
    rest: &'a mut Rest<'de>,
    /// The members that may still come.
    names: std::slice::Iter<'static, &'static str>,
    is_first: bool,
}

impl Entries<'_, '_> {
    fn has_next(&mut self) -> bool {
        if std::mem::take(&mut self.is_first) {
            !self.rest.0.starts_with([']', '}'])
        } else {
            self.rest.skip(",")
        }
    }
}

impl<'de> de::SeqAccess<'de> for Entries<'_, 'de> {
    type Error = Unusual;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.has_next().then(|| seed.deserialize(&mut *self.rest)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_, 'de> {
    type Error = Unusual;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next() {
            return Ok(None);
        }
        self.rest.expect("\"")?;
        let text = self.rest.0;
        let fits = |name: &str| text.as_bytes().get(name.len()) == Some(&b'"');
        let name = self.names.find(|name| fits(name) && self.rest.skip(name)).ok_or(Unusual)?;
        self.rest.expect("\":")?;
        seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Execution;

    /// Refusing would be safe, and no other test would notice that every query had become slower.
    #[test]
    fn a_record_as_it_is_written_is_read_in_one_pass() {
        let (at, digest) = ("2026-01-31T12:00:00Z", format!("sha256:{}", "0".repeat(64)));
        let record: Execution = serde_json::from_value(serde_json::json!({
            "id": "exec-banana-pencil-owner-cube-social-judge", "revision": 2, "state": "failed",
            "name": "sh -c \"echo é\"\n", "adapter": "claude", "labels": ["a", "b"], "depth": 1,
            "scope": "unattributed", "created_at": at, "updated_at": at, "input_digest": digest,
            "omit_result": true, "events": 3,
            "recipe": {"harness": "claude", "executable": "/bin/claude", "cwd": "/"},
            "session": {"provider": "claude", "id": "s", "totals": {"cost_usd": 0.25}},
            "exit": {"checked_at": at, "alarm": {
                "complete": false, "outstanding": 0, "children": [], "auto_continue": "unavailable",
            }},
        }))
        .unwrap();
        assert_eq!(read(&serde_json::to_string(&record).unwrap()), Some(record));
    }
}
