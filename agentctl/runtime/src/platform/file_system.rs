//! What the kernel says about files and file systems.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use nix::sys::stat::fstat;
use nix::sys::statfs::{Statfs, statfs};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileSystem {
    Local,
    Memory,
    /// Served by another machine or by a program, under this name.
    Shared(&'static str),
}

/// Text that is the same for every descriptor of one open file or pipe.
pub fn file_identity(file: impl AsFd) -> Option<String> {
    fstat(file).ok().map(|status| format!("{}:{}", status.st_dev, status.st_ino))
}

pub fn file_system(directory: &Path) -> io::Result<FileSystem> {
    Ok(classify(&statfs(directory)?))
}

/// The numbers are those of `statfs(2)`.
#[cfg(target_os = "linux")]
fn classify(status: &Statfs) -> FileSystem {
    match status.filesystem_type().0 as u32 {
        0x0102_1994 | 0x8584_58f6 => FileSystem::Memory,
        0x6969 => FileSystem::Shared("NFS"),
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => FileSystem::Shared("SMB"),
        0x0102_1997 => FileSystem::Shared("9P"),
        0x00c3_6400 => FileSystem::Shared("Ceph"),
        0x5346_414f => FileSystem::Shared("AFS"),
        0x6573_5546 => FileSystem::Shared("FUSE"),
        _ => FileSystem::Local,
    }
}

#[cfg(not(target_os = "linux"))]
fn classify(status: &Statfs) -> FileSystem {
    match status.filesystem_type_name() {
        "tmpfs" => FileSystem::Memory,
        "nfs" => FileSystem::Shared("NFS"),
        "smbfs" => FileSystem::Shared("SMB"),
        "afpfs" => FileSystem::Shared("AFP"),
        "webdav" => FileSystem::Shared("WebDAV"),
        name if name.contains("fuse") => FileSystem::Shared("FUSE"),
        _ => FileSystem::Local,
    }
}
