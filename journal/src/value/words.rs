//! The 2,048 words of IDs, in tables that are built at compile time.
//!
//! The list is the English one of BIP 39, by Marek Palatinus, Pavol Rusnak, Aaron Voisine and Sean
//! Bowe, unchanged. A large query looks up a quarter of a million words, and a small one cannot
//! spare the time to build a table, so each word is held as one number.

const COUNT: usize = 2048;
/// Four slots for each word, so that most searches end at the first.
const SLOT_BITS: u32 = 13;
const EMPTY: u16 = u16::MAX;

/// The letters of each word, little-endian, filled up with zeros.
static WORDS: [u64; COUNT] = {
    let list = include_bytes!("bip39-english.txt");
    let (mut words, mut word, mut letters, mut at) = ([0; COUNT], 0, 0, 0);
    while at < list.len() {
        if list[at].is_ascii_lowercase() {
            words[word] |= (list[at] as u64) << (8 * letters);
            letters += 1;
        } else if letters > 0 {
            (word, letters) = (word + 1, 0);
        }
        at += 1;
    }
    assert!(word == COUNT);
    words
};

/// A hash table of indexes into [`WORDS`], with linear probing.
static SLOTS: [u16; 1 << SLOT_BITS] = {
    let (mut slots, mut index) = ([EMPTY; 1 << SLOT_BITS], 0);
    while index < COUNT {
        let mut slot = first_slot(WORDS[index]);
        while slots[slot] != EMPTY {
            slot = (slot + 1) % slots.len();
        }
        slots[slot] = index as u16;
        index += 1;
    }
    slots
};

/// Fibonacci hashing.
const fn first_slot(word: u64) -> usize {
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS)) as usize
}

/// The letters of the word that the low eleven bits of `index` pick.
pub(super) fn letters(index: usize) -> impl Iterator<Item = char> {
    WORDS[index % COUNT].to_le_bytes().into_iter().take_while(|&byte| byte != 0).map(char::from)
}

/// The index of the word, in either case, that `text` holds up to its first `-`, and its length.
pub(super) fn leading(text: &[u8]) -> Option<(usize, usize)> {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let eight = text.first_chunk().copied().map_or_else(
        || text.iter().rev().fold(0, |later, &byte| later << 8 | u64::from(byte)),
        u64::from_le_bytes,
    );
    // Every letter has bit 6, and a dash lacks it. Bit 5 makes a letter lower case.
    let length = (!eight & (0x40 * EACH_BYTE)).trailing_zeros() / 8;
    let word = (eight | (0x20 * EACH_BYTE)) & u64::MAX.checked_shr(64 - 8 * length)?;
    let mut slot = first_slot(word);
    while *WORDS.get(usize::from(SLOTS[slot]))? != word {
        slot = (slot + 1) % SLOTS.len();
    }
    let length = length as usize;
    matches!(text.get(length), None | Some(b'-')).then_some((SLOTS[slot].into(), length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_are_those_of_an_independent_copy_of_the_list() {
        for (index, word) in bip39::Language::English.word_list().iter().enumerate() {
            assert_eq!(letters(index).collect::<String>(), *word);
            for text in [word.to_string(), format!("{word}-abandon").to_uppercase()] {
                assert_eq!(leading(text.as_bytes()), Some((index, word.len())));
            }
        }
    }

    #[test]
    fn nothing_else_passes_for_a_word() {
        for near in ["", "-act", "aban", "act\0", "\0act", "abstracts", "zoo ", "act1", "äct"] {
            assert_eq!(leading(near.as_bytes()), None, "{near:?}");
        }
        let accepted = (0..=u8::MAX).filter(|&first| leading(&[first, b'c', b't']).is_some());
        assert_eq!(accepted.collect::<Vec<_>>(), b"Aa");
    }
}
