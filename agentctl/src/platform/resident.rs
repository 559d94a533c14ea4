//! Keeps a process that mostly sleeps from holding on to the code that started it.
//!
//! Linux maps 64 KiB or more around each page that is run, and never lets go unasked. Parsing the
//! arguments and one commit thus make nearly the whole program resident, for hours.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::ptr::{self, NonNull};

use nix::sys::mman::{MmapAdvise, madvise};

/// Unmaps this program's code. What runs again comes back from the page cache.
pub fn release_code() {
    let Ok(smaps) = File::open("/proc/self/smaps") else { return };
    let lines = BufReader::new(smaps).lines().map_while(Result::ok);
    let Some(code) = pristine_code(lines, release_code as fn() as usize) else { return };
    let Some(start) = NonNull::new(ptr::without_provenance_mut(code.start)) else { return };
    // SAFETY: the range is one mapping of a file, which cannot be written and holds no private copy
    // of any page. So every page reads the same after it has been dropped.
    let _ = unsafe { madvise(start, code.len(), MmapAdvise::MADV_DONTNEED) };
}

/// The mapping that holds `address`, if it is a file's code that nothing has patched, as a debugger
/// or an unpacker would.
fn pristine_code(mut smaps: impl Iterator<Item = String>, address: usize) -> Option<Range<usize>> {
    let code = smaps.find_map(|line| {
        let (range, _) = line.split_once(" r-xp ")?;
        let (start, end) = range.split_once('-')?;
        let [start, end] = [start, end].map(|digits| usize::from_str_radix(digits, 16).ok());
        Some(start?..end?).filter(|code| code.contains(&address))
    })?;
    let private = smaps.find(|line| line.starts_with("Anonymous:"))?;
    let swapped = smaps.find(|line| line.starts_with("Swap:"))?;
    [private, swapped].iter().all(|line| line.ends_with(" 0 kB")).then_some(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_that_is_still_as_in_its_file_may_be_dropped() {
        let found = |access: &str, private: u32, swapped: u32| {
            let smaps = format!(
                "1000-2000 r-xp 00000000 fe:00 7 /lib/other\nAnonymous: 0 kB\nSwap: 0 kB\n\
                 2000-9000 {access} 00001000 fe:00 8 /bin/agentctl\nRss: 20 kB\n\
                 Anonymous: {private} kB\nSwap: {swapped} kB\n"
            );
            pristine_code(smaps.lines().map(String::from), 0x2040)
        };
        assert_eq!(found("r-xp", 0, 0), Some(0x2000..0x9000));
        assert_eq!(
            [found("r-xp", 40, 0), found("r-xp", 0, 4), found("rwxp", 0, 0)],
            [None, None, None]
        );
    }
}
