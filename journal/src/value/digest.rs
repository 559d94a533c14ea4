use std::str::FromStr;

use derive_more::{Debug, Display};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use sha2::{Digest as _, Sha256};

use super::{Expected, string_schema};

/// A SHA-256 digest, written as `sha256:` and 64 lowercase hex digits.
#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Debug,
    Display,
    SerializeDisplay,
    DeserializeFromStr,
)]
#[display("sha256:{}", hex::encode(_0))]
#[debug("{self}")]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Hashes each field followed by a NUL. Only the last field may contain one.
    pub fn of_fields<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hasher = Sha256::new();
        for field in fields {
            hasher.update(field);
            hasher.update([0]);
        }
        Self(hasher.finalize().into())
    }

    pub(crate) fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl FromStr for Digest {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        text.strip_prefix("sha256:")
            // The hex crate also accepts upper case, which the format does not.
            .filter(|digits| !digits.bytes().any(|digit| digit.is_ascii_uppercase()))
            .and_then(|digits| hex::FromHex::from_hex(digits).ok())
            .map(Self)
            .ok_or(Expected("`sha256:` and 64 lowercase hex digits"))
    }
}

string_schema!(Digest, "^sha256:[0-9a-f]{64}$");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lowercase_hex_digits_are_read() {
        let text = format!("sha256:{}", "0123456789abcdeffedcba9876543210".repeat(2));
        assert_eq!(text.parse::<Digest>().unwrap().to_string(), text);
        let fits = |last: &char| format!("{}{last}", &text[..70]).parse::<Digest>().is_ok();
        assert_eq!(('\0'..='\u{ff}').filter(fits).collect::<String>(), "0123456789abcdef");
        for wrong_length in [&text[..69], &format!("{text}00")] {
            assert!(wrong_length.parse::<Digest>().is_err(), "{wrong_length}");
        }
    }
}
