//! Reads the members of an event that an adapter needs, and ignores the rest.
//!
//! A [`Field`] is the unparsed text of one member, borrowed from the line. It is decoded only on
//! request, so a huge tool result is never copied. A member of an unexpected type reads as absent,
//! and the rest of the event is still read.

use std::fmt;
use std::marker::PhantomData;

use agentctl_journal::internal::MAX_DETAIL_BYTES;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// Declares the shapes of JSON objects. Each member becomes a [`Field`] of the type given.
///
/// Objects that hold a tool's output come last, marked with `@`. They are decoded with the line, by
/// [`in_place`], because opening a `Field` would read all of that output again.
macro_rules! shapes {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident<$line:lifetime> {
            $($(#[$member_attribute:meta])* $member_visibility:vis $member:ident: $type:ty,)+
            $(@ $nested_visibility:vis $nested:ident: $shape:ty,)*
        }
    )+) => {$(
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        $(#[$attribute])*
        $visibility struct $name<$line> {$(
            #[serde(borrow)]
            $(#[$member_attribute])*
            $member_visibility $member: $crate::json::Field<$line, $type>,
        )+ $(
            #[serde(borrow, deserialize_with = "crate::json::in_place")]
            $nested_visibility $nested: $shape,
        )*}
    )+};
}
pub(super) use shapes;

/// Decodes a line that holds one JSON object.
pub fn object<'a, T: Deserialize<'a>>(line: &'a str) -> Option<T> {
    // Check for the brace first, because serde would also fill a struct from an array.
    line.trim_start().starts_with('{').then(|| serde_json::from_str(line).ok())?
}

/// Decodes a nested object. As with a [`Field`], any other value reads as one with no members.
pub fn in_place<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default>(
    member: D,
) -> Result<T, D::Error> {
    struct Object<T>(PhantomData<T>);

    macro_rules! ignore {
        ($($visit:ident($($type:ty)?)),+) => {$(
            fn $visit<E>(self $(, _: $type)?) -> Result<T, E> {
                Ok(T::default())
            }
        )+};
    }

    impl<'a, T: Deserialize<'a> + Default> Visitor<'a> for Object<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("any value")
        }

        fn visit_map<A: MapAccess<'a>>(self, members: A) -> Result<T, A::Error> {
            T::deserialize(MapAccessDeserializer::new(members))
        }

        fn visit_seq<A: SeqAccess<'a>>(self, items: A) -> Result<T, A::Error> {
            IgnoredAny.visit_seq(items).map(|_| T::default())
        }

        ignore!(visit_unit(), visit_bool(bool), visit_str(&str));
        ignore!(visit_u64(u64), visit_i64(i64), visit_f64(f64));
    }

    member.deserialize_any(Object(PhantomData))
}

/// A member that should hold a `T`.
pub struct Field<'a, T>(Option<&'a RawValue>, PhantomData<T>);

/// A string of any length. Use `&str` for keywords, which have no escapes.
pub enum Text {}
/// An array of `T`.
pub struct List<T>(PhantomData<T>);
/// An object whose keys are data, and whose values are `T`.
pub struct Map<T>(PhantomData<T>);
/// Anything at all.
pub enum Any {}

impl<'a, T> Field<'a, T> {
    /// Whether it is there and not null, whatever its type.
    pub fn is_present(self) -> bool {
        self.0.is_some()
    }

    /// The whole member, as JSON.
    pub fn json(self) -> Option<&'a str> {
        self.0.map(RawValue::get)
    }

    /// The member as it was printed, cut to [`MAX_DETAIL_BYTES`].
    pub fn as_printed(self) -> Option<&'a str> {
        let json = self.json()?;
        Some(&json[..json.floor_char_boundary(MAX_DETAIL_BYTES)])
    }

    /// The same member, for when it has more than one shape.
    pub fn cast<U>(self) -> Field<'a, U> {
        Field(self.0, PhantomData)
    }
}

impl<'a, T: Deserialize<'a>> Field<'a, T> {
    pub fn get(self) -> Option<T> {
        serde_json::from_str(self.0?.get()).ok()
    }

    /// For a type declared with `shapes!`, the default is an object with no members.
    pub fn or_default(self) -> T
    where
        T: Default,
    {
        self.get().unwrap_or_default()
    }
}

impl Field<'_, &str> {
    pub fn is(self, keyword: &str) -> bool {
        self.cast::<Text>().escaped() == Some(keyword)
    }
}

impl Field<'_, bool> {
    /// Whether an error flag such as `is_error` is set. Any value but `false` or null counts, so
    /// that an unexpected value is never taken for success.
    pub fn is_set(self) -> bool {
        self.0.is_some_and(|raw| raw.get() != "false")
    }
}

impl<'a> Field<'a, Text> {
    pub fn is_blank(self) -> bool {
        let mut rest = self.escaped().unwrap_or_default().trim_start();
        while let Some(escape) = rest.strip_prefix('\\') {
            let (character, after) = unescape(escape);
            if !character.is_whitespace() {
                return false;
            }
            rest = after.trim_start();
        }
        rest.is_empty()
    }

