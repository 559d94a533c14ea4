//! A busy process reuses the memory that it has, and one that goes idle gives it back.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::ptr::{self, NonNull};

use nix::sys::mman::{MmapAdvise, madvise};

/// Has the allocator keep large blocks that are freed.
///
/// Each commit copies redb's allocator state several times over, some 64 KiB for each GiB of file.
/// glibc would unmap each copy, and take the next one's page faults afresh.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for setting in [nix::libc::M_MMAP_THRESHOLD, nix::libc::M_TRIM_THRESHOLD] {
        // SAFETY: it takes two numbers. `main` calls this before there is a second thread.
        unsafe { nix::libc::mallopt(setting, 4 << 20) };
    }
}

/// Gives back free memory, and unmaps the program. What runs again comes from the page cache.
///
/// Linux maps 64 to 512 KiB around each page that is touched. Parsing the arguments and making
/// one commit thus leave most of the program resident, for as long as the work runs.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only blocks that are free, under the allocator's own locks.
    unsafe {
        nix::libc::malloc_trim(0)
    };
    let Ok(smaps) = File::open("/proc/self/smaps") else { return };
    let lines = BufReader::new(smaps).lines().map_while(Result::ok);
    for part in pristine_parts(lines, release_memory as fn() as usize) {
        if let Some(start) = NonNull::new(ptr::without_provenance_mut(part.start)) {
            // SAFETY: the range maps a part of this program's file, and stays mapped for life. It
            // cannot be written and has no private page, so it reads the same once it is dropped.
            let _ = unsafe { madvise(start, part.len(), MmapAdvise::MADV_DONTNEED) };
        }
    }
}

/// One entry of `/proc/self/smaps`.
struct Mapping {
    range: Range<usize>,
    /// Its device and inode.
    file: [String; 2],
    /// Read-only, and not patched, as the loader or a debugger may have done.
    is_pristine: bool,
}

impl Mapping {
    fn read(smaps: &mut impl Iterator<Item = String>) -> Option<Self> {
        let heading = smaps.next()?;
        let fields: Vec<_> = heading.split(' ').collect();
        let [range, access, _offset, device, inode] = *fields.first_chunk()?;
        let (start, end) = range.split_once('-')?;
        let [start, end] = [start, end].map(|digits| usize::from_str_radix(digits, 16).ok());
        let figures = smaps.take_while(|line| !line.starts_with("VmFlags:"));
        let private =
            figures.filter(|line| line.starts_with("Anonymous:") || line.starts_with("Swap:"));
        let has_no_private_page = private.filter(|line| line.ends_with(" 0 kB")).count() == 2;
        let is_pristine = matches!(access, "r--p" | "r-xp") && inode != "0" && has_no_private_page;
        Some(Self { range: start?..end?, file: [device, inode].map(String::from), is_pristine })
    }
}

/// The pristine mappings of the file whose code is at `address`, up to and with that code.
fn pristine_parts(mut smaps: impl Iterator<Item = String>, address: usize) -> Vec<Range<usize>> {
    let mut seen = Vec::new();
    while let Some(mapping) = Mapping::read(&mut smaps) {
        let own_file = mapping.range.contains(&address).then(|| mapping.file.clone());
        seen.push(mapping);
        if let Some(own_file) = own_file {
            seen.retain(|mapping| mapping.is_pristine && mapping.file == own_file);
            return seen.into_iter().map(|mapping| mapping.range).collect();
        }
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_still_as_in_the_programs_file_may_be_dropped() {
        let entry = |range: &str, access: &str, inode: u32, [private, swapped]: [u32; 2]| {
            format!(
                "{range} {access} 00000000 fe:00 {inode}   /a b\nRss: 8 kB\nAnonymous: {private} kB\n\
                 Swap: {swapped} kB\nSwapPss: 0 kB\nVmFlags: rd\n"
            )
        };
        let starts = |code: String| {
            let before =
                [entry("1000-2000", "r-xp", 6, [0, 0]), entry("2000-3000", "r--p", 7, [0, 0])];
            let parts = pristine_parts((before.concat() + &code).lines().map(String::from), 0x3040);
            parts.into_iter().map(|part| part.start).collect::<Vec<_>>()
        };
        assert_eq!(starts(entry("3000-9000", "r-xp", 7, [0, 0])), [0x2000, 0x3000]);
        for (access, private) in [("r-xp", [40, 0]), ("r-xp", [0, 4]), ("rwxp", [0, 0])] {
            assert_eq!(starts(entry("3000-9000", access, 7, private)), [0x2000]);
        }
        assert!(starts(entry("3000-9000", "r-xp", 0, [0, 0])).is_empty());
        assert!(starts(entry("4000-9000", "r-xp", 7, [0, 0])).is_empty());
    }
}
