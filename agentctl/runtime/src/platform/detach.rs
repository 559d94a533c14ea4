//! Starts processes in sessions of their own.

use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{fs, io};

use agentctl_journal::internal::spawn_thread;
use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{ForkResult, fork, setsid};

/// Starts a process that will call [`detach`]. Returns a socket to its stdin, which is all that
/// ties it to this process.
pub fn spawn_detaching(mut command: Command) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
    let mut first_fork = command.spawn()?;
    // It exits as soon as it has forked. A thread reaps it, so that nothing here waits on that.
    spawn_thread(move || first_fork.wait())?;
    Ok(ours)
}

/// Cuts this process loose from its launcher: a new parent, a new session, no inherited pipes.
///
/// Agent CLIs kill their commands' descendants, even those in other sessions, so a new session
/// alone is not enough. Call it before starting a thread or opening a file that must stay open.
pub fn detach() -> io::Result<()> {
    // SAFETY: the process has one thread, so the child inherits no lock that another thread holds.
    if let ForkResult::Parent { .. } = unsafe { fork() }? {
        // SAFETY: `_exit` is always sound, and the child has taken over everything to be cleaned up.
        unsafe { libc::_exit(0) }
    }
    setsid()?;
    close_inherited_descriptors();
    // The work must be stoppable even if the launcher ran with signals ignored or blocked.
    for inherited in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGCHLD] {
        // SAFETY: the default disposition runs no code of ours.
        unsafe { signal(inherited, SigHandler::SigDfl) }?;
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

/// A caller that waits for the end of a pipe must not end up waiting for the work.
fn close_inherited_descriptors() {
    let listed = fs::read_dir("/dev/fd").map(|entries| {
        entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    });
    let open: Vec<RawFd> = listed.unwrap_or_else(|_| (0..1024).collect());
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO) {
        // SAFETY: nothing in this process owns a descriptor above stderr yet. The listing's own
        // is closed already, which only makes this call fail.
        unsafe { libc::close(descriptor) };
    }
}

/// Gives a command its own session, so that it has no terminal to prompt on and Ctrl-C does not
/// reach it. On Linux it also dies with the thread that starts it; elsewhere, at its next write.
pub(super) fn end_with_this_thread(command: &mut Command) {
    let prepare = || {
        setsid()?;
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        Ok(())
    };
    // SAFETY: both are bare system calls, which allocate nothing and take no lock.
    unsafe { command.pre_exec(prepare) };
}
