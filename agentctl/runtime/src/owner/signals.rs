//! Turns the owner's signals into something that its loop can poll.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use super::machine::Signal;
use crate::control::owner_note::CHECK_RECORD;
use crate::platform::nonblocking;

#[derive(Debug)]
pub(super) struct Signals {
    /// The two ends of a socket. They are plain files, because Codex's sandbox forbids `send`.
    writer: File,
    reader: File,
    look: Arc<AtomicBool>,
    terminated: Arc<AtomicBool>,
}

impl Signals {
    pub(super) fn install() -> io::Result<Self> {
        let (writer, reader) = UnixStream::pair()?;
        let signals = Self {
            writer: nonblocking(writer),
            reader: nonblocking(reader),
            look: Arc::default(),
            terminated: Arc::default(),
        };
        flag::register(CHECK_RECORD as i32, Arc::clone(&signals.look))?;
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            flag::register(signal, Arc::clone(&signals.terminated))?;
        }
        for signal in [SIGCHLD, CHECK_RECORD as i32, SIGTERM, SIGINT, SIGHUP] {
            low_level::pipe::register(signal, signals.writer.try_clone()?)?;
        }
        Ok(signals)
    }

    /// Readable once a signal has come, or [`Self::wake`] has been called.
    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }

    /// Wakes the loop from another thread.
    pub(super) fn wake(&self) {
        let _ = (&self.writer).write(&[0]);
    }

    /// Empties the descriptor, and returns what has come. A request to terminate stays in force.
    pub(super) fn take(&self) -> impl Iterator<Item = Signal> + use<> {
        let _ = (&self.reader).read(&mut [0; 64]);
        let terminate = self.is_terminated().then_some(Signal::Terminate);
        let look = self.look.swap(false, Ordering::SeqCst).then_some(Signal::Look);
        terminate.into_iter().chain(look)
    }

    pub(super) fn is_terminated(&self) -> bool {
        self.terminated.load(Ordering::SeqCst)
    }
}

/// Has this owner look at its record and its queue, just as another process would ask it to.
pub(super) fn ask_to_look() {
    let _ = low_level::raise(CHECK_RECORD as i32);
}
