//! The reader for an agent that prints its answer as plain text.

use crate::lines::Lines;
use crate::protocol::{Observation, ProcessExit, Reader, Verdict};
use crate::stream::StderrLine;
use crate::transcript::Transcript;

/// A notice is one short line, so more text than this is the answer.
const MAX_NOTICE_BYTES: usize = 1 << 10;

/// How to read what such an agent's CLI prints beside the answer.
#[derive(Debug, Clone, Copy)]
pub struct Remarks {
    pub stderr_line: StderrLine,
    /// Takes a line of stdout that comes before the answer. Returns whether it is the CLI's own.
    pub notice: fn(&str, &mut Transcript) -> bool,
    /// Takes the last line of the answer, where the CLI may say that it has cut the turn short.
    pub last_line: fn(&str, &mut Transcript),
}

pub fn read(mut transcript: Transcript, remarks: Remarks) -> Box<dyn Reader> {
    // There are no events to report success, so the exit status decides unless a remark objects.
    transcript.complete();
    Box::new(PlainText { transcript, remarks, stderr: Lines::default(), held: Some(Vec::new()) })
}

#[derive(Debug)]
struct PlainText {
    transcript: Transcript,
    remarks: Remarks,
    stderr: Lines,
    /// Text that may yet turn out to be a notice. `None` once the answer has begun.
    held: Option<Vec<u8>>,
}

impl PlainText {
    /// Takes a line, or a part of one.
    fn take(&mut self, piece: &[u8]) {
        if let Some(held) = &mut self.held
            && held.len() + piece.len() <= MAX_NOTICE_BYTES
        {
            held.extend_from_slice(piece);
            let line: &[u8] = held.trim_ascii();
            if line.is_empty() || !piece.ends_with(b"\n") {
                return;
            }
            if (self.remarks.notice)(&String::from_utf8_lossy(line), &mut self.transcript) {
                held.clear();
            } else {
                self.begin_answer();
            }
        } else {
            self.begin_answer();
            self.transcript.append_bytes(piece);
        }
    }

    fn begin_answer(&mut self) {
        self.transcript.append_bytes(&self.held.take().unwrap_or_default());
    }
}

impl Reader for PlainText {
    fn stdout(&mut self, chunk: &[u8], observations: &mut Vec<Observation>) {
        chunk.split_inclusive(|&byte| byte == b'\n').for_each(|piece| self.take(piece));
        self.transcript.drain(observations);
    }

    fn stderr(&mut self, chunk: &[u8], observations: &mut Vec<Observation>) {
        let Self { transcript, remarks, stderr, .. } = self;
        stderr.split(chunk, |line| (remarks.stderr_line)(line, transcript));
        transcript.drain(observations);
    }

    fn stdout_is_answer(&self) -> bool {
        true
    }

    fn finish(mut self: Box<Self>, exit: ProcessExit) -> Verdict {
        self.begin_answer();
        let Self { mut transcript, remarks, mut stderr, .. } = *self;
        (remarks.last_line)(&transcript.last_line(MAX_NOTICE_BYTES), &mut transcript);
        stderr.flush(|line| (remarks.stderr_line)(line, &mut transcript));
        transcript.verdict(exit)
    }
}
