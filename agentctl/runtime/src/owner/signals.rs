//! Turns the owner's signals into something that its one loop can poll.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::control::owner_note::CHECK_RECORD;

#[derive(Debug)]
pub(super) struct Signals {
    writer: UnixStream,
    reader: UnixStream,
    check_record: Arc<AtomicBool>,
    cancelled: Arc<AtomicBool>,
    /// A signal has asked this process to end. A cancel in the record does not set it.
    terminated: Arc<AtomicBool>,
    exits_at_once: Arc<AtomicBool>,
}

impl Signals {
    pub(super) fn install() -> io::Result<Self> {
        let (writer, reader) = UnixStream::pair()?;
        writer.set_nonblocking(true)?;
        reader.set_nonblocking(true)?;
        let (check_record, cancelled, terminated, exits_at_once) = Default::default();
        let signals = Self { writer, reader, check_record, cancelled, terminated, exits_at_once };
        flag::register(CHECK_RECORD as i32, Arc::clone(&signals.check_record))?;
        // At a shutdown, stopping the work and recording that is better than orphaning it.
        for stop in [SIGTERM, SIGINT, SIGHUP] {
            flag::register(stop, Arc::clone(&signals.cancelled))?;
            flag::register(stop, Arc::clone(&signals.terminated))?;
            flag::register_conditional_shutdown(stop, 0, Arc::clone(&signals.exits_at_once))?;
        }
        for signal in [SIGCHLD, CHECK_RECORD as i32, SIGTERM, SIGINT, SIGHUP] {
            low_level::pipe::register(signal, signals.writer.try_clone()?)?;
        }
        Ok(signals)
    }

    /// Readable once anything has happened.
    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }

    /// Blocks until anything has happened.
    pub(super) fn sleep(&self) {
        let _ = poll(&mut [PollFd::new(self.descriptor(), PollFlags::POLLIN)], PollTimeout::NONE);
        self.clear();
    }

    pub(super) fn wake(&self) {
        let _ = (&self.writer).write(&[0]);
    }

    pub(super) fn clear(&self) {
        let _ = (&self.reader).read(&mut [0; 64]);
    }

    pub(super) fn take_check_request(&self) -> bool {
        self.check_record.swap(false, Ordering::SeqCst)
    }

    pub(super) fn cancel(&self) {
        self.cancelled.store(true, Ordering::SeqCst);
        self.wake();
    }

    pub(super) fn is_terminated(&self) -> bool {
        self.terminated.load(Ordering::SeqCst)
    }

    /// Sets whether TERM ends the process wherever it is, even in a wait for the write lock.
    pub(super) fn exit_at_once(&self, exits: bool) {
        self.exits_at_once.store(exits, Ordering::SeqCst);
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::SeqCst)
    }
}