    /// A string that should be short, such as an id or a message, cut to [`MAX_DETAIL_BYTES`]. A
    /// blank string gives `None`.
    pub fn short(self) -> Option<String> {
        let (mut text, mut room) = (String::new(), MAX_DETAIL_BYTES);
        // No byte takes more than six to escape, so the rest need not be read.
        let escaped = self.escaped().unwrap_or_default();
        unescape_all(&escaped[..escaped.floor_char_boundary(7 * room)], |piece| {
            text.push_str(&piece[..piece.floor_char_boundary(room)]);
            room = room.saturating_sub(piece.len());
        });
        Some(text).filter(|text| !text.trim_start().is_empty())
    }

    /// Unescapes the string piece by piece. serde_json would copy it whole, and would refuse the
    /// lone surrogates that JavaScript prints when it cuts a string inside a character.
    pub fn pieces(self, take: impl FnMut(&str)) {
        unescape_all(self.escaped().unwrap_or_default(), take);
    }

    fn escaped(self) -> Option<&'a str> {
        self.0?.get().strip_prefix('"')?.strip_suffix('"')
    }
}

fn unescape_all(mut rest: &str, mut take: impl FnMut(&str)) {
    while let Some(backslash) = memchr::memchr(b'\\', rest.as_bytes()) {
        let (character, after) = unescape(&rest[backslash + 1..]);
        take(&rest[..backslash]);
        take(character.encode_utf8(&mut [0; 4]));
        rest = after;
    }
    take(rest);
}

/// Decodes the escape that follows a backslash. Returns its character and the remaining text.
fn unescape(escape: &str) -> (char, &str) {
    let unit = |at: usize| u16::from_str_radix(escape.get(at..at + 4)?, 16).ok();
    let (character, length) = match escape.chars().next().unwrap_or_default() {
        'b' => ('\u{8}', 1),
        'f' => ('\u{c}', 1),
        'n' => ('\n', 1),
        'r' => ('\r', 1),
        't' => ('\t', 1),
        'u' => {
            let second = escape.get(5..7).filter(|&next| next == "\\u").and_then(|_| unit(7));
            match char::decode_utf16(unit(1).into_iter().chain(second)).next() {
                Some(Ok(character)) => (character, 6 * character.len_utf16() - 1),
                _ => (char::REPLACEMENT_CHARACTER, 5),
            }
        }
        itself => (itself, 1),
    };
    (character, escape.get(length..).unwrap_or_default())
}

impl<'a, T: Deserialize<'a>> Field<'a, List<T>> {
    pub fn for_each(self, mut take: impl FnMut(T)) {
        walk(self.0, |_, item| item.cast().get().into_iter().for_each(&mut take));
    }

    pub fn find_map<U>(self, mut pick: impl FnMut(T) -> Option<U>) -> Option<U> {
        let mut found = None;
        self.for_each(|item| found = found.take().or_else(|| pick(item)));
        found
    }

    pub fn any(self, test: impl Fn(T) -> bool) -> bool {
        self.find_map(|item| test(item).then_some(())).is_some()
    }
}

impl<'a, T: Deserialize<'a>> Field<'a, Map<T>> {
    pub fn for_each(self, mut take: impl FnMut(Field<'a, Text>, T)) {
        walk(self.0, |key, value| value.cast().get().into_iter().for_each(|it| take(key, it)));
    }
}

/// Visits the entries of an array or an object without collecting them.
fn walk<'a>(collection: Option<&'a RawValue>, take: impl FnMut(Field<'a, Text>, Field<'a, Any>)) {
    struct Entries<F>(F);

    impl<'a, F: FnMut(Field<'a, Text>, Field<'a, Any>)> Visitor<'a> for Entries<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an array or an object")
        }

        fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
            while let Some(item) = items.next_element()? {
                self.0(Field::default(), item);
            }
            Ok(())
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
            while let Some((key, value)) = members.next_entry()? {
                self.0(key, value);
            }
            Ok(())
        }
    }

    if let Some(raw) = collection.filter(|raw| raw.get().starts_with(['[', '{'])) {
        // It has been parsed once already, so this cannot fail.
        let _ = raw.deserialize_any(Entries(take));
    }
}

impl<'de: 'a, 'a, T> Deserialize<'de> for Field<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?, PhantomData))
    }
}

// These three are written by hand because deriving them would require `T` to implement them too.
impl<T> Default for Field<'_, T> {
    fn default() -> Self {
        Self(None, PhantomData)
    }
}

impl<T> Clone for Field<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Field<'_, T> {}

shapes! {
    /// One part of a message, in the shape that most harnesses share.
    pub struct Block<'a> {
        pub r#type: &'a str,
        pub text: Text,
    }

    pub struct ErrorObject<'a> {
        pub message: Text,
    }
}
