//! The reader for every harness whose output comes in lines.

use std::fmt::Debug;

use crate::lines::Lines;
use crate::protocol::{Observation, ProcessExit, Reader, Verdict};
use crate::transcript::Transcript;

/// What one harness's lines mean.
pub trait Dialect: Debug + 'static {
    fn line(&mut self, line: &str, transcript: &mut Transcript);

    /// Adds what only the end of the process shows.
    fn end(&mut self, _exit: ProcessExit, _transcript: &mut Transcript) {}
}

pub fn read(dialect: impl Dialect, transcript: Transcript) -> Box<dyn Reader> {
    Box::new(Stream { lines: Lines::default(), dialect, transcript })
}

#[derive(Debug)]
struct Stream<D> {
    lines: Lines,
    dialect: D,
    transcript: Transcript,
}

impl<D: Dialect> Reader for Stream<D> {
    fn stdout(&mut self, chunk: &[u8], observations: &mut Vec<Observation>) {
        let Self { lines, dialect, transcript } = self;
        lines.split(chunk, |line| interpret(line, dialect, transcript));
        transcript.drain(observations);
    }

    fn finish(self: Box<Self>, exit: ProcessExit) -> Verdict {
        let Self { mut lines, mut dialect, mut transcript } = *self;
        lines.flush(|line| interpret(line, &mut dialect, &mut transcript));
        if lines.skipped_any() {
            transcript.skipped_output();
        }
        dialect.end(exit, &mut transcript);
        transcript.verdict(exit)
    }
}

fn interpret(line: &str, dialect: &mut impl Dialect, transcript: &mut Transcript) {
    if !transcript.is_closed() {
        dialect.line(line, transcript);
    }
}
