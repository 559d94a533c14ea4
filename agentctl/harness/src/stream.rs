//! The reader for every harness whose output comes in lines.

use std::fmt::Debug;

use crate::lines::Lines;
use crate::protocol::{Observation, ProcessExit, Reader, Verdict};
use crate::transcript::Transcript;

/// Interprets one harness's lines, and records their meaning in the transcript.
pub trait LineParser: Debug + 'static {
    fn line(&mut self, line: &str, transcript: &mut Transcript);

    /// Records anything that is known only once the process has exited.
    fn end(&mut self, _exit: ProcessExit, _transcript: &mut Transcript) {}
}

pub fn read(parser: impl LineParser, transcript: Transcript) -> Box<dyn Reader> {
    Box::new(Stream { lines: Lines::default(), parser, transcript })
}

#[derive(Debug)]
struct Stream<D> {
    lines: Lines,
    parser: D,
    transcript: Transcript,
}

impl<D: LineParser> Reader for Stream<D> {
    fn stdout(&mut self, chunk: &[u8], observations: &mut Vec<Observation>) {
        let Self { lines, parser, transcript } = self;
        lines.split(chunk, |line| interpret(line, parser, transcript));
        transcript.drain(observations);
    }

    fn finish(self: Box<Self>, exit: ProcessExit) -> Verdict {
        let Self { mut lines, mut parser, mut transcript } = *self;
        lines.flush(|line| interpret(line, &mut parser, &mut transcript));
        if lines.skipped_any() {
            transcript.skipped_output();
        }
        parser.end(exit, &mut transcript);
        transcript.verdict(exit)
    }
}

fn interpret(line: &str, parser: &mut impl LineParser, transcript: &mut Transcript) {
    if !transcript.is_closed() {
        parser.line(line, transcript);
    }
}
