//! What the file system says of a path, without reading it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

const KIND_BITS: u32 = 0o170_000;
const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// The kernel stamps files from a clock that advances at least this often.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// No program can write a file and leave all of these as they were, since none can set `changed`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Stat {
    inode: u64,
    pub size: u64,
    mode: u32,
    /// Both times are in nanoseconds since 1970.
    pub modified: i64,
    pub changed: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum OnDisk {
    /// Git has no directories, so a directory counts as nothing too.
    Nothing,
    /// A regular file or a symbolic link.
    File(Stat),
    /// A path that cannot be reached, or something that Git cannot hold, such as a socket.
    Opaque,
}

impl Stat {
    fn of(metadata: &Metadata) -> Self {
        let nanos =
            |seconds: i64, rest| seconds.saturating_mul(NANOS_PER_SECOND).saturating_add(rest);
        Self {
            inode: metadata.ino(),
            size: metadata.size(),
            mode: metadata.mode(),
            modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// The mode that Git would give it.
    pub fn git_mode(self) -> u32 {
        match self.mode {
            mode if mode & KIND_BITS == 0o120_000 => 0o120_000,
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
        match path.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => Self::Nothing,
            Ok(it) if it.is_file() || it.is_symlink() => Self::File(Stat::of(&it)),
            Err(it) if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Self::Nothing
            }
            _ => Self::Opaque,
        }
    }

    pub fn stat(self) -> Option<Stat> {
        match self {
            Self::File(stat) => Some(stat),
            Self::Nothing | Self::Opaque => None,
        }
    }

    pub fn size(self) -> u64 {
        self.stat().map_or(0, |stat| stat.size)
    }
}

/// Looks at paths under the top of a checkout. Like Git, it never follows a link to get there.
pub(super) struct Inspector<'a> {
    top: &'a Path,
    is_behind_link: HashMap<OsString, bool>,
}

impl<'a> Inspector<'a> {
    pub fn new(top: &'a Path) -> Self {
        Self { top, is_behind_link: HashMap::new() }
    }

    pub fn look(&mut self, path: &OsStr) -> OnDisk {
        let path = Path::new(path);
        if path.parent().is_some_and(|directory| self.leads_through_link(directory)) {
            return OnDisk::Nothing;
        }
        OnDisk::at(&self.top.join(path))
    }

    pub fn leads_through_link(&mut self, directory: &Path) -> bool {
        if let Some(&known) = self.is_behind_link.get(directory.as_os_str()) {
            return known;
        }
        let Some(parent) = directory.parent() else { return false };
        let answer = self.leads_through_link(parent) || self.top.join(directory).is_symlink();
        self.is_behind_link.insert(directory.into(), answer);
        answer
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
