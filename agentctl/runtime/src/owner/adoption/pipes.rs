//! The pipes of a process that has ended, which its strays still write to.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Stream;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags};

use super::{Adopted, NOBODY};
use crate::call::environment::EXECUTION_VARIABLE;
use crate::platform::{MAX_PIPE_BYTES, is_transient};

#[derive(Debug)]
pub(in crate::owner) struct HeldPipe {
    pub stream: Stream,
    pub file: File,
}

impl HeldPipe {
    /// A daemon that the work left behind would die at its next write if its pipe were closed.
    pub(in crate::owner) fn discard_the_rest(self) {
        let _ = fcntl(&self.file, FcntlArg::F_SETFL(OFlag::empty()));
        let mut drain = Command::new("cat");
        // It ends with the daemon, long after this process. No owner above must take it for a stray.
        drain.env_clear().env(EXECUTION_VARIABLE, NOBODY);
        let _ = drain.stdin(self.file).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
}

/// Each pipe, with the adopted children that write to it. A pipe does not say who wrote what, so
/// each of them gets all of it.
#[derive(Debug, Default)]
pub(in crate::owner) struct HeldPipes {
    pipes: Vec<(HeldPipe, Vec<ExecutionId>)>,
    buffer: Vec<u8>,
}

impl HeldPipes {
    pub(super) fn add(&mut self, pipe: HeldPipe) {
        // One read then empties the largest pipe.
        self.buffer.resize(MAX_PIPE_BYTES, 0);
        self.pipes.push((pipe, Vec::new()));
    }

    /// From now on `child` gets what comes through the pipes that it writes to.
    pub(super) fn connect(&mut self, child: &Adopted) {
        for (_, readers) in self.pipes.iter_mut().filter(|(pipe, _)| child.stray.writes_to(pipe)) {
            readers.push(child.execution.id);
        }
    }

    /// Lets go of the pipes that have no reader left.
    pub(in crate::owner) fn keep_for(&mut self, is_running: impl Fn(ExecutionId) -> bool) {
        let unread =
            self.pipes.extract_if(.., |(_, readers)| !readers.iter().any(|&it| is_running(it)));
        unread.for_each(|(pipe, _)| pipe.discard_the_rest());
    }

    pub(in crate::owner) fn descriptors(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.pipes.iter().map(|(pipe, _)| PollFd::new(pipe.file.as_fd(), PollFlags::POLLIN))
    }

    /// Gives what each pipe holds to each of its readers. It never blocks.
    pub(in crate::owner) fn read(&mut self, mut deliver: impl FnMut(ExecutionId, Stream, &[u8])) {
        self.pipes.retain_mut(|(pipe, readers)| match pipe.file.read(&mut self.buffer) {
            Ok(length @ 1..) => {
                readers.iter().for_each(|&it| deliver(it, pipe.stream, &self.buffer[..length]));
                true
            }
            Ok(0) => false,
            Err(error) => is_transient(&error),
        });
    }
}
