//! Looks at many paths under the top of a checkout. Like Git, it follows no link to get there.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::thread;

use nix::fcntl::{AtFlags, OFlag, open, openat};
use nix::sys::stat::{Mode, fstatat};

use super::stat::OnDisk;

/// Fewer paths than this take less time than starting a thread for them saves.
const MIN_PATHS_PER_THREAD: usize = 2000;

pub(in crate::workspace) struct Inspector<'a> {
    top: &'a Path,
    /// The directory of the latest path. In a sorted list, the next path is usually there too.
    latest: Option<(Vec<u8>, nix::Result<OwnedFd>)>,
}

impl<'a> Inspector<'a> {
    pub fn new(top: &'a Path) -> Self {
        Self { top, latest: None }
    }

    pub fn look(&mut self, path: &OsStr) -> OnDisk {
        let path = path.as_bytes();
        let (directory, name) = path.split_at(memchr::memrchr(b'/', path).map_or(0, |at| at + 1));
        let latest = match self.latest.take() {
            Some(latest) if latest.0 == directory => latest,
            _ => (directory.into(), self.open_directory(OsStr::from_bytes(directory).as_ref())),
        };
        let opened = latest.1.as_ref().map_err(|&errno| errno);
        let answer = opened.and_then(|it| fstatat(it, name, AtFlags::AT_SYMLINK_NOFOLLOW));
        self.latest = Some(latest);
        answer.into()
    }

    pub fn is_directory(&self, path: &Path) -> bool {
        self.open_directory(path).is_ok()
    }

    fn open_directory(&self, path: &Path) -> nix::Result<OwnedFd> {
        let flags = OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        path.iter().try_fold(open(self.top, flags, Mode::empty())?, |above, name| {
            openat(above, name, flags | OFlag::O_NOFOLLOW, Mode::empty())
        })
    }
}

/// Looks at `paths` on other threads, while this one does `meanwhile`.
pub(super) fn look_at_all<T>(
    top: &Path,
    paths: &[&OsStr],
    meanwhile: impl FnOnce() -> T,
) -> (Vec<OnDisk>, T) {
    let look = |share: &[&OsStr]| {
        let mut inspector = Inspector::new(top);
        Vec::from_iter(share.iter().map(|path| inspector.look(path)))
    };
    if paths.len() < MIN_PATHS_PER_THREAD {
        return (look(paths), meanwhile());
    }
    let processors = thread::available_parallelism().map_or(1, usize::from);
    let shares = paths.chunks(paths.len().div_ceil(processors).max(MIN_PATHS_PER_THREAD));
    thread::scope(|scope| {
        let start =
            |share| (share, thread::Builder::new().spawn_scoped(scope, move || look(share)));
        let started = Vec::from_iter(shares.map(start));
        let result = meanwhile();
        // A share for which no thread could be had is done here.
        let found = started.into_iter().flat_map(|(share, thread)| {
            thread.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| look(share))
        });
        (found.collect(), result)
    })
}
