//! Everything that differs between Linux and macOS, and the process calls that need `unsafe`.

mod copy;
mod description;
mod detach;
mod file_system;
mod hang_up;
pub mod helper;
mod inspect;
#[cfg(not(target_os = "linux"))]
mod libproc;
mod namespace;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod os;
mod pipeline;
#[cfg(any(test, not(target_os = "linux")))]
mod procargs;
mod processes;
mod receipt;
mod replace;
pub(crate) mod strays;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

pub(crate) use copy::{clone_file, open_without_links};
pub use description::Description;
pub(crate) use description::directories_in_use;
pub use detach::{detach, spawn_detaching};
pub use file_system::{FileSystem, file_identity, file_system};
pub(crate) use hang_up::wait_for_hang_up;
pub use hang_up::{has_error, has_hung_up};
pub(crate) use inspect::environment_block;
pub use namespace::init_command_line;
pub use os::head_start_of_shell;
pub(crate) use pipeline::{ReadEnd, read_ends};
pub use processes::{Groups, ProcessIdentity, commands_under};
pub use receipt::Receipt;
pub(crate) use replace::replace_file;
pub(crate) use strays::listening_ports;

/// The most that Linux lets a user's pipe hold by default.
pub(crate) const MAX_PIPE_BYTES: usize = 1 << 20;

/// Makes a pipe hold that much, if the system allows it. macOS does not.
pub(crate) fn enlarge_pipe(_pipe: impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = fcntl(_pipe, FcntlArg::F_SETPIPE_SZ(MAX_PIPE_BYTES as i32));
}

pub(crate) fn nonblocking(pipe: impl Into<OwnedFd>) -> File {
    let pipe = File::from(pipe.into());
    // It cannot fail on a descriptor that was just opened.
    let _ = fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK));
    pipe
}

pub(crate) fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

/// Gives freed memory back to the system, for a process that is about to sit idle. glibc would keep
/// what one commit to a large journal, or one read of a large scope, has needed: over 2 MB.
pub(crate) fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only blocks that are free, under the allocator's own locks.
    unsafe {
        nix::libc::malloc_trim(0)
    };
}

/// Makes all threads share one heap, since [`release_memory`] cannot shrink those of other threads.
pub(crate) fn use_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only sets a parameter of the allocator, under the allocator's own lock.
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1)
    };
}
