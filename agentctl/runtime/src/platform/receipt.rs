//! Tells whether what was written to a pipe or a socket has been read.
//!
//! A write succeeds once its bytes are in the kernel's buffer, where they may die with their reader.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::time::{Duration, Instant};

use super::has_hung_up;

const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// What has become of everything that was written to an output so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Receipt {
    /// Also the answer for a file or a terminal, which has its bytes as soon as they are written.
    Read,
    /// The reader is still there. The number falls as it reads.
    Pending(u64),
    /// The reader went away before it had read everything.
    Lost,
}

impl Receipt {
    pub fn of(output: &File) -> Self {
        let Ok(kind) = output.metadata().map(|it| it.file_type()) else { return Self::Read };
        if !kind.is_fifo() && !kind.is_socket() {
            return Self::Read;
        }
        // This is asked first, because a reader may take the last bytes and go between two questions.
        let is_closed = has_hung_up(output.as_fd());
        match unread(output, kind.is_socket()) {
            Some(0) => Self::Read,
            Some(count) if !is_closed => Self::Pending(count),
            _ => Self::Lost,
        }
    }

    /// Waits until the output is read or lost. While it is pending, `keep_waiting` is asked with
    /// the number that is left.
    pub fn wait(output: &File, mut keep_waiting: impl FnMut(u64) -> bool) -> Self {
        let began = Instant::now();
        loop {
            match Self::of(output) {
                // No event says that a buffer has become empty, so this has to look again.
                Self::Pending(count) if keep_waiting(count) => {
                    std::thread::sleep((began.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
                }
                receipt => return receipt,
            }
        }
    }
}

/// How much is still in the buffer. `None` if the buffer has gone with its reader.
#[cfg(target_os = "linux")]
fn unread(output: &File, is_socket: bool) -> Option<u64> {
    use std::os::fd::AsRawFd;

    use nix::libc;

    let request = if is_socket { libc::TIOCOUTQ } else { libc::FIONREAD };
    let mut count: libc::c_int = 0;
    // SAFETY: both requests write one `c_int` to the pointer. If they fail, `count` stays 0.
    unsafe { libc::ioctl(output.as_raw_fd(), request, &raw mut count) };
    // A socket that is closed with bytes unread drops them, so the count falls to 0 just as if they
    // had been read. But before that, it has left an error at this end.
    if is_socket && super::has_error(output.as_fd()) {
        return None;
    }
    count.try_into().ok()
}

/// macOS gives a pipe's unread bytes as its size, for as long as the reader is there. It tells a
/// socket's writer nothing, so there only a reader that is still connected counts as having read.
#[cfg(not(target_os = "linux"))]
fn unread(output: &File, is_socket: bool) -> Option<u64> {
    let count = if is_socket { 0 } else { output.metadata().ok()?.len() };
    (!has_hung_up(output.as_fd())).then_some(count)
}
