//! Two rules of the format that serde does not enforce: no object has a member twice, and a rewrite
//! keeps unknown members.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// Refuses anything but one object, and an object at any depth that has a member twice.
///
/// Names that differ only in case count as the same: some decoders would take either.
pub(super) fn check(json: &str) -> serde_json::Result<()> {
    let mut source = serde_json::Deserializer::from_str(json);
    source.deserialize_map(UniqueMembers(&mut Vec::with_capacity(32)))?;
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

fn fold_case(name: &str) -> Cow<'_, str> {
    if name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        Cow::Borrowed(name)
    } else {
        // Going through upper case folds the long s and the Kelvin sign to `s` and `k`.
        Cow::Owned(name.to_uppercase().to_lowercase())
    }
}

/// Walks a value. The vector is a stack of the member names of the objects that are open.
struct UniqueMembers<'a, 'de>(&'a mut Vec<Cow<'de, str>>);

impl<'de> DeserializeSeed<'de> for UniqueMembers<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        source.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($type:ty)?)),+) => {
        $(fn $method<E>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        })+
    };
}

impl<'de> Visitor<'de> for UniqueMembers<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    accept!(visit_unit(), visit_bool(bool), visit_str(&str));
    accept!(visit_u64(u64), visit_i64(i64), visit_f64(f64));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(UniqueMembers(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let first = self.0.len();
        while let Some(name) = members.next_key_seed(FoldedName)? {
            self.0.push(name);
            members.next_value_seed(UniqueMembers(self.0))?;
        }
        let names = &mut self.0[first..];
        names.sort_unstable_by(|a, b| a.len().cmp(&b.len()).then_with(|| a.cmp(b)));
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(A::Error::custom(format_args!("duplicate member {:?}", pair[0])));
        }
        self.0.truncate(first);
        Ok(())
    }
}

struct FoldedName;

impl<'de> DeserializeSeed<'de> for FoldedName {
    type Value = Cow<'de, str>;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Self::Value, D::Error> {
        source.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for FoldedName {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a member's name")
    }

    fn visit_borrowed_str<E>(self, name: &'de str) -> Result<Self::Value, E> {
        Ok(fold_case(name))
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok(fold_case(name).into_owned().into())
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
