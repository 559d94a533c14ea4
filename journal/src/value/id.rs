//! Word IDs: a type, then six BIP-39 words that encode a 60-bit payload and a 6-bit check.

use std::ops::RangeInclusive;
use std::{io, str::FromStr};

use derive_more::{Debug, Display};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use sha2::{Digest as _, Sha256};

use super::{Digest, string_schema, words};

const WORDS: usize = 6;
const WORD_BITS: usize = 11;
const CHECK_BITS: usize = 6;
const PAYLOAD_BITS: usize = WORDS * WORD_BITS - CHECK_BITS;

/// Why some text is not an ID.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IdError {
    /// It is not this prefix and six words.
    #[error("expected `{0}-` and six words")]
    Shape(&'static str),
    /// It holds a word that IDs are not made of.
    #[error("the ID is mistyped: no ID holds the word {0:?}")]
    UnknownWord(String),
    /// Its words do not fit together.
    #[error("the ID is mistyped: its words do not match their checksum")]
    Check,
}

macro_rules! word_id {
    ($(#[$doc:meta])* $type:ident, $kind:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Debug, Display, SerializeDisplay, DeserializeFromStr)]
        #[display("{}", to_words($kind, self.0))]
        #[debug("{self}")]
        pub struct $type(u64);

        impl $type {
            /// A new ID, from the operating system's random numbers.
            pub fn generate() -> io::Result<Self> {
                Ok(Self(getrandom::u64()? >> (64 - PAYLOAD_BITS)))
            }

            #[doc(hidden)]
            pub fn key(self) -> [u8; 8] {
                self.0.to_be_bytes()
            }
        }

        impl FromStr for $type {
            type Err = IdError;

            fn from_str(text: &str) -> Result<Self, IdError> {
                parse($kind, text).map(Self)
            }
        }

        string_schema!($type, concat!("^", $kind, "(-[a-z]+){6}$"));
    };
}

word_id!(
    /// Names one execution: `exec-` and six words, which carry a checksum against typing errors.
    ExecutionId,
    "exec"
);
word_id!(
    /// Names the journal in which an execution was first recorded.
    HostId,
    "host"
);
word_id!(
    /// Names one subscription.
    SubscriptionId,
    "sub"
);
word_id!(
    /// Names one message or answer that was sent to an execution.
    ControlId,
    "control"
);
word_id!(
    /// Names one lifecycle event.
    EventId,
    "event"
);

impl ExecutionId {
    /// The ID with which a key begins.
    pub(crate) fn leading(key: &[u8]) -> Option<Self> {
        let payload = u64::from_be_bytes(*key.first_chunk()?);
        (payload >> PAYLOAD_BITS == 0).then_some(Self(payload))
    }
}

impl EventId {
    /// Derived, so that every reader and every redelivery gives an event the same ID.
    pub fn of(execution: ExecutionId, sequence: u32) -> Self {
        let place = [&execution.key()[..], &sequence.to_be_bytes()].concat();
        let digest = Digest::of_fields([b"agentctl-event-v1", &place[..]]);
        let head = digest.as_bytes()[..8].iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Self(head >> (64 - PAYLOAD_BITS))
    }
}

/// An execution ID, whole or cut short after a word.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
#[display("{text}")]
pub struct IdPrefix {
    text: String,
    first: ExecutionId,
    last: ExecutionId,
}

impl IdPrefix {
    /// The IDs with this prefix. They form one range, since the first word holds the highest bits.
    pub fn range(&self) -> RangeInclusive<ExecutionId> {
        self.first..=self.last
    }

    /// The ID, if all of its words are there.
    pub fn whole(&self) -> Option<ExecutionId> {
        (self.first == self.last).then_some(self.first)
    }
}

impl From<ExecutionId> for IdPrefix {
    fn from(id: ExecutionId) -> Self {
        Self { text: id.to_string(), first: id, last: id }
    }
}

impl FromStr for IdPrefix {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let (bits, words) = read_words("exec", text)?;
        let (first, last) = if words == WORDS {
            let payload = checked_payload("exec", bits)?;
            (payload, payload)
        } else {
            let free_bits = PAYLOAD_BITS - words * WORD_BITS;
            let first = (bits as u64) << free_bits;
            (first, first | ((1 << free_bits) - 1))
        };
        let text = text.trim().to_ascii_lowercase();
        Ok(Self { text, first: ExecutionId(first), last: ExecutionId(last) })
    }
}

