//! Reads the block in which macOS gives a process's arguments and environment. It is apart from the
//! calls that fetch the block so that it can be tested on any system.
//!
//! The block holds the count of the arguments, the program's path, NULs as padding, the arguments,
//! and the environment. Each string ends with a NUL. After an empty one come the kernel's own.

pub(super) fn argv(block: &[u8]) -> Vec<String> {
    let (count, strings) = split(block);
    strings.take(count).map(as_text).collect()
}

pub(super) fn environment(block: &[u8]) -> Vec<String> {
    entries(block).map(as_text).collect()
}

/// The environment as Linux gives it: each entry's own bytes, and a NUL.
pub(super) fn environment_block(block: &[u8]) -> Vec<u8> {
    entries(block).flat_map(|entry| [entry, b"\0"].concat()).collect()
}

fn entries(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (count, strings) = split(block);
    strings.skip(count).take_while(|entry| !entry.is_empty())
}

/// The count of the arguments, and the strings from the first argument on.
fn split(block: &[u8]) -> (usize, impl Iterator<Item = &[u8]>) {
    let (count, strings) = block.split_first_chunk::<4>().unwrap_or((&[0; 4], &[]));
    let after_path = strings.split(|&byte| byte == 0).skip(1).skip_while(|it| it.is_empty());
    (u32::from_ne_bytes(*count) as usize, after_path)
}

fn as_text(string: &[u8]) -> String {
    String::from_utf8_lossy(string).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_read_without_the_path_or_the_environment() {
        let strings = b"/bin/sh\0\0\0\0sh\0\0two words\0KEY=secret\0";
        assert_eq!(argv(&[&3_u32.to_ne_bytes()[..], strings].concat()), ["sh", "", "two words"]);
        assert_eq!(argv(&[1, 0]), [""; 0]);
    }

    #[test]
    fn the_environment_is_read_without_the_arguments_or_the_kernels_strings() {
        let strings = b"/bin/env\0\0env\0\0HOME=/argument\0HOME=/home\0A=\0\0\0ptr_munge=1\0";
        let block = [&3_u32.to_ne_bytes()[..], strings].concat();
        assert_eq!(environment(&block), ["HOME=/home", "A="]);
        assert_eq!(environment_block(&block), b"HOME=/home\0A=\0");
        assert_eq!(environment(&[1, 0]), [""; 0]);
    }
}
