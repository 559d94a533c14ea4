//! A busy process reuses the memory that it has, and one that goes idle gives it back.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::ptr::{self, NonNull};

use nix::sys::mman::{MmapAdvise, madvise};

/// Has the allocator keep large blocks that are freed, until [`release_memory`].
///
/// Each commit copies redb's allocator state several times over, some 64 KiB for each GiB of file.
/// glibc would unmap each copy, and take the next one's page faults afresh. All threads share one
/// heap, since only the first can be trimmed on request.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use nix::libc::{M_ARENA_MAX, M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, mallopt};
        let settings = [(M_MMAP_THRESHOLD, 4 << 20), (M_TRIM_THRESHOLD, 4 << 20), (M_ARENA_MAX, 1)];
        for (setting, value) in settings {
            // SAFETY: it takes two numbers. `main` calls this before there is a second thread.
            unsafe { mallopt(setting, value) };
        }
    }
}

/// Gives back free memory, and unmaps the program and its libraries. What runs again comes from
/// the page cache.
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
    for part in pristine_parts(BufReader::new(smaps).lines().map_while(Result::ok)) {
        if let Some(start) = NonNull::new(ptr::without_provenance_mut(part.start)) {
            // SAFETY: the range maps a file. Only the loader maps files here, and nothing is ever
            // unloaded. It cannot be written and has no private page, so it will read the same.
            let _ = unsafe { madvise(start, part.len(), MmapAdvise::MADV_DONTNEED) };
        }
    }
}

/// The mappings of files that are read-only and not patched, as the loader or a debugger may do.
fn pristine_parts(mut smaps: impl Iterator<Item = String>) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    while let Some(heading) = smaps.next() {
        let figures = smaps.by_ref().take_while(|line| !line.starts_with("VmFlags:"));
        let private =
            figures.filter(|line| line.starts_with("Anonymous:") || line.starts_with("Swap:"));
        if private.filter(|line| line.ends_with(" 0 kB")).count() == 2 {
            parts.extend(read_only_file(&heading));
        }
    }
    parts
}

fn read_only_file(heading: &str) -> Option<Range<usize>> {
    let fields: Vec<_> = heading.split(' ').collect();
    let [range, "r--p" | "r-xp", _offset, _device, inode, ..] = fields[..] else { return None };
    let (start, end) = range.split_once('-').filter(|_| inode != "0")?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_still_as_in_its_file_may_be_dropped() {
        let entries = [
            ("r--p", 7, 0, 0),
            ("r-xp", 7, 40, 0),
            ("r-xp", 7, 0, 4),
            ("rw-p", 7, 0, 0),
            ("r--p", 0, 0, 0),
            ("r-xp", 8, 0, 0),
        ];
        let entry = |((access, inode, private, swapped), n): ((&str, u32, u32, u32), u32)| {
            format!(
                "{n}000-{n}fff {access} 00000000 fe:00 {inode}   /a b\nRss: 8 kB\n\
                 Anonymous: {private} kB\nSwap: {swapped} kB\nSwapPss: 0 kB\nVmFlags: rd\n"
            )
        };
        let smaps: String = entries.into_iter().zip(1..).map(entry).collect();
        let parts = pristine_parts(smaps.lines().map(String::from));
        assert_eq!(parts, [0x1000..0x1fff, 0x6000..0x6fff]);
    }
}
