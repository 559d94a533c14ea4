//! Notices that the reader of a pipe or a socket has gone, without writing to it.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const LOOK_EVERY: Duration = Duration::from_millis(200);

pub fn has_hung_up(output: BorrowedFd<'_>) -> bool {
    events(output).intersects(PollFlags::POLLHUP | PollFlags::POLLERR)
}

/// Whether a socket has an error, such as a reset. A read would report the error and clear it.
pub fn has_error(socket: BorrowedFd<'_>) -> bool {
    events(socket).contains(PollFlags::POLLERR)
}

fn events(output: BorrowedFd<'_>) -> PollFlags {
    // macOS reports a hang-up only together with an event that was asked for.
    let mut watched: [PollFd; 1] = [PollFd::new(output, PollFlags::POLLOUT)];
    let polled = poll(&mut watched, PollTimeout::ZERO).ok();
    polled.and_then(|_| watched[0].revents()).unwrap_or(PollFlags::empty())
}

/// Sleeps until the reader has gone, or for `longest`. A signal may end it sooner.
pub(crate) fn wait_for_hang_up(output: BorrowedFd<'_>, longest: Duration) {
    if cfg!(target_os = "linux") {
        // With no event asked for, only a hang-up ends the poll early.
        let timeout: PollTimeout = PollTimeout::try_from(longest).unwrap_or(PollTimeout::MAX);
        let _ = poll(&mut [PollFd::new(output, PollFlags::empty())], timeout);
    } else {
        look_until_hang_up(output, longest);
    }
}

/// There is nearly always room to write, so a poll for that cannot do the waiting.
fn look_until_hang_up(output: BorrowedFd<'_>, longest: Duration) {
    let give_up: Instant = Instant::now() + longest;
    while !has_hung_up(output) && Instant::now() < give_up {
        std::thread::sleep(LOOK_EVERY);
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn both_ways_of_waiting_end_when_the_reader_goes_and_not_before() {
        let brief = Duration::from_millis(20);
        let long = Duration::from_secs(60);
        for wait in [wait_for_hang_up, look_until_hang_up] {
            let pipe = std::io::pipe().unwrap();
            let socket = UnixStream::pair().unwrap();
            let pairs: [(OwnedFd, OwnedFd); 2] =
                [(pipe.0.into(), pipe.1.into()), (socket.0.into(), socket.1.into())];
            for (reader, writer) in pairs {
                let began = Instant::now();
                wait(writer.as_fd(), brief);
                assert!(began.elapsed() >= brief && !has_hung_up(writer.as_fd()));

                drop(reader);
                wait(writer.as_fd(), long);
                assert!(began.elapsed() < long && has_hung_up(writer.as_fd()));
            }
        }
    }
}
