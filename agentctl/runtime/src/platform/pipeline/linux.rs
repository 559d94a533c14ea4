//! Other processes' descriptors, as `/proc` shows them.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use std::str::FromStr;

use nix::fcntl::OFlag;

use super::Flags;

/// The target of the links to either of its ends, such as `pipe:[4711]`.
pub(super) struct Pipe(PathBuf);

impl Pipe {
    pub(super) fn of(write_end: &File) -> Option<Self> {
        fs::read_link(format!("/proc/self/fd/{}", write_end.as_raw_fd())).ok().map(Self)
    }

    pub(super) fn read_end_at(&self, pid: u32, descriptor: RawFd) -> Option<Flags> {
        if fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()? != self.0 {
            return None;
        }
        let details = fs::read_to_string(format!("/proc/{pid}/fdinfo/{descriptor}")).ok()?;
        let octal = details.lines().find_map(|line| line.strip_prefix("flags:"))?;
        let flags = OFlag::from_bits_retain(i32::from_str_radix(octal.trim(), 8).ok()?);
        (flags & OFlag::O_ACCMODE == OFlag::O_RDONLY).then(|| Flags {
            closes_on_exec: flags.contains(OFlag::O_CLOEXEC),
            is_blocking: !flags.contains(OFlag::O_NONBLOCK),
        })
    }
}

pub(super) fn pids() -> Vec<u32> {
    numbers_in("/proc")
}

pub(super) fn descriptors(pid: u32) -> Vec<RawFd> {
    numbers_in(&format!("/proc/{pid}/fd"))
}

fn numbers_in<T: FromStr>(directory: &str) -> Vec<T> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
