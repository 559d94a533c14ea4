use std::{fmt, str::FromStr};

use sha2::{Digest as _, Sha256};

use super::{Expected, stored_as_string};

/// A SHA-256 digest, written as `sha256:` and 64 lowercase hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
        let digits = text.strip_prefix("sha256:").and_then(|digits| digits.as_bytes().as_array());
        digits.and_then(from_hex).map(Self).ok_or(Expected("`sha256:` and 64 lowercase hex digits"))
    }
}

/// Without a branch for each digit: a digest's are random, and every other one would be mispredicted.
fn from_hex(digits: &[u8; 64]) -> Option<[u8; 32]> {
    let is_digit = |byte: &u8| byte.is_ascii_digit() | (b'a'..=b'f').contains(byte);
    let value = |at: usize| (digits[at] & 0xf) + 9 * (digits[at] >> 6);
    let is_hex = digits.iter().fold(true, |all, byte| all & is_digit(byte));
    is_hex.then(|| std::array::from_fn(|at| value(2 * at) << 4 | value(2 * at + 1)))
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

stored_as_string!(Digest, "^sha256:[0-9a-f]{64}$");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lowercase_hex_digits_are_read() {
        let text = format!("sha256:{}", "0123456789abcdeffedcba9876543210".repeat(2));
        assert_eq!(text.parse::<Digest>().unwrap().to_string(), text);
        let fits = |last: &char| format!("{}{last}", &text[..70]).parse::<Digest>().is_ok();
        assert_eq!(('\0'..='\u{ff}').filter(fits).collect::<String>(), "0123456789abcdef");
    }
}
