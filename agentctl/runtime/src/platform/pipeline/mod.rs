//! Finds the processes that can read a pipe to which this one writes.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod os;

use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::fs::FileTypeExt;

use nix::libc::STDIN_FILENO;
use nix::unistd::{Pid, getsid};

use super::Description;

/// One descriptor for the reading end of a pipe, in some process.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReadEnd {
    pub pid: u32,
    pub is_in_ancestor: bool,
    pub is_stdin: bool,
    pub flags: Flags,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Flags {
    pub closes_on_exec: bool,
    pub is_blocking: bool,
}

/// Empty if `output` is no pipe, or if its readers are out of sight.
pub(crate) fn read_ends(output: &File) -> Vec<ReadEnd> {
    let is_pipe = output.metadata().is_ok_and(|it| it.file_type().is_fifo());
    let pipe = if is_pipe { os::Pipe::of(output) } else { None };
    let Some(pipe) = pipe else { return Vec::new() };
    let ancestors: Vec<u32> = Description::of_ancestors().map(|process| process.pid).collect();
    let own_session = getsid(None);
    let mut ends = Vec::new();
    for pid in os::pids() {
        let is_in_ancestor = ancestors.contains(&pid);
        // To list every descriptor on the machine would be slow. A process that is no relative of
        // this one can have been given the pipe only as its stdin.
        let is_relative = is_in_ancestor || getsid(Some(Pid::from_raw(pid as i32))) == own_session;
        let descriptors: Vec<RawFd> =
            if is_relative { os::descriptors(pid) } else { vec![STDIN_FILENO] };
        // A shell's new child moves the pipe down to its stdin, which is therefore looked at last.
        for descriptor in descriptors.into_iter().rev() {
            if let Some(flags) = pipe.read_end_at(pid, descriptor) {
                let is_stdin = descriptor == STDIN_FILENO;
                ends.push(ReadEnd { pid, is_in_ancestor, is_stdin, flags });
            }
        }
    }
    ends
}
