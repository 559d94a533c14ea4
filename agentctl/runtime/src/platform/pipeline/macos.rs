//! Other processes' descriptors, as the kernel of macOS shows them. The `libc` crate lacks the
//! declarations for pipes, so they are repeated here from `<sys/proc_info.h>`.

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::null_mut;

use nix::libc::{self, proc_fdinfo, vinfo_stat};

use super::Flags;
use crate::platform::libproc;

const PROC_PIDFDPIPEINFO: c_int = 6;
const PROC_FP_CLEXEC: u32 = 2;

/// `struct pipe_fdinfo`, with its two members spelled out.
#[repr(C)]
struct PipeDescriptor {
    open_flags: u32,
    status: u32,
    _offset: i64,
    _type: i32,
    _guard_flags: u32,
    _stat: vinfo_stat,
    handle: u64,
    peer_handle: u64,
    _pipe_status: c_int,
    _reserved: c_int,
}

const PIPE_DESCRIPTOR_BYTES: c_int = 184;
const _: () = assert!(size_of::<PipeDescriptor>() == PIPE_DESCRIPTOR_BYTES as usize);

/// The handle of its reading end. Each end has a handle of its own.
pub(super) struct Pipe(u64);

impl Pipe {
    pub(super) fn of(write_end: &File) -> Option<Self> {
        Some(Self(describe(std::process::id(), write_end.as_raw_fd())?.peer_handle))
    }

    pub(super) fn read_end_at(&self, pid: u32, descriptor: RawFd) -> Option<Flags> {
        let end: PipeDescriptor = describe(pid, descriptor)?;
        (end.handle == self.0).then(|| Flags {
            closes_on_exec: end.status & PROC_FP_CLEXEC != 0,
            is_blocking: end.open_flags & libc::O_NONBLOCK as u32 == 0,
        })
    }
}

/// `None` if the descriptor is no pipe, or belongs to another user.
fn describe(pid: u32, descriptor: RawFd) -> Option<PipeDescriptor> {
    let pid: c_int = pid.try_into().ok()?;
    // SAFETY: the struct holds only integers.
    let mut reply: PipeDescriptor = unsafe { std::mem::zeroed() };
    let buffer = (&raw mut reply).cast();
    // SAFETY: it writes at most `PIPE_DESCRIPTOR_BYTES` bytes, which is the size of `reply`.
    let written: c_int = unsafe {
        libc::proc_pidfdinfo(pid, descriptor, PROC_PIDFDPIPEINFO, buffer, PIPE_DESCRIPTOR_BYTES)
    };
    (written == PIPE_DESCRIPTOR_BYTES).then_some(reply)
}

pub(super) fn pids() -> Vec<u32> {
    libproc::pids().into_iter().flatten().filter_map(|pid| pid.try_into().ok()).collect()
}

pub(super) fn descriptors(pid: u32) -> Vec<RawFd> {
    let pid = pid as c_int;
    let count = |bytes: c_int| usize::try_from(bytes).unwrap_or(0) / size_of::<proc_fdinfo>();
    // SAFETY: without a buffer it only says how large one has to be.
    let needed: c_int = unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, null_mut(), 0) };
    let mut list = vec![proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; count(needed)];
    let bytes = size_of_val(list.as_slice()) as c_int;
    // SAFETY: it writes at most `bytes` bytes, which is the size of the buffer.
    let written: c_int = unsafe {
        libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, list.as_mut_ptr().cast(), bytes)
    };
    list.iter().take(count(written)).map(|entry| entry.proc_fd).collect()
}
