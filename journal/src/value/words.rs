//! The 2,048 words that IDs are made of.
//!
//! The list is the English one of BIP 39, by Marek Palatinus, Pavol Rusnak, Aaron Voisine and Sean
//! Bowe, unchanged. It is in alphabetical order.

const COUNT: usize = 2048;
const MAX_LETTERS: usize = 8;

/// Each word, padded with zero bytes. Every command reads IDs, so the table is built at compile
/// time. A large query looks up a quarter of a million words, and those of one size compare fast.
static WORDS: [[u8; MAX_LETTERS]; COUNT] = {
    let mut rest = include_bytes!("bip39-english.txt").as_slice();
    let mut words = [[0; MAX_LETTERS]; COUNT];
    let mut word = 0;
    let mut letter = 0;
    while let [byte, after @ ..] = rest {
        if byte.is_ascii_lowercase() {
            words[word][letter] = *byte;
            letter += 1;
        } else if *byte == b'\n' {
            word += 1;
            letter = 0;
        }
        rest = after;
    }
    words
};

/// The letters of the word that the low eleven bits of `index` select.
pub(super) fn letters(index: usize) -> impl Iterator<Item = char> {
    WORDS[index % COUNT].into_iter().take_while(|&byte| byte != 0).map(char::from)
}

/// The position of a lowercase word in the list.
pub(super) fn index_of(word: &str) -> Option<usize> {
    let mut padded = [0; MAX_LETTERS];
    padded.get_mut(..word.len())?.copy_from_slice(word.as_bytes());
    // A zero byte at its end would pass for padding.
    if word.ends_with('\0') {
        return None;
    }
    WORDS.binary_search(&padded).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_are_those_of_an_independent_copy_of_the_list() {
        for (index, word) in bip39::Language::English.word_list().iter().enumerate() {
            assert_eq!(String::from_iter(letters(index)), *word);
            assert_eq!(index_of(word), Some(index));
        }
    }

    #[test]
    fn nothing_else_passes_for_a_word() {
        for near in ["", "-act", "aban", "act\0", "\0act", "abstracts", "zoo ", "act1", "äct"] {
            assert_eq!(index_of(near), None, "{near:?}");
        }
    }
}
