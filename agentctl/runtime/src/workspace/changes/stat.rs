//! What the file system says of a path, without reading it.

use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::sys::stat::{FileStat, lstat};
use serde::{Deserialize, Serialize};

const KIND_BITS: u32 = 0o170_000;
const DIRECTORY: u32 = 0o040_000;
const REGULAR: u32 = 0o100_000;
const LINK: u32 = 0o120_000;
const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// The kernel stamps files from a clock that advances at least this often.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// No program can write a file and leave all of these as they were, since none can set `changed`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::workspace) struct Stat {
    inode: u64,
    pub size: u64,
    mode: u32,
    /// Both times are in nanoseconds since 1970.
    pub modified: i64,
    pub changed: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::workspace) enum OnDisk {
    /// Git has no directories, so a directory counts as nothing too.
    Nothing,
    /// A regular file or a symbolic link.
    File(Stat),
    /// A path that cannot be reached, or something that Git cannot hold, such as a socket.
    Opaque,
}

impl Stat {
    #[allow(
        clippy::useless_conversion,
        reason = "the types of these fields differ between systems"
    )]
    fn of(stat: &FileStat) -> Self {
        let nanos =
            |seconds: i64, rest: i64| seconds.saturating_mul(NANOS_PER_SECOND).saturating_add(rest);
        Self {
            inode: stat.st_ino.into(),
            size: stat.st_size.try_into().unwrap_or(0),
            mode: stat.st_mode.into(),
            modified: nanos(stat.st_mtime.into(), stat.st_mtime_nsec.into()),
            changed: nanos(stat.st_ctime.into(), stat.st_ctime_nsec.into()),
        }
    }

    /// The mode that Git would give it.
    pub fn git_mode(self) -> u32 {
        match self.mode {
            mode if mode & KIND_BITS == LINK => LINK,
            mode if mode & 0o100 != 0 => 0o100_755,
            _ => 0o100_644,
        }
    }

    /// Whether it and a blob of this mode are both links, or both regular files.
    pub fn is_same_kind_as(self, mode: u32) -> bool {
        self.mode & KIND_BITS == mode & KIND_BITS
    }
}

impl OnDisk {
    pub fn at(path: &Path) -> Self {
        Self::from(lstat(path))
    }

    pub fn stat(self) -> Option<Stat> {
        match self {
            Self::File(stat) => Some(stat),
            Self::Nothing | Self::Opaque => None,
        }
    }

    /// Whether both are one file with the same content, which may have been renamed in between.
    pub fn is_same_file_as(self, other: Self) -> bool {
        let unstamped = |it: Self| it.stat().map(|stat| Stat { changed: 0, ..stat });
        self.stat().is_some() && unstamped(self) == unstamped(other)
    }

    pub fn size(self) -> u64 {
        self.stat().map_or(0, |stat| stat.size)
    }
}

impl From<nix::Result<FileStat>> for OnDisk {
    fn from(answer: nix::Result<FileStat>) -> Self {
        match answer.map(|stat| Stat::of(&stat)) {
            Ok(stat) if stat.is_same_kind_as(DIRECTORY) => Self::Nothing,
            Ok(stat) if stat.is_same_kind_as(REGULAR) || stat.is_same_kind_as(LINK) => {
                Self::File(stat)
            }
            // `ELOOP` is a link where a directory was expected.
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => Self::Nothing,
            _ => Self::Opaque,
        }
    }
}

pub(super) fn now() -> i64 {
    let since_1970 = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since_1970.as_nanos().try_into().unwrap_or(i64::MAX)
}

/// The earliest stamp that a write can get from now on.
pub(super) fn last_tick() -> i64 {
    now() - CLOCK_TICK.as_nanos() as i64
}

/// Returns once a write would get a later stamp than `newest`. Until then, work could rewrite that
/// file at the same size without its [`Stat`] showing it.
pub(super) fn outwait(newest: i64) {
    // Some file systems keep only whole seconds.
    let tick = if newest % NANOS_PER_SECOND == 0 { Duration::from_secs(1) } else { CLOCK_TICK };
    let age = Duration::from_nanos(now().saturating_sub(newest).try_into().unwrap_or(0));
    thread::sleep(tick.saturating_sub(age));
}
