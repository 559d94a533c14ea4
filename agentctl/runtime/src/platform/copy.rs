//! Copies a file, sharing its blocks where the file system can.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

/// Opens the regular file at `path` under `top`. It fails if any part of `path` is a symbolic link,
/// even one that another process puts there meanwhile.
pub(crate) fn open_without_links(top: &Path, path: &Path) -> io::Result<File> {
    // Without `O_NONBLOCK`, opening a named pipe would wait for a writer.
    let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    let mut file = File::open(top)?;
    for part in path {
        file = openat(&file, part, flags, Mode::empty())?.into();
    }
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// Makes the new file `to`, with the content, permissions and time of modification of `from`.
pub(crate) fn clone_file(mut from: &File, to: &Path) -> io::Result<()> {
    #[cfg(target_os = "macos")]
    if clone_on_apfs(from, to) {
        return Ok(());
    }
    let original = from.metadata()?;
    let mut copy = OpenOptions::new().write(true).create_new(true).mode(0o600).open(to)?;
    let mut fill = || {
        // On Linux this is `copy_file_range`, which makes a reflink on Btrfs, XFS and ZFS.
        io::copy(&mut from, &mut copy)?;
        copy.set_permissions(Permissions::from_mode(original.permissions().mode() & 0o777))?;
        // A build tool must not take an old product for one that is newer than its sources.
        copy.set_modified(original.modified()?)
    };
    fill().inspect_err(|_| _ = fs::remove_file(to))
}

#[cfg(target_os = "macos")]
fn clone_on_apfs(from: &File, to: &Path) -> bool {
    use std::os::fd::AsRawFd;

    use nix::{NixPath, libc};

    let status = to.with_nix_path(|to| {
        // SAFETY: the descriptor is open and the path is a C string, both for the whole call.
        unsafe { libc::fclonefileat(from.as_raw_fd(), libc::AT_FDCWD, to.as_ptr(), 0) }
    });
    status == Ok(0)
}
