//! Writes to stdout and stderr, whatever kind of file they are.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use agentctl_runtime::Call;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::wipe_status;

static BYTES_PRINTED: AtomicUsize = AtomicUsize::new(0);

/// How much of the calling tool's room has been used so far, by this process or by earlier commands
/// of the same tool call. Their output can be seen only if the tool gathers it in a file.
pub fn bytes_taken(call: &Call) -> usize {
    if call.client.is_some() {
        return 0;
    }
    let by_all = call.tool_limits().and_then(|_| size_of_shared_file());
    BYTES_PRINTED.load(Ordering::Relaxed).max(by_all.unwrap_or(0))
}

/// `None` unless stdout and stderr are one regular file.
fn size_of_shared_file() -> Option<usize> {
    let stdout = raw(io::stdout()).ok()?.metadata().ok()?;
    let stderr = raw(io::stderr()).ok()?.metadata().ok()?;
    let is_shared = (stdout.dev(), stdout.ino()) == (stderr.dev(), stderr.ino());
    (stdout.is_file() && is_shared).then(|| stdout.len().try_into().unwrap_or(usize::MAX))
}

/// Unlike `Stdout`, this has no buffer, and reports an error if the stream is not open for writing.
pub fn raw(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// Waits for room even if the stream is `O_NONBLOCK`. That flag is shared with whoever else has
/// the stream open, so it must not be cleared.
#[derive(Debug)]
pub struct Blocking(pub File);

impl Blocking {
    /// Returns once at least one byte can be written without waiting, or the reader has gone.
    pub fn wait_for_room(&self) -> io::Result<()> {
        match poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE) {
            Err(Errno::EINTR) => self.wait_for_room(),
            polled => Ok(polled.map(drop)?),
        }
    }
}

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.0.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.wait_for_room()?,
                written => return written,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn write_all(stream: impl AsFd, bytes: &[u8]) -> io::Result<()> {
    BYTES_PRINTED.fetch_add(bytes.len(), Ordering::Relaxed);
    if bytes.is_empty() {
        return Ok(());
    }
    wipe_status();
    Blocking(raw(stream)?).write_all(bytes)
}
