//! Any command: its exit status decides, and its stdout is the answer.

use agentctl_journal::internal::{
    Answer, ContentSource, Ending, Failure, FailureCode, MAX_ANSWER_BYTES,
};

use crate::driver::{Driver, Effect, Input, ProcessExit, StdoutKind, Verdict};

pub const NAME: &str = "process";

#[derive(Debug, Default)]
pub struct Process {
    stdout: Vec<u8>,
}

impl Driver for Process {
    fn on(&mut self, input: Input<'_>) -> Vec<Effect> {
        match input {
            Input::Stdout(chunk) => append_limited(&mut self.stdout, chunk, MAX_ANSWER_BYTES),
            Input::Exit(exit) => return vec![Effect::Verdict(Box::new(self.verdict(exit)))],
            _ => {}
        }
        Vec::new()
    }

    fn stdout_kind(&self) -> StdoutKind {
        StdoutKind::CommandOutput
    }
}

impl Process {
    fn verdict(&mut self, exit: ProcessExit) -> Verdict {
        let bytes = std::mem::take(&mut self.stdout);
        let truncated = bytes.len() > MAX_ANSWER_BYTES;
        let ending = Ending {
            failure: failure("the command", exit),
            answer: Some(Answer { bytes, truncated, source: ContentSource::Stdout }),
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
