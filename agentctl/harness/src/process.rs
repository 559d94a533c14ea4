//! Any command: its exit status decides, and its stdout is the answer.

use agentctl_journal::internal::{
    Answer, ContentSource, Ending, Failure, FailureCode, MAX_ANSWER_BYTES,
};

use crate::protocol::{Observation, ProcessExit, Reader, Verdict};

pub const NAME: &str = "process";

#[derive(Debug, Default)]
pub struct Process {
    stdout: Vec<u8>,
}

impl Reader for Process {
    fn stdout(&mut self, chunk: &[u8], _: &mut Vec<Observation>) {
        append_limited(&mut self.stdout, chunk, MAX_ANSWER_BYTES);
    }

    fn stdout_is_answer(&self) -> bool {
        true
    }

    fn finish(self: Box<Self>, exit: ProcessExit) -> Verdict {
        let truncated = self.stdout.len() > MAX_ANSWER_BYTES;
        let ending = Ending {
            failure: failure("the command", exit),
            answer: Some(Answer { bytes: self.stdout, truncated, source: ContentSource::Stdout }),
            ..Ending::default()
        };
        Verdict { ending, ..Verdict::default() }
    }
}

/// Appends `bytes`, keeping at most one character more than `limit`. The excess shows that the text
/// was truncated, and lets it be cut at a character boundary.
pub fn append_limited(kept: &mut Vec<u8>, bytes: &[u8], limit: usize) {
    let room = (limit + char::MAX.len_utf8()).saturating_sub(kept.len());
    kept.extend_from_slice(&bytes[..bytes.len().min(room)]);
}

/// The failure that an exit status alone shows.
pub fn failure(subject: &str, exit: ProcessExit) -> Option<Failure> {
    let (code, how) = match exit {
        ProcessExit::Code(0) | ProcessExit::Dismissed => return None,
        ProcessExit::Code(status) => {
            (FailureCode::NonzeroExit, format!("exited with status {status}"))
        }
        ProcessExit::Signal(signal) => {
            (FailureCode::Signal, format!("was killed by signal {signal}"))
        }
    };
    Some(Failure::new(code, format!("{subject} {how}")))
}