fn check(kind: &str, payload: u64) -> u128 {
    let hash = Sha256::new()
        .chain_update(b"agentctl-word-id-v1\0")
        .chain_update(kind)
        .chain_update([0])
        .chain_update(payload.to_be_bytes())
        .finalize();
    (hash[0] >> (8 - CHECK_BITS)).into()
}

fn to_words(kind: &str, payload: u64) -> String {
    let bits = u128::from(payload) << CHECK_BITS | check(kind, payload);
    let mut text = String::with_capacity(64);
    text.push_str(kind);
    for place in (0..WORDS).rev() {
        text.push('-');
        text.extend(words::letters((bits >> (place * WORD_BITS)) as usize));
    }
    text
}

fn parse(kind: &'static str, text: &str) -> Result<u64, IdError> {
    match read_words(kind, text)? {
        (bits, WORDS) => checked_payload(kind, bits),
        _ => Err(IdError::Shape(kind)),
    }
}

fn checked_payload(kind: &str, bits: u128) -> Result<u64, IdError> {
    let payload = (bits >> CHECK_BITS) as u64;
    (bits % (1 << CHECK_BITS) == check(kind, payload)).then_some(payload).ok_or(IdError::Check)
}

/// The bits that one to six words encode, and how many words there were.
fn read_words(kind: &'static str, text: &str) -> Result<(u128, usize), IdError> {
    let text = text.trim().to_ascii_lowercase();
    let rest = text.strip_prefix(kind).and_then(|rest| rest.strip_prefix('-'));
    let mut bits = 0;
    let mut count = 0;
    for word in rest.ok_or(IdError::Shape(kind))?.split('-') {
        if count == WORDS || word.is_empty() {
            return Err(IdError::Shape(kind));
        }
        let index = words::index_of(word).ok_or_else(|| IdError::UnknownWord(word.into()))?;
        bits = bits << WORD_BITS | index as u128;
        count += 1;
    }
    Ok((bits, count))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The expected words come from an independent implementation of the definition.
    #[test]
    fn ids_are_spelled_as_defined() {
        assert_eq!(
            ExecutionId(0x0123_4567_89ab_cdef).to_string(),
            "exec-banana-pencil-owner-cube-social-judge"
        );
        assert_eq!(HostId(0).to_string(), "host-abandon-abandon-abandon-abandon-abandon-also");
    }

    #[test]
    fn a_wrong_word_is_called_mistyped() {
        let id = ExecutionId(0x0123_4567_89ab_cdef).to_string();
        let (head, _) = id.rsplit_once('-').unwrap();
        assert_eq!(format!("{head}-zone").parse::<ExecutionId>(), Err(IdError::Check));
        let unknown = IdError::UnknownWord("zzz".into());
        assert_eq!(format!("{head}-zzz").parse::<ExecutionId>(), Err(unknown));
        assert_eq!(head.parse::<ExecutionId>(), Err(IdError::Shape("exec")));
    }

    #[test]
    fn only_single_dashes_and_ascii_letters_are_read() {
        let id = ExecutionId(0x0123_4567_89ab_cdef).to_string();
        for text in ["exec", "exec-", "execact", "exec--act", "exec-act-", &format!("{id}-zzz")] {
            assert_eq!(text.parse::<IdPrefix>(), Err(IdError::Shape("exec")), "{text}");
        }
        // U+212A, the Kelvin sign, becomes `k` under Unicode's rules for lower case.
        let fits = |first: &char| format!("exec-{first}iwi").parse::<IdPrefix>().is_ok();
        assert_eq!(('\0'..='\u{212a}').filter(fits).collect::<String>(), "Kk");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn case_and_space_are_forgiven(payload in 0..1u64 << PAYLOAD_BITS) {
            let id = ExecutionId(payload);
            prop_assert_eq!(format!(" {id}\n").to_uppercase().parse(), Ok(id));
        }

        #[test]
        fn a_prefix_spans_exactly_the_ids_that_begin_with_it(
            payload in 0..1u64 << PAYLOAD_BITS,
            words in 1..=WORDS,
        ) {
            let text = ExecutionId(payload).to_string();
            let head = text.split('-').take(words + 1).collect::<Vec<_>>().join("-");
            let begins = |id: ExecutionId| format!("{id}-").starts_with(&format!("{head}-"));
            let (first, last) = head.parse::<IdPrefix>().unwrap().range().into_inner();
            prop_assert!(begins(first) && begins(last));
            prop_assert!(!begins(ExecutionId(last.0 + 1)));
            prop_assert!(first.0 == 0 || !begins(ExecutionId(first.0 - 1)));
        }
    }
}
