//! Two rules of the format that serde does not enforce: no object has a member twice, and a rewrite
//! keeps unknown members.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

const USUAL_MEMBERS: usize = 32;

/// Refuses anything but one object, and an object at any depth that has a member twice.
///
/// Names that differ only in case count as the same: some decoders would take either.
pub(super) fn check(json: &str) -> serde_json::Result<()> {
    let mut source = serde_json::Deserializer::from_str(json);
    source.deserialize_map(UniqueMembers)?;
    source.end()
}

/// Copies into `new` the unknown members of `old`: those that are missing from `understood`, which
/// is `old` decoded and encoded again.
pub(super) fn keep_unknown(old: Value, understood: &Value, new: &mut Value) {
    if new == understood {
        *new = old;
    } else if let (Value::Object(old), Value::Object(new)) = (old, new) {
        for (name, value) in old {
            match (understood.get(&name), new.get_mut(&name)) {
                (Some(understood), Some(new)) => keep_unknown(value, understood, new),
                (Some(_), None) => {}
                (None, _) => {
                    if !new.keys().any(|taken| fold_case(taken) == fold_case(&name)) {
                        new.insert(name, value);
                    }
                }
            }
        }
    }
}

fn fold_case<'a>(name: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    let name = name.into();
    if name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        name
    } else {
        // Going through upper case folds the long s and the Kelvin sign to `s` and `k`.
        Cow::Owned(name.to_uppercase().to_lowercase())
    }
}

/// Walks a value, and fails at the first object that has a member twice.
struct UniqueMembers;

impl<'de> Deserialize<'de> for UniqueMembers {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(Self)
    }
}

/// Borrowed from the text, unless it has escapes.
#[derive(Deserialize)]
struct MemberName<'a>(#[serde(borrow)] Cow<'a, str>);

macro_rules! accept {
    ($($method:ident($($type:ty)?)),+) => {
        $(fn $method<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        })+
    };
}

impl<'de> Visitor<'de> for UniqueMembers {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    accept!(visit_unit(), visit_bool(bool), visit_str(&str));
    accept!(visit_u64(u64), visit_i64(i64), visit_f64(f64));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        let mut names = Vec::with_capacity(USUAL_MEMBERS);
        while let Some((MemberName(name), Self)) = members.next_entry()? {
            names.push(fold_case(name));
        }
        // Any order brings twins together, and lengths are the quickest to compare.
        names.sort_unstable_by(|a, b| a.len().cmp(&b.len()).then_with(|| a.bytes().cmp(b.bytes())));
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(twins) => Err(A::Error::custom(format_args!("duplicate member {:?}", twins[0]))),
            None => Ok(self),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_member_twice_is_refused_at_any_depth_and_in_any_case() {
        assert!(check(r#"{"a":{"a":1,"b":[{"a":null}]},"b":-1.5}"#).is_ok());
        for json in [
            r#"{"a":1,"a":1}"#,
            r#"{"a":1,"A":1}"#,
            r#"{"a":1,"\u0061":1}"#,
            r#"{"scope":1,"\u017fcope":1}"#,
            r#"{"x":[{"y":{"key":1,"\u212aey":2}}]}"#,
            r#"{} {}"#,
            r#"[]"#,
        ] {
            assert!(check(json).is_err(), "{json}");
        }
    }

    #[test]
    fn a_rewrite_keeps_unknown_members_and_drops_removed_ones() {
        let old = json!({"a": 1, "gone": 1, "later": 1, "B": 0, "in": {"a": 1, "later": [2]}});
        let understood = json!({"a": 1, "gone": 1, "in": {"a": 1}});
        let mut new = json!({"a": 2, "b": 1, "in": {"a": 2}});
        keep_unknown(old, &understood, &mut new);
        assert_eq!(new, json!({"a": 2, "b": 1, "later": 1, "in": {"a": 2, "later": [2]}}));
    }
}
